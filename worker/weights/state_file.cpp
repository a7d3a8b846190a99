#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "common/base/text.h"
#include "worker/formats/safetensors.h"
#include "worker/weights/state.h"

namespace lockstep {
namespace {

/// A float tensor of the state_dict, and where a ModelState keeps it.
struct Entry {
  std::string name;
  safetensors::Extents shape;
  std::vector<float> ModelState::* home;
  Range range;
  // Each filter is channels x taps in the file, and taps x channels in the arena.
  std::size_t channels = 1;
  std::size_t taps = 1;
};

/// In forward order, so that an error names the first layer that is wrong.
std::vector<Entry> entries_of(const Graph& graph) {
  std::vector<Entry> entries;
  for (auto parameter = graph.parameters.rbegin(); parameter != graph.parameters.rend(); ++parameter) {
    const Node& node = graph.nodes[parameter->node];
    Entry entry{parameter->name, parameter->shape, &ModelState::weights, parameter->range};
    if (node.has_filters() && parameter->range == node.weight) {
      entry.channels = graph.input_shape(node).channels;
      entry.taps = node.window.taps();
    }
    entries.push_back(std::move(entry));
  }
  for (const Node& node : graph.nodes) {
    if (node.operation != Operation::batch_norm) continue;
    const safetensors::Extents shape{node.shape.channels};
    entries.push_back({node.name + ".running_mean", shape, &ModelState::statistics, node.running_mean()});
    entries.push_back({node.name + ".running_var", shape, &ModelState::statistics, node.running_variance()});
  }
  return entries;
}

std::set<std::string> counters_of(const Graph& graph) {
  std::set<std::string> names;
  for (const Node& node : graph.nodes) {
    if (node.operation == Operation::batch_norm) names.insert(node.name + ".num_batches_tracked");
  }
  return names;
}

/// Transposes each of a run of matrices.
void transpose(std::span<const float> from, std::size_t rows, std::size_t columns, std::span<float> to) {
  for (std::size_t start = 0; start < from.size(); start += rows * columns) {
    for (std::size_t r = 0; r < rows; ++r) {
      for (std::size_t c = 0; c < columns; ++c) to[start + c * rows + r] = from[start + r * columns + c];
    }
  }
}

/// Checks the header alone, so that the wrong model is refused before anything is read.
void require_same_tensors(const Graph& graph, const std::vector<Entry>& entries, const safetensors::Reader& reader) {
  std::set<std::string> known = counters_of(graph);
  for (const Entry& entry : entries) known.insert(entry.name);
  const auto& tensors = reader.tensors();
  const auto extra = std::ranges::find_if(tensors, [&](const auto& named) { return !known.contains(named.first); });

  for (const Entry& entry : entries) {
    if (!tensors.contains(entry.name)) {
      // The extra name shows a wrapper's prefix, such as "module.".
      reader.file().refuse(fmt::format("it lacks {}'s tensor '{}'{}", graph.name, entry.name,
                                       extra == tensors.end() ? "" : ", and has " + in_quotes(extra->first)));
    }
    if (const safetensors::Extents& shape = tensors.at(entry.name).shape; shape != entry.shape) {
      reader.file().refuse(fmt::format("tensor '{}' is {}, but {} with {} classes needs {}", entry.name,
                                       safetensors::to_string(shape), graph.name, graph.classes(),
                                       safetensors::to_string(entry.shape)));
    }
  }
  if (extra != tensors.end()) reader.file().refuse(graph.name + " has no tensor " + in_quotes(extra->first));
}

}  // namespace

ModelState load_state(const Graph& graph, const std::string& path) {
  const safetensors::Reader reader{InputFile(path)};
  const std::vector<Entry> entries = entries_of(graph);
  require_same_tensors(graph, entries, reader);

  ModelState state{std::vector<float>(graph.parameter_count()), std::vector<float>(graph.statistics_count())};
  for (const Entry& entry : entries) {
    const std::vector<float> values = reader.floats(reader.tensor(entry.name));
    if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
      reader.file().refuse("tensor '" + entry.name + "' holds a value that is not finite");
    }
    transpose(values, entry.channels, entry.taps, entry.range.of(std::span(state.*entry.home)));
  }
  for (const std::string& name : counters_of(graph)) {
    if (!reader.tensors().contains(name)) continue;
    // Casting a whole state_dict to 16 bits casts the counters too. Training does not depend on them.
    if (reader.tensor(name).dtype != "I64") continue;
    const std::vector<std::int64_t> count = reader.integers(reader.tensor(name));
    if (count.size() != 1) reader.file().refuse("tensor '" + name + "' is not a single number");
    state.batches_tracked = std::max(state.batches_tracked, count.front());
  }
  return state;
}

void save_state(const Graph& graph, const ModelState& state, const std::string& path) {
  safetensors::Writer writer;
  for (const Entry& entry : entries_of(graph)) {
    std::vector<float> values(entry.range.count);
    transpose(entry.range.of(state.*entry.home), entry.taps, entry.channels, values);
    writer.add(entry.name, entry.shape, values);
  }
  for (const std::string& name : counters_of(graph)) writer.add(name, {}, std::span(&state.batches_tracked, 1));
  writer.save(path);
}

}  // namespace lockstep
