#include "worker/model/models.h"

#include <fmt/core.h>

#include <array>

#include "common/base/error.h"
#include "common/base/text.h"
#include "worker/model/resnet.h"

namespace lockstep {
namespace {

struct Model {
  const char* name;
  int (*add_layers)(GraphBuilder& graph, int classes);
};

constexpr std::array kModels{Model{"resnet18", resnet18}, Model{"resnet50", resnet50}};

void require_within(const char* what, int value, int most) {
  if (value < 1 || value > most) throw InputError(fmt::format("{} must be from 1 to {}, not {}", what, most, value));
}

}  // namespace

Graph build_model(const std::string& name, int image_size, int classes) {
  require_within("the image size", image_size, kMaxImageSize);
  require_within("the number of classes", classes, kMaxClasses);
  for (const Model& model : kModels) {
    if (name != model.name) continue;
    GraphBuilder graph(name, {image_size, image_size, 3});
    return graph.finish(model.add_layers(graph, classes));
  }
  throw InputError(unknown_name("model", name, model_names()));
}

std::vector<std::string> model_names() {
  std::vector<std::string> names;
  names.reserve(kModels.size());
  for (const Model& model : kModels) names.emplace_back(model.name);
  return names;
}

}  // namespace lockstep
