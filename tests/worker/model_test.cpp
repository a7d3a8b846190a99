#include <algorithm>
#include <cmath>
#include <map>

#include "common/base/error.h"
#include "common/base/files.h"
#include "common/base/units.h"
#include "tests/support/catch.h"
#include "tests/support/paths.h"
#include "worker/formats/safetensors.h"
#include "worker/model/builder.h"
#include "worker/model/models.h"
#include "worker/weights/state.h"

namespace lockstep::test {
namespace {

/// Two filters of 1x2 over three channels, a batch norm, and a linear layer on the 1x2x2 result.
Graph small_model(int classes = 2) {
  GraphBuilder g("small", {1, 3, 3});
  const int x = g.batch_norm("norm", g.convolution("conv", GraphBuilder::kInput, 2, {1, 2}));
  return g.finish(g.linear("fc", x, classes));
}

std::string with_length(const std::string& header, const std::string& data) {
  const std::uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
}

template <class T>
std::string bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

}  // namespace

TEST_CASE("the models have torchvision's parameters, tensors and multiply-adds") {
  struct Published {
    const char* name;
    std::size_t parameters, tensors, multiply_adds;
  };
  for (const Published& model :
       {Published{"resnet18", 11689512, 62, 1814073344}, {"resnet50", 25557032, 161, 4089184256}}) {
    const Graph graph = build_model(model.name, 224, 1000);
    std::size_t multiply_adds = 0;
    for (const Node& node : graph.nodes)
      multiply_adds += node.has_filters() ? node.shape.pixels() * node.weight.count : 0;
    CHECK(graph.parameter_count() == model.parameters);
    CHECK(graph.parameters.size() == model.tensors);
    CHECK(multiply_adds == model.multiply_adds);
    CHECK(graph.parameters.front().name == "fc.bias");
    CHECK(graph.parameters.back().name == "conv1.weight");
  }
}

TEST_CASE("an unknown model or an impossible size is refused") {
  CHECK_THROWS_SAYING(build_model("resnet5", 224, 1000), InputError, "did you mean 'resnet50'");
  CHECK_THROWS_SAYING(build_model("resnet50", 0, 1000), InputError, "image size must be from 1 to 4096");
  CHECK_THROWS_SAYING(build_model("resnet50", 224, 2000000), InputError, "classes must be from 1 to 1000000");
  CHECK_THROWS_SAYING(GraphBuilder("tiny", {2, 2, 3}).max_pool("pool", 0, {3, 3}), InputError, "2x2 are too small");
  CHECK_NOTHROW(require_trainable(build_model("resnet18", 33, 10), 1));
}

TEST_CASE("buckets of any size tile the arena, and are never ready early") {
  const Graph graph = build_model("resnet50", 224, 1000);
  for (const std::size_t bytes : {std::size_t{1}, std::size_t{4097}, 25 * kMiB, SIZE_MAX}) {
    const std::vector<Bucket> buckets = plan_buckets(graph, bytes);
    std::size_t end = 0;
    auto parameter = graph.parameters.begin();
    for (std::size_t i = 0; i < buckets.size(); ++i) {
      CHECK((buckets[i].index == i && buckets[i].range.offset == end));
      CHECK((buckets[i].range.count * sizeof(float) >= bytes || i + 1 == buckets.size()));
      for (end = buckets[i].range.end(); parameter != graph.parameters.end() && parameter->range.offset < end;
           ++parameter) {
        CHECK(buckets[i].ready_after_node <= parameter->node);
      }
    }
    CHECK(end == graph.parameter_count());
    CHECK(buckets.back().ready_after_node == 0);
  }
  CHECK(plan_buckets(graph, 1).size() == 161);
  CHECK(plan_buckets(graph, 1).front().ready_after_node == graph.loss_node() - 1);
  CHECK(plan_buckets(graph, 25 * kMiB).size() == 4);
}

TEST_CASE("initial weights follow torchvision's distributions and the seed") {
  const Graph graph = build_model("resnet18", 224, 1000);
  const ModelState state = initial_state(graph, 1);
  const auto moment = [&](const std::string& name, int power) {
    const std::span values = std::ranges::find(graph.parameters, name, &Parameter::name)->range.of(state.weights);
    double sum = 0;
    for (const float value : values) sum += std::pow(value, power);
    return sum / static_cast<double>(values.size());
  };
  const double variance = 2.0 / (256 * 3 * 3);
  CHECK(moment("layer3.0.conv1.weight", 1) == Approx(0).margin(0.01 * std::sqrt(variance)));
  CHECK(moment("layer3.0.conv1.weight", 2) == Approx(variance).epsilon(0.01));
  CHECK(moment("layer3.0.conv1.weight", 4) == Approx(3 * variance * variance).epsilon(0.03));
  CHECK(moment("fc.weight", 2) == Approx(1.0 / 512 / 3).epsilon(0.01));
  CHECK(moment("bn1.weight", 1) == 1);
  CHECK(moment("bn1.bias", 2) == 0);
  CHECK(initial_state(small_model(), 1).weights == initial_state(small_model(), 1).weights);
  CHECK(initial_state(small_model(), 1).weights != initial_state(small_model(), 2).weights);
}

TEST_CASE("a saved state is in PyTorch's order, and loads back the same") {
  const ScratchFolder folder;
  const Graph graph = small_model();
  ModelState state{std::vector<float>(graph.parameter_count()), {1, 2, 3, 4}, 7};
  for (const Parameter& parameter : graph.parameters) {
    for (std::size_t i = 0; i < parameter.range.count; ++i)
      state.weights[parameter.range.offset + i] = static_cast<float>(i);
  }
  save_state(graph, state, folder / "state");

  const safetensors::Reader file{InputFile(folder / "state")};
  CHECK(file.tensor("conv.weight").shape == safetensors::Extents{2, 3, 1, 2});
  CHECK(file.floats(file.tensor("conv.weight")) == std::vector<float>{0, 3, 1, 4, 2, 5, 6, 9, 7, 10, 8, 11});
  CHECK(file.floats(file.tensor("fc.weight")) == std::vector<float>{0, 2, 1, 3, 4, 6, 5, 7});
  CHECK(file.floats(file.tensor("norm.running_var")) == std::vector<float>{3, 4});
  CHECK(file.tensor("norm.num_batches_tracked").shape.empty());
  CHECK(file.tensor("norm.num_batches_tracked").offset % 8 == 0);

  const ModelState loaded = load_state(graph, folder / "state");
  CHECK(loaded.weights == state.weights);
  CHECK(loaded.statistics == state.statistics);
  CHECK(loaded.batches_tracked == 7);
}

TEST_CASE("tensors are read from every width of float") {
  const ScratchFolder folder;
  write_atomically(
      folder / "file",
      with_length(R"({"__metadata__": {"by": "hand"},
                                   "half": {"dtype": "F16", "shape": [4], "data_offsets": [0, 8]},
                                   "brain": {"dtype": "BF16", "shape": [2], "data_offsets": [8, 12]},
                                   "double": {"dtype": "F64", "shape": [], "data_offsets": [12, 20]}}  )",
                  bytes_of<std::uint16_t>({0x3c00, 0xc100, 0x7bff, 0x0001, 0x3f80, 0xc049}) + bytes_of<double>({0.1})));
  const safetensors::Reader file{InputFile(folder / "file")};
  CHECK(file.floats(file.tensor("half")) == std::vector<float>{1, -2.5, 65504, 0x1p-24});
  CHECK(file.floats(file.tensor("brain")) == std::vector<float>{1, -3.140625});
  CHECK(file.floats(file.tensor("double")) == std::vector{0.1F});
}

TEST_CASE("weights of another model are refused by the tensor's name") {
  const ScratchFolder folder;
  const Graph graph = small_model();
  const std::string path = folder / "state";
  save_state(graph, initial_state(graph, 0), path);
  const safetensors::Reader good{InputFile(path)};
  CHECK_THROWS_SAYING(load_state(small_model(3), path), InputError,
                      "'fc.weight' is [2, 4], but small with 3 classes needs [3, 4]");

  const auto load_edited = [&](const std::string& without, const std::string& with, float value) {
    safetensors::Writer writer;
    for (const auto& [name, tensor] : good.tensors()) {
      if (name != without && tensor.dtype == "F32") writer.add(name, tensor.shape, good.floats(tensor));
    }
    if (!with.empty()) writer.add(with, {2}, std::vector{value, value});
    writer.save(folder / "edited");
    return load_state(graph, folder / "edited");
  };
  CHECK(load_edited("", "", 0).batches_tracked == 0);
  CHECK_THROWS_SAYING(load_edited("norm.running_var", "", 0), InputError, "lacks small's tensor 'norm.running_var'");
  CHECK_THROWS_SAYING(load_edited("fc.bias", "module.fc.bias", 0), InputError, "'fc.bias', and has 'module.fc.bias'");
  CHECK_THROWS_SAYING(load_edited("", "conv.bias", 0), InputError, "small has no tensor 'conv.bias'");
  CHECK_THROWS_SAYING(load_edited("fc.bias", "fc.bias", NAN), InputError, "'fc.bias' holds a value that is not finite");
}

TEST_CASE("a damaged weights file is refused with the cause") {
  const ScratchFolder folder;
  const Graph graph = small_model();
  const auto load = [&](const std::string& contents) {
    write_atomically(folder / "file", contents);
    return load_state(graph, folder / "file");
  };
  const auto one_tensor = [](const std::string& shape, const std::string& offsets) {
    return with_length(R"({"a":{"dtype":"F32","shape":)" + shape + R"(,"data_offsets":)" + offsets + "}}", "12345678");
  };
  save_state(graph, initial_state(graph, 0), folder / "good");
  const std::string good = read_file(folder / "good", kMiB);
  const std::map<std::string, std::string> causes{
      {"", "it is empty"},
      {"weights", "not a safetensors file"},
      {"PK\3\4 and so on", "pickle"},
      {"\x80\2\x8a\n and so on", "pickle"},
      {"version https://git-lfs", "Git LFS pointer"},
      {good.substr(0, 20), "cut short"},
      {good.substr(0, good.size() - 1), "cut short"},
      {good + "\n", "1 byte after its last tensor"},
      {with_length("{\"a\":", ""), "not valid JSON"},
      {with_length("{\"a\":3}", ""), "'a' lacks a valid dtype"},
      {one_tensor("[-2]", "[0,8]"), "'a' lacks a valid dtype"},
      {one_tensor("[3]", "[0,8]"), "do not fit its shape"},
      {one_tensor("[4611686018427387906]", "[0,8]"), "do not fit its shape"},
      {one_tensor("[1]", "[4,8]"), "leave a hole"},
      {one_tensor("[1000000000000]", "[0,4000000000000]"), "cut short"},
  };
  for (const auto& damage : causes) CHECK_THROWS_SAYING(load(damage.first), InputError, damage.second);
  CHECK_THROWS_SAYING(load_state(graph, folder / "absent"), InputError, "absent': No such file");
  CHECK_THROWS_SAYING(load_state(graph, folder.path()), InputError, "not a regular file");
}

}  // namespace lockstep::test
