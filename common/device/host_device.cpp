#include "common/device/host_device.h"

#include "common/device/host_stream.h"

namespace lockstep {
namespace {

class InlineStream final : public HostStream {
 public:
  void enqueue(std::function<void()> task) override { task(); }
  void synchronize(Deadline /*deadline*/) override {}
};

class HostDevice final : public Device {
 public:
  [[nodiscard]] std::string name() const override { return "cpu"; }
  [[nodiscard]] bool shares_host_memory() const override { return true; }
  std::unique_ptr<Stream> make_stream() override { return std::make_unique<InlineStream>(); }
  std::unique_ptr<Event> make_event() override { return std::make_unique<HostEvent>(); }
  Bytes allocate_bytes(std::size_t bytes, MemoryKind /*kind*/) override { return allocate_host(bytes); }
};

}  // namespace

std::unique_ptr<Device> make_host_device() { return std::make_unique<HostDevice>(); }

}  // namespace lockstep
