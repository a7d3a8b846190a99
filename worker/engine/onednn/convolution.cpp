#include <algorithm>
#include <vector>

#include "worker/engine/onednn/compat.h"
#include "worker/engine/onednn/filter_gradient.h"

namespace lockstep::onednn {
namespace {

using Layout = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;

constexpr std::size_t kCacheLine = 64;

Layout floats(const dnnl::memory::dims& dims, Tag tag) { return {dims, dnnl::memory::data_type::f32, tag}; }

Layout activations(int batch, const Shape& shape) {
  return floats({batch, shape.channels, shape.height, shape.width}, Tag::nhwc);
}

/// oneDNN makes the output and the input's gradient, and for each wants the filters in a blocked layout. They change
/// every step, so they are reordered into the scratch area just before use, where they are still in cache for the pass;
/// no copy is kept.
class Convolution final : public Layer {
 public:
  explicit Convolution(const Site& site) : filter_gradient_(site) {
    attributes_.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    const Window& window = site.node.window;
    const int channels = site.node.shape.channels;
    const dnnl::memory::dims filter_dims{channels, site.input_shape.channels, window.height, window.width};
    const dnnl::memory::dims strides{window.stride, window.stride};
    const dnnl::memory::dims padding{window.pad_height, window.pad_width};
    const Layout x = activations(site.batch, site.input_shape);
    const Layout y = activations(site.batch, site.node.shape);
    const Layout krsc = floats(filter_dims, Tag::ohwi);
    const Layout chosen = floats(filter_dims, Tag::any);
    constexpr auto kDirect = dnnl::algorithm::convolution_direct;

    const auto forward = describe<dnnl::convolution_forward>(
        engine_, attributes_,
        std::tuple(dnnl::prop_kind::forward_training, kDirect, x, chosen, y, strides, padding, padding));
    dnnl::memory filters = blocked(forward.weights_desc());
    reorder(forward_, at(krsc, site.weight), filters);
    add(forward_, forward,
        {{DNNL_ARG_SRC, at(x, site.input)}, {DNNL_ARG_WEIGHTS, filters}, {DNNL_ARG_DST, at(y, site.output)}});

    if (site.input_gradient == nullptr) return;
    const auto for_input = describe<dnnl::convolution_backward_data>(
        engine_, attributes_, std::tuple(kDirect, x, chosen, y, strides, padding, padding), forward);
    filters = blocked(for_input.weights_desc());
    reorder(backward_, at(krsc, site.weight), filters);
    add(backward_, for_input,
        {{DNNL_ARG_DIFF_DST, at(y, site.output_gradient)},
         {DNNL_ARG_WEIGHTS, filters},
         {DNNL_ARG_DIFF_SRC, at(x, site.input_gradient)}});
  }

  void forward() override { run(forward_); }
  void backward() override {
    filter_gradient_.compute(scratch_);
    run(backward_);
  }

  [[nodiscard]] std::size_t scratch_bytes() const override {
    return std::max(filter_gradient_.scratch_bytes(), room_for(filters_) + room_for(scratchpads_));
  }
  void use_scratch(std::byte* scratch) override {
    scratch_ = scratch;
    for (const dnnl::memory& memory : filters_) memory.set_data_handle(scratch);
    for (const dnnl::memory& memory : scratchpads_) memory.set_data_handle(scratch + room_for(filters_));
  }

 private:
  struct Call {
    dnnl::primitive primitive;
    std::unordered_map<int, dnnl::memory> arguments;
  };

  static std::size_t room_for(const std::vector<dnnl::memory>& alternatives) {
    std::size_t bytes = 0;
    for (const dnnl::memory& memory : alternatives) bytes = std::max(bytes, memory.get_desc().get_size());
    return (bytes + kCacheLine - 1) / kCacheLine * kCacheLine;
  }

  dnnl::memory at(const Layout& layout, const float* address) { return {layout, engine_, const_cast<float*>(address)}; }
  dnnl::memory blocked(const Layout& layout) { return filters_.emplace_back(at(layout, nullptr)); }

  void add(std::vector<Call>& pass, const dnnl::primitive_desc_base& description,
           std::unordered_map<int, dnnl::memory> arguments) {
    arguments[DNNL_ARG_SCRATCHPAD] = scratchpads_.emplace_back(at(description.scratchpad_desc(), nullptr));
    pass.push_back({dnnl::primitive(description.get()), std::move(arguments)});
  }

  void reorder(std::vector<Call>& pass, const dnnl::memory& from, const dnnl::memory& to) {
    add(pass, dnnl::reorder::primitive_desc(from, to, attributes_), {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}});
  }

  void run(const std::vector<Call>& pass) {
    for (const Call& call : pass) call.primitive.execute(stream_, call.arguments);
    stream_.wait();
  }

  FilterGradient filter_gradient_;
  std::byte* scratch_ = nullptr;
  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream_{engine_};
  dnnl::primitive_attr attributes_;
  std::vector<dnnl::memory> filters_;
  std::vector<dnnl::memory> scratchpads_;
  std::vector<Call> forward_;
  std::vector<Call> backward_;
};

}  // namespace

std::unique_ptr<Layer> make_convolution(const Site& site) { return std::make_unique<Convolution>(site); }

}  // namespace lockstep::onednn
