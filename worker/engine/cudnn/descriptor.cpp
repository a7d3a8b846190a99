#include "worker/engine/cudnn/descriptor.h"

#include <array>

#include <fmt/core.h>

#include "common/base/error.h"
#include "common/base/text.h"

namespace lockstep::cudnn {

void check(cudnnStatus_t status, std::string_view action) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  std::array<char, 512> detail{};
  cudnnGetLastErrorString(detail.data(), detail.size() - 1);
  throw RunError(fmt::format("cuDNN could not {}: {}{}{}", action, cudnnGetErrorString(status),
                             detail.front() == 0 ? "" : ": ", printable(trim(detail.data()))));
}

Handle create_handle() {
  cudnnHandle_t handle = nullptr;
  check(cudnnCreate(&handle), "start");
  return Handle(handle);
}

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t descriptor = nullptr;
  check(cudnnBackendCreateDescriptor(type, &descriptor), "create a descriptor");
  state_->descriptor.reset(descriptor);
}

Descriptor& Descriptor::set(Attribute name, cudnnBackendAttributeType_t type, std::size_t count, const void* values) {
  check(cudnnBackendSetAttribute(get(), name, type, static_cast<std::int64_t>(count), values),
        fmt::format("set attribute {}", static_cast<int>(name)));
  return *this;
}

Descriptor& Descriptor::set_integers(Attribute name, const std::vector<std::int64_t>& values) {
  return set(name, CUDNN_TYPE_INT64, values.size(), values.data());
}

Descriptor& Descriptor::set_part(Attribute name, const Descriptor& part) {
  state_->needed.push_back(part.state_);
  return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, part.get());
}

Descriptor& Descriptor::finalize(std::string_view action) {
  check(cudnnBackendFinalize(get()), action);
  return *this;
}

bool Descriptor::try_finalize() { return cudnnBackendFinalize(get()) == CUDNN_STATUS_SUCCESS; }

std::int64_t Descriptor::integer(Attribute name) const {
  std::int64_t value = 0;
  read(name, CUDNN_TYPE_INT64, 1, &value);
  return value;
}

// cuDNN fills in descriptors that the caller has made.
std::vector<Descriptor> Descriptor::parts(Attribute name, cudnnBackendDescriptorType_t type, std::size_t most) const {
  std::vector<Descriptor> result;
  std::vector<cudnnBackendDescriptor_t> blanks(most);
  for (cudnnBackendDescriptor_t& blank : blanks) {
    blank = result.emplace_back(type).get();
    result.back().state_->needed.push_back(state_);
  }
  const std::size_t count =
      std::min(most, read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, static_cast<void*>(blanks.data())));
  result.erase(result.begin() + static_cast<std::ptrdiff_t>(count), result.end());
  return result;
}

std::size_t Descriptor::count_parts(Attribute name) const {
  return read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr);
}

std::size_t Descriptor::read(Attribute name, cudnnBackendAttributeType_t type, std::size_t most, void* values) const {
  std::int64_t count = 0;
  check(cudnnBackendGetAttribute(get(), name, type, static_cast<std::int64_t>(most), &count, values),
        fmt::format("read attribute {}", static_cast<int>(name)));
  return count;
}

}  // namespace lockstep::cudnn
