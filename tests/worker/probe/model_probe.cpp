// What check_with_pytorch.py drives: model_probe MODEL FOLDER.
//
// It evaluates images.safetensors (NHWC) with weights.safetensors on oneDNN, and writes logits.safetensors, those
// weights again as saved.safetensors, and the model's initial ones as initial.safetensors.
#include <iostream>

#include "tests/worker/replica.h"
#include "worker/formats/safetensors.h"
#include "worker/model/models.h"

int main(int argc, char** argv) try {
  using namespace lockstep;  // NOLINT(google-build-using-namespace)
  if (argc != 3) throw std::invalid_argument("usage: model_probe MODEL FOLDER");
  const auto path = [&](const char* name) { return std::string(argv[2]) + "/" + name + ".safetensors"; };
  const Graph graph = build_model(argv[1], default_image_size(argv[1]), 1000);
  save_state(graph, initial_state(graph, 0), path("initial"));

  const safetensors::Reader input{InputFile(path("images"))};
  const safetensors::Tensor& images = input.tensor("images");
  test::Replica replica(graph, "onednn", load_state(graph, path("weights")), static_cast<int>(images.shape.at(0)));
  replica.images = input.floats(images);
  safetensors::Writer output;
  output.add("logits", {images.shape.at(0), graph.classes()}, replica.evaluate());
  output.save(path("logits"));
  save_state(graph, replica.state, path("saved"));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
