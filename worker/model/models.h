#pragma once

#include <string>
#include <vector>

#include "worker/model/graph.h"

namespace lockstep {

inline constexpr int kMaxImageSize = 4096;
inline constexpr int kMaxClasses = 1'000'000;

/// A model by torchvision's name, for square RGB images. Throws an InputError for an unknown name or a size that the
/// model cannot take.
Graph build_model(const std::string& name, int image_size, int classes);

/// The size that the model was designed for. Throws an InputError for an unknown name.
int default_image_size(const std::string& model);

std::vector<std::string> model_names();

}  // namespace lockstep
