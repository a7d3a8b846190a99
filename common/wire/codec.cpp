#include "common/wire/codec.h"

#include <cstring>

namespace lockstep {

Bytes Codec::encode(const Buffer<float>& values, float factor) {
  if (!narrows()) return values.as<std::byte>();
  const auto payload = pool_.lease<std::uint16_t>(values.size());
  timed(timeline_, {"copies", "narrow", values.size_bytes()}, nullptr,
        [&] { narrow(wire_, payload.span(), values.span(), factor); });
  return payload.as<std::byte>();
}

Buffer<float> Codec::decode(const Bytes& payload) {
  if (!narrows()) return payload.as<float>();
  auto values = pool_.lease<float>(payload.size() / element_bytes(wire_));
  decode_into(values.span(), payload);
  return values;
}

void Codec::decode_into(std::span<float> values, const Bytes& payload) const {
  if (narrows()) {
    timed(timeline_, {"copies", "widen", values.size_bytes()}, nullptr,
          [&] { widen(wire_, values, payload.as<const std::uint16_t>().span()); });
  } else if (payload.as<float>().data() != values.data()) {
    timed(timeline_, {"copies", "into place", values.size_bytes()}, nullptr,
          [&] { std::memcpy(values.data(), payload.data(), payload.size()); });
  }
}

}  // namespace lockstep
