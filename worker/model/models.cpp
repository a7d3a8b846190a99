#include "worker/model/models.h"

#include <fmt/core.h>

#include <array>
#include <optional>

#include "common/base/error.h"
#include "common/base/text.h"
#include "worker/model/architectures.h"

namespace lockstep {
namespace {

struct Model {
  const char* name;
  int (*add_layers)(GraphBuilder& graph, int classes);
  int usual_image_size = 224;

  /// Nothing if the images are too small.
  [[nodiscard]] std::optional<Graph> build(int image_size, int classes) const try {
    GraphBuilder graph(name, {image_size, image_size, 3});
    return graph.finish(add_layers(graph, classes));
  } catch (const InputError&) {
    return std::nullopt;
  }
};

constexpr std::array kModels{
    Model{"resnet18", resnet18},
    Model{"resnet50", resnet50},
    Model{"resnet101", resnet101},
    Model{"resnet152", resnet152},
    Model{"alexnet", alexnet},
    Model{"vgg16", vgg16},
    Model{"inception_v3", inception_v3, 299},
    Model{"lenet5", lenet5, 28},
};

const Model& model_named(const std::string& name) {
  for (const Model& model : kModels) {
    if (name == model.name) return model;
  }
  throw InputError(unknown_name("model", name, model_names()));
}

void require_within(const char* what, int value, int most) {
  if (value < 1 || value > most) throw InputError(fmt::format("{} must be from 1 to {}, not {}", what, most, value));
}

}  // namespace

Graph build_model(const std::string& name, int image_size, int classes) {
  require_within("the image size", image_size, kMaxImageSize);
  require_within("the number of classes", classes, kMaxClasses);
  const Model& model = model_named(name);
  if (std::optional<Graph> graph = model.build(image_size, classes)) return *std::move(graph);
  int least = image_size + 1;
  while (!model.build(least, classes)) ++least;
  throw InputError(fmt::format("{0} needs images of at least {1}x{1}, not {2}x{2}", name, least, image_size));
}

int default_image_size(const std::string& model) { return model_named(model).usual_image_size; }

std::vector<std::string> model_names() {
  std::vector<std::string> names;
  names.reserve(kModels.size());
  for (const Model& model : kModels) names.emplace_back(model.name);
  return names;
}

}  // namespace lockstep
