#include "worker/engine/reference/reference_engine.h"

#include <algorithm>
#include <cmath>

#include "worker/engine/host_engine.h"

namespace lockstep {
namespace {

/// A row for each pixel of each sample, and a column for each channel.
struct Activation {
  std::size_t rows;
  std::size_t channels;
  std::vector<double> values = std::vector<double>(rows * channels);
  std::vector<double> gradients = std::vector<double>(rows * channels);

  double& value(std::size_t row, std::size_t channel) { return values[row * channels + channel]; }
  double& gradient(std::size_t row, std::size_t channel) { return gradients[row * channels + channel]; }
};

struct Moments {
  double mean = 0;
  double variance = 0;
  double epsilon;

  Moments(const Node& node, Activation& x, std::size_t channel) : epsilon(node.epsilon) {
    const auto count = static_cast<double>(x.rows);
    for (std::size_t row = 0; row < x.rows; ++row) mean += x.value(row, channel) / count;
    for (std::size_t row = 0; row < x.rows; ++row) variance += std::pow(x.value(row, channel) - mean, 2) / count;
  }
  [[nodiscard]] double deviation() const { return std::sqrt(variance + epsilon); }
  [[nodiscard]] double normalise(double value) const { return (value - mean) / deviation(); }
};

enum class Pass { forward, backward };

/// Each operation has one function for both passes. Backward adds to its inputs' gradients, which forward has cleared.
class ReferenceProgram final : public HostProgram {
 public:
  explicit ReferenceProgram(const Binding& binding) : HostProgram(binding) {
    for (const Node& node : binding.graph.nodes) {
      activations_.push_back({binding.batch * node.shape.pixels(), static_cast<std::size_t>(node.shape.channels)});
    }
  }

 private:
  void forward_node(int node) override {
    is_training_ = true;
    compute(node);
  }

  void evaluate_node(int node) override {
    is_training_ = false;
    if (node < binding_.graph.loss_node()) return compute(node);
    const std::vector<double>& scores = activations_[binding_.graph.nodes[node].inputs.front()].values;
    logits_.assign(scores.begin(), scores.end());
  }

  void compute(int node) {
    Activation& y = activations_[node];
    std::ranges::fill(y.values, 0);
    std::ranges::fill(y.gradients, 0);
    if (node == 0) std::copy_n(images_, y.values.size(), y.values.begin());
    if (node > 0) run(node, Pass::forward);
  }

  void backward_node(int node) override {
    std::ranges::fill(binding_.graph.nodes[node].weight.of(binding_.gradients), 0);
    std::ranges::fill(binding_.graph.nodes[node].bias.of(binding_.gradients), 0);
    run(node, Pass::backward);
  }

  void run(int index, Pass pass) {
    const Node& node = binding_.graph.nodes[index];
    Activation& x = activations_[node.inputs.front()];
    Activation& y = activations_[index];
    switch (node.operation) {
      case Operation::input:
        return;
      case Operation::convolution:
      case Operation::linear:
        return convolution(node, x, y, pass);
      case Operation::batch_norm:
        return pass == Pass::forward ? batch_norm(node, x, y) : batch_norm_backward(node, x, y);
      case Operation::max_pool:
        return max_pool(node, x, y, pass);
      case Operation::average_pool:
        return average_pool(node, x, y, pass);
      case Operation::adaptive_average_pool:
        return adaptive_average_pool(node, x, y, pass);
      case Operation::concatenation:
        return concatenation(node, y, pass);
      case Operation::dropout:
        return dropout(node, x, y, pass);
      case Operation::loss:
        return cross_entropy(x, pass);
    }
  }

  /// Calls `visit(input row, tap)` for each tap of an output row's window that is not padding.
  template <class Visit>
  void for_each_tap(const Node& node, std::size_t row, const Visit& visit) const {
    const Shape& in = binding_.graph.input_shape(node);
    const Window& window = node.window;
    const std::size_t sample = row / node.shape.pixels();
    const auto pixel = static_cast<int>(row % node.shape.pixels());
    for (int tap = 0; tap < window.taps(); ++tap) {
      const int down = pixel / node.shape.width * window.stride - window.pad_height + tap / window.width;
      const int across = pixel % node.shape.width * window.stride - window.pad_width + tap % window.width;
      if (down < 0 || down >= in.height || across < 0 || across >= in.width) continue;
      visit((sample * in.height + down) * in.width + across, tap);
    }
  }

  void convolution(const Node& node, Activation& x, Activation& y, Pass pass) {
    if (pass == Pass::backward) rectify(node, y, y.gradients);
    multiply(node, x, y, pass);
    if (pass == Pass::forward) rectify(node, y, y.values);
  }

  static void rectify(const Node& node, const Activation& y, std::vector<double>& passing) {
    for (std::size_t i = 0; i < passing.size(); ++i) {
      if (node.relu && y.values[i] <= 0) passing[i] = 0;
    }
  }

  void multiply(const Node& node, Activation& x, Activation& y, Pass pass) {
    for (std::size_t row = 0; row < y.rows; ++row) {
      for_each_tap(node, row, [&](std::size_t from, int tap) {
        const double* in = &x.value(from, 0);
        double* in_gradient = &x.gradient(from, 0);
        for (std::size_t k = 0; k < y.channels; ++k) {
          const std::size_t offset = node.weight.offset + (k * node.window.taps() + tap) * x.channels;
          const float* weight = &binding_.weights[offset];
          float* weight_gradient = &binding_.gradients[offset];
          if (pass == Pass::forward) {
            double sum = 0;
            for (std::size_t c = 0; c < x.channels; ++c) sum += weight[c] * in[c];
            y.value(row, k) += sum;
          } else {
            const double dy = y.gradient(row, k);
            for (std::size_t c = 0; c < x.channels; ++c) {
              weight_gradient[c] += static_cast<float>(dy * in[c]);
              in_gradient[c] += dy * weight[c];
            }
          }
        }
      });
      for (std::size_t k = 0; k < node.bias.count; ++k) {
        if (pass == Pass::forward) y.value(row, k) += node.bias.of(binding_.weights)[k];
        if (pass == Pass::backward) node.bias.of(binding_.gradients)[k] += static_cast<float>(y.gradient(row, k));
      }
    }
  }

  void batch_norm(const Node& node, Activation& x, Activation& y) {
    const auto track = [](float& running, double latest) {
      running = static_cast<float>(running + kBatchNormMomentum * (latest - running));
    };
    const auto count = static_cast<double>(x.rows);
    for (std::size_t c = 0; c < x.channels; ++c) {
      Moments moments(node, x, c);
      float& running_mean = node.running_mean().of(binding_.statistics)[c];
      float& running_variance = node.running_variance().of(binding_.statistics)[c];
      if (is_training_) {
        track(running_mean, moments.mean);
        track(running_variance, moments.variance * count / (count - 1));
      } else {
        moments.mean = running_mean;
        moments.variance = running_variance;
      }
      for (std::size_t row = 0; row < x.rows; ++row) {
        double value = moments.normalise(x.value(row, c)) * node.weight.of(binding_.weights)[c];
        value += node.bias.of(binding_.weights)[c];
        if (node.inputs.size() > 1) value += activations_[node.inputs[1]].value(row, c);
        y.value(row, c) = node.relu && value < 0 ? 0 : value;
      }
    }
  }

  void batch_norm_backward(const Node& node, Activation& x, Activation& y) {
    const auto count = static_cast<double>(x.rows);
    for (std::size_t c = 0; c < x.channels; ++c) {
      const Moments moments(node, x, c);
      double scale_gradient = 0;
      double bias_gradient = 0;
      for (std::size_t row = 0; row < x.rows; ++row) {
        if (node.relu && y.value(row, c) <= 0) y.gradient(row, c) = 0;
        if (node.inputs.size() > 1) activations_[node.inputs[1]].gradient(row, c) += y.gradient(row, c);
        scale_gradient += y.gradient(row, c) * moments.normalise(x.value(row, c));
        bias_gradient += y.gradient(row, c);
      }
      for (std::size_t row = 0; row < x.rows; ++row) {
        const double through_moments = (bias_gradient + moments.normalise(x.value(row, c)) * scale_gradient) / count;
        x.gradient(row, c) +=
            (y.gradient(row, c) - through_moments) * node.weight.of(binding_.weights)[c] / moments.deviation();
      }
      node.weight.of(binding_.gradients)[c] = static_cast<float>(scale_gradient);
      node.bias.of(binding_.gradients)[c] = static_cast<float>(bias_gradient);
    }
  }

  void max_pool(const Node& node, Activation& x, Activation& y, Pass pass) {
    for (std::size_t row = 0; row < y.rows; ++row) {
      for (std::size_t c = 0; c < y.channels; ++c) {
        std::size_t best = x.rows;  // the first of equals wins, as in PyTorch
        for_each_tap(node, row, [&](std::size_t from, int /*tap*/) {
          if (best == x.rows || x.value(from, c) > x.value(best, c) || std::isnan(x.value(from, c))) best = from;
        });
        if (pass == Pass::forward) y.value(row, c) = x.value(best, c);
        if (pass == Pass::backward) x.gradient(best, c) += y.gradient(row, c);
      }
    }
  }

  /// One term of an operation that is linear: y[to] takes `factor` times x[from].
  static void pass_on(Activation& x, std::size_t from, Activation& y, std::size_t to, double factor, Pass pass) {
    if (pass == Pass::forward) y.values[to] += factor * x.values[from];
    if (pass == Pass::backward) x.gradients[from] += factor * y.gradients[to];
  }

  static void pass_row_on(Activation& x, std::size_t from, Activation& y, std::size_t to, double factor, Pass pass) {
    for (std::size_t c = 0; c < x.channels; ++c)
      pass_on(x, from * x.channels + c, y, to * y.channels + c, factor, pass);
  }

  void average_pool(const Node& node, Activation& x, Activation& y, Pass pass) const {
    for (std::size_t row = 0; row < y.rows; ++row) {
      for_each_tap(node, row, [&](std::size_t from, int /*tap*/) {
        pass_row_on(x, from, y, row, 1.0 / node.window.taps(), pass);
      });
    }
  }

  void adaptive_average_pool(const Node& node, Activation& x, Activation& y, Pass pass) const {
    const auto bin = [](std::size_t index, double inputs, double outputs) {
      const auto i = static_cast<double>(index);
      return std::pair<int, int>(std::floor(i * inputs / outputs), std::ceil((i + 1) * inputs / outputs));
    };
    const Shape& in = binding_.graph.input_shape(node);
    const Shape& out = node.shape;
    for (std::size_t row = 0; row < y.rows; ++row) {
      const auto [top, bottom] = bin(row / out.width % out.height, in.height, out.height);
      const auto [left, right] = bin(row % out.width, in.width, out.width);
      for (int down = top; down < bottom; ++down) {
        for (int across = left; across < right; ++across) {
          const std::size_t from = (row / out.pixels() * in.height + down) * in.width + across;
          pass_row_on(x, from, y, row, 1.0 / ((bottom - top) * (right - left)), pass);
        }
      }
    }
  }

  void concatenation(const Node& node, Activation& y, Pass pass) {
    std::size_t first = 0;
    for (const int input : node.inputs) {
      Activation& x = activations_[input];
      for (std::size_t i = 0; i < x.values.size(); ++i) {
        pass_on(x, i, y, i / x.channels * y.channels + first + i % x.channels, 1, pass);
      }
      first += x.channels;
    }
  }

  void dropout(const Node& node, Activation& x, Activation& y, Pass pass) const {
    for (std::size_t i = 0; i < x.values.size(); ++i) {
      pass_on(x, i, y, i, is_training_ ? node.dropout.factor(noise_key_, i) : 1, pass);
    }
  }

  void cross_entropy(Activation& x, Pass pass) {
    const auto samples = static_cast<double>(x.rows);
    double loss = 0;
    for (std::size_t row = 0; row < x.rows; ++row) {
      const double top = *std::max_element(&x.value(row, 0), &x.value(row, 0) + x.channels);
      double sum = 0;
      for (std::size_t c = 0; c < x.channels; ++c) sum += std::exp(x.value(row, c) - top);
      loss += (top + std::log(sum) - x.value(row, labels_[row])) / samples;
      if (pass == Pass::forward) continue;
      for (std::size_t c = 0; c < x.channels; ++c)
        x.gradient(row, c) += std::exp(x.value(row, c) - top) / sum / samples;
      x.gradient(row, labels_[row]) -= 1 / samples;
    }
    if (pass == Pass::forward) loss_ = static_cast<float>(loss);
  }

  std::vector<Activation> activations_;
  bool is_training_ = true;
};

class ReferenceEngine final : public HostEngine {
 public:
  [[nodiscard]] std::size_t memory_bytes(const Graph& graph, int batch) const override {
    std::size_t values = 0;
    for (const Node& node : graph.nodes) values += batch * node.shape.size();
    return 2 * values * sizeof(double);
  }
  [[nodiscard]] std::map<std::string, std::string> library_versions() const override { return {}; }

 private:
  std::unique_ptr<Program> make_program(const Binding& binding) override {
    return std::make_unique<ReferenceProgram>(binding);
  }
};

}  // namespace

std::unique_ptr<Engine> make_reference_engine() { return std::make_unique<ReferenceEngine>(); }

}  // namespace lockstep
