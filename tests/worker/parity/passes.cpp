#include "tests/worker/parity/passes.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <sstream>

#include "common/base/files.h"
#include "common/base/random.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "tests/support/paths.h"
#include "worker/model/models.h"

namespace lockstep::test::parity {
namespace {

constexpr Random kPassRandom(2015);
constexpr int kPassClasses = 10;
constexpr std::size_t kSketchSums = 64;

/// A tensor that we keep with its channels innermost, and PyTorch with its pixels or taps innermost.
struct Tensor {
  std::string name;
  Range range;
  std::size_t channels = 1;
  std::size_t taps = 1;

  Tensor(std::string called, Range where) : name(std::move(called)), range(where) {}
  Tensor(const Graph& graph, const Parameter& parameter) : Tensor(parameter.name, parameter.range) {
    if (parameter.shape.size() == 1) return;
    channels = graph.input_shape(graph.nodes[parameter.node]).channels;
    taps = graph.nodes[parameter.node].window.taps();
  }

  /// Calls `visit(our offset, PyTorch's index)`.
  template <class Visit>
  void for_each(const Visit& visit) const {
    std::size_t ours = range.offset;
    for (std::size_t start = 0; start < range.count; start += channels * taps) {
      for (std::size_t tap = 0; tap < taps; ++tap) {
        for (std::size_t c = 0; c < channels; ++c) visit(ours++, start + c * taps + tap);
      }
    }
  }

  void draw(float centre, double bound, std::vector<float>& arena) const {
    const Random random = kPassRandom.fork(name);
    for_each([&](std::size_t ours, std::size_t i) {
      arena[ours] = centre + (2 * random.uniform(i) - 1) * static_cast<float>(bound);
    });
  }

  /// Adds it to a count sketch, as in parity.h, and returns its length.
  double sketch(std::span<const float> arena, std::vector<double>& sums) const {
    const Random random = kPassRandom.fork("sample " + name);
    double squares = 0;
    for_each([&](std::size_t ours, std::size_t i) {
      const std::uint64_t bits = random.bits(i);
      const double value = arena[ours];
      sums[bits % kSketchSums] += (1 - 2 * static_cast<int>(bits >> 63)) * value;
      squares += value * value;
    });
    return std::sqrt(squares);
  }
};

std::vector<Tensor> running_statistics(const Graph& graph) {
  std::vector<Tensor> tensors;
  for (const Node& node : graph.nodes) {
    if (node.operation != Operation::batch_norm) continue;
    tensors.emplace_back(node.name + ".running_mean", node.running_mean());
    tensors.emplace_back(node.name + ".running_var", node.running_variance());
  }
  return tensors;
}

}  // namespace

Passes::Passes(const std::string& model) {
  for (const std::string& line : split(read_file(source_path("tests/worker/parity/pytorch_passes.txt"), kMiB), '\n')) {
    std::istringstream words(line);
    std::string owner;
    std::string name;
    if (!(words >> owner >> name) || owner != model) continue;
    std::copy(std::istream_iterator<double>(words), {}, std::back_inserter(record_[name]));
  }
  if (record_.empty()) throw std::runtime_error("record_pytorch_passes.py has not recorded " + model);
  graph_ = build_model(model, static_cast<int>(record_.at("image_size").at(0)), kPassClasses);
}

ModelState Passes::state() const {
  ModelState state{std::vector<float>(graph_.parameter_count()), std::vector<float>(graph_.statistics_count())};
  for (const Parameter& parameter : graph_.parameters) {
    const Tensor tensor(graph_, parameter);
    if (parameter.shape.size() > 1) {
      tensor.draw(0, std::sqrt(6 / static_cast<double>(tensor.channels * tensor.taps)), state.weights);
    } else if (parameter.name.ends_with(".bn3.weight")) {
      tensor.draw(0.125F, 0.025, state.weights);
    } else if (parameter.name.ends_with(".bn.bias")) {
      tensor.draw(0.5F, 0.2, state.weights);
    } else {
      tensor.draw(parameter.name.ends_with(".weight") ? 1 : 0, 0.2, state.weights);
    }
  }
  for (const Tensor& tensor : running_statistics(graph_)) {
    tensor.draw(tensor.name.ends_with("_var") ? 1 : 0, 0.2, state.statistics);
  }
  return state;
}

std::vector<float> Passes::images() const {
  std::vector<float> images(kSamples * graph_.image().size());
  Tensor tensor("images", {0, images.size()});
  tensor.channels = graph_.image().channels;
  tensor.taps = graph_.image().pixels();
  tensor.draw(0, std::sqrt(3.0), images);
  return images;
}

std::vector<std::int32_t> Passes::labels() const { return {record_.at("labels").begin(), record_.at("labels").end()}; }

double Passes::loss_error(float loss) const { return error("loss", {loss}); }

double Passes::logits_error(std::span<const float> logits) const {
  return error("logits", {logits.begin(), logits.end()});
}

double Passes::statistics_error(std::span<const float> statistics) const {
  if (statistics.empty() && !record_.contains("statistics")) return 0;
  std::vector<double> sums(kSketchSums);
  for (const Tensor& tensor : running_statistics(graph_)) tensor.sketch(statistics, sums);
  return error("statistics", sums);
}

double Passes::gradient_error(std::span<const float> gradients) const {
  std::vector<double> whole(kSketchSums);
  std::vector<double> directions(kSketchSums);
  for (const Parameter& parameter : graph_.parameters) {
    std::vector<double> sums(kSketchSums);
    const double length = Tensor(graph_, parameter).sketch(gradients, sums);
    for (std::size_t i = 0; i < kSketchSums; ++i) {
      whole[i] += sums[i];
      directions[i] += sums[i] / length;
    }
  }
  return std::max(error("directions", directions), error("gradient", whole));  // a NaN in the first is kept
}

double Passes::error(const std::string& name, const std::vector<double>& ours) const {
  const std::vector<double>& theirs = record_.at(name);
  if (ours.size() != theirs.size()) throw std::runtime_error("PyTorch's record has another length for " + name);
  double distance = 0;
  double length = 0;
  for (std::size_t i = 0; i < ours.size(); ++i) {
    distance = std::hypot(distance, ours[i] - theirs[i]);
    length = std::hypot(length, theirs[i]);
  }
  return distance / length;
}

}  // namespace lockstep::test::parity
