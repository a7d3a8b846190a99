#include "common/staging/staging.h"

#include <algorithm>

#include "common/device/host_math.h"

namespace lockstep {
namespace {

void keep_until_here(Stream& stream, const Buffer<float>& host) {
  stream.notify([host] {});
}

}  // namespace

Staging::Staging(Device& device, std::size_t segment_elements, std::size_t slots, Timeline* timeline)
    : shared_(device.shares_host_memory()),
      timeline_(timeline),
      pool_(device, std::max<std::size_t>(segment_elements, 1) * sizeof(float)) {
  if (shared_) return;
  pool_.reserve(slots);
  addend_ = device.allocate<float>(segment_elements);
}

Buffer<float> Staging::landing_for(std::span<float> values) {
  return shared_ ? Buffer<float>(values) : pool_.lease<float>(values.size());
}

Buffer<float> Staging::to_host(Stream& stream, std::span<float> values) {
  Buffer<float> host = landing_for(values);
  if (shared_) return host;
  timed(timeline_, {"copies", "to host", values.size_bytes()}, &stream,
        [&] { stream.copy(host.data(), values.data(), values.size_bytes()); });
  return host;
}

void Staging::to_device(Stream& stream, std::span<float> values, const Buffer<float>& host) {
  if (host.data() == values.data()) return;
  if (shared_) {
    timed(timeline_, {"copies", "into place", values.size_bytes()}, &stream,
          [&] { stream.enqueue([values, host] { host_math::copy_past_cache(values, host.span()); }); });
    return;
  }
  Buffer<float> source = host;
  if (!pool_.contains(host.data())) {  // a copy from pageable memory would block
    source = pool_.lease<float>(host.size());
    timed(timeline_, {"copies", "to pinned memory", values.size_bytes()}, nullptr,
          [&] { std::ranges::copy(host, source.begin()); });
  }
  timed(timeline_, {"copies", "to device", values.size_bytes()}, &stream,
        [&] { stream.copy(values.data(), source.data(), values.size_bytes()); });
  keep_until_here(stream, source);
}

void Staging::add_to_device(Stream& stream, std::span<float> sum, const Buffer<float>& host) {
  const Timeline::Work work{"sums", "sum", sum.size_bytes()};
  if (shared_) {
    timed(timeline_, work, &stream, [&] { stream.add(sum, host.span()); });
    keep_until_here(stream, host);
    return;
  }
  const std::span<float> addend = addend_.span().first(sum.size());
  to_device(stream, addend, host);
  timed(timeline_, work, &stream, [&] { stream.add(sum, addend); });
}

}  // namespace lockstep
