#pragma once

#include <cudnn.h>

#include <cstdint>
#include <string_view>
#include <vector>

#include "common/device/cuda/runtime.h"

namespace lockstep::cudnn {

/// Throws a RunError: "cuDNN could not `action`: the cause".
void check(cudnnStatus_t status, std::string_view action);

using Handle = cuda::Owned<cudnnHandle_t, cudnnDestroy>;
/// For the current GPU, and for one thread at a time.
Handle create_handle();

/// An object of cuDNN's graph API. Copies share it, and it keeps alive the descriptors that it was given.
class Descriptor {
 public:
  using Attribute = cudnnBackendAttributeName_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type);

  [[nodiscard]] cudnnBackendDescriptor_t get() const { return state_->descriptor.get(); }

  Descriptor& set(Attribute name, cudnnBackendAttributeType_t type, std::size_t count, const void* values);
  template <class T>
  Descriptor& set(Attribute name, cudnnBackendAttributeType_t type, T value) {
    return set(name, type, 1, static_cast<const void*>(&value));
  }
  Descriptor& set_integers(Attribute name, const std::vector<std::int64_t>& values);
  Descriptor& set_part(Attribute name, const Descriptor& part);

  Descriptor& finalize(std::string_view action);
  /// For where cuDNN may well say no.
  [[nodiscard]] bool try_finalize();

  /// At most `most` values.
  template <class T>
  [[nodiscard]] std::vector<T> values(Attribute name, cudnnBackendAttributeType_t type, std::size_t most) const {
    std::vector<T> result(most);
    result.resize(read(name, type, most, result.data()));
    return result;
  }
  [[nodiscard]] std::int64_t integer(Attribute name) const;
  [[nodiscard]] std::vector<Descriptor> parts(Attribute name, cudnnBackendDescriptorType_t type,
                                              std::size_t most) const;
  [[nodiscard]] std::size_t count_parts(Attribute name) const;

 private:
  struct State {
    std::vector<std::shared_ptr<State>> needed;
    cuda::Owned<cudnnBackendDescriptor_t, cudnnBackendDestroyDescriptor> descriptor;
  };

  std::size_t read(Attribute name, cudnnBackendAttributeType_t type, std::size_t most, void* values) const;

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace lockstep::cudnn
