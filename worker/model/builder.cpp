#include "worker/model/builder.h"

#include <fmt/core.h>

#include <set>
#include <stdexcept>
#include <utility>

#include "common/base/error.h"

namespace lockstep {

GraphBuilder::GraphBuilder(std::string name, Shape image) : graph_{.name = std::move(name)} {
  add({Operation::input, "input", {}, image});
}

int GraphBuilder::convolution(std::string name, int from, int channels, Window window) {
  return add({Operation::convolution, std::move(name), {from}, slide(window, from, channels), window});
}

int GraphBuilder::convolution_relu(std::string name, int from, int channels, Window window) {
  return rectify(convolution(std::move(name), from, channels, window));
}

int GraphBuilder::linear(std::string name, int from, int features) {
  return add({Operation::linear, std::move(name), {from}, {1, 1, features}, {shape(from).height, shape(from).width}});
}

int GraphBuilder::linear_relu(std::string name, int from, int features) {
  return rectify(linear(std::move(name), from, features));
}

int GraphBuilder::batch_norm(std::string name, int from, Epilogue epilogue, float epsilon) {
  Node node{Operation::batch_norm, std::move(name), {from}, shape(from)};
  if (epilogue.add) {
    if (shape(*epilogue.add) != node.shape) throw std::logic_error(node.name + " adds an activation of another shape");
    node.inputs.push_back(*epilogue.add);
  }
  node.relu = epilogue.relu;
  node.epsilon = epsilon;
  node.statistics = {graph_.statistics_count(), 2 * static_cast<std::size_t>(node.shape.channels)};
  return add(std::move(node));
}

int GraphBuilder::max_pool(std::string name, int from, Window window) {
  return add({Operation::max_pool, std::move(name), {from}, slide(window, from, shape(from).channels), window});
}

int GraphBuilder::average_pool(std::string name, int from, Window window) {
  return add({Operation::average_pool, std::move(name), {from}, slide(window, from, shape(from).channels), window});
}

int GraphBuilder::adaptive_average_pool(std::string name, int from, int size) {
  const Shape pooled{size, size, shape(from).channels};
  return pooled == shape(from) ? from : add({Operation::adaptive_average_pool, std::move(name), {from}, pooled});
}

int GraphBuilder::global_average_pool(std::string name, int from) {
  return adaptive_average_pool(std::move(name), from, 1);
}

int GraphBuilder::concatenation(std::string name, std::vector<int> from) {
  Shape joined{shape(from.front()).height, shape(from.front()).width, 0};
  for (const int input : from) {
    if (shape(input).height != joined.height || shape(input).width != joined.width) {
      throw std::logic_error(name + " joins activations of different sizes");
    }
    joined.channels += shape(input).channels;
  }
  return add({Operation::concatenation, std::move(name), std::move(from), joined});
}

int GraphBuilder::dropout(std::string name, int from, float rate) {
  Node node{Operation::dropout, std::move(name), {from}, shape(from)};
  node.dropout = {rate, Random(0).fork(node.name).bits(0)};
  return add(std::move(node));
}

Graph GraphBuilder::finish(int logits) {
  if (shape(logits).pixels() != 1) throw std::logic_error("the loss takes one score for each class");
  std::set<int> read{add({Operation::loss, "loss", {logits}})};
  for (int node = graph_.loss_node(); node > kInput; --node) {
    if (!read.contains(node)) throw std::logic_error("nothing reads " + graph_.nodes[node].name);
    read.insert(graph_.nodes[node].inputs.begin(), graph_.nodes[node].inputs.end());
    add_parameters(node);
  }
  return std::move(graph_);
}

int GraphBuilder::add(Node node) {
  graph_.nodes.push_back(std::move(node));
  return static_cast<int>(graph_.nodes.size()) - 1;
}

int GraphBuilder::rectify(int node) {
  graph_.nodes[node].relu = true;
  return node;
}

Shape GraphBuilder::slide(const Window& window, int from, int channels) const {
  const int spare_rows = shape(from).height + 2 * window.pad_height - window.height;
  const int spare_columns = shape(from).width + 2 * window.pad_width - window.width;
  if (spare_rows < 0 || spare_columns < 0) {
    throw InputError(
        fmt::format("images of {}x{} are too small for {}", graph_.image().height, graph_.image().width, graph_.name));
  }
  return {spare_rows / window.stride + 1, spare_columns / window.stride + 1, channels};
}

Range GraphBuilder::add_parameter(int node, const char* suffix, std::vector<std::int64_t> shape) {
  Range range{graph_.parameter_count(), 1};
  for (const std::int64_t extent : shape) range.count *= extent;
  graph_.parameters.push_back({graph_.nodes[node].name + suffix, std::move(shape), range, node});
  return range;
}

void GraphBuilder::add_parameters(int index) {
  Node& node = graph_.nodes[index];
  const Shape& in = graph_.input_shape(node);
  const int out = node.shape.channels;
  if (node.operation == Operation::convolution) {
    if (node.relu) node.bias = add_parameter(index, ".bias", {out});
    node.weight = add_parameter(index, ".weight", {out, in.channels, node.window.height, node.window.width});
  } else if (node.operation == Operation::linear) {
    node.bias = add_parameter(index, ".bias", {out});
    node.weight = add_parameter(index, ".weight", {out, static_cast<std::int64_t>(in.size())});
  } else if (node.operation == Operation::batch_norm) {
    node.bias = add_parameter(index, ".bias", {out});
    node.weight = add_parameter(index, ".weight", {out});
  }
}

}  // namespace lockstep
