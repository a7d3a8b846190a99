#include "allreduce/shm/mean.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "allreduce/shm/mean.cpp"
#include <hwy/foreach_target.h>

#include "common/device/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::HWY_NAMESPACE {

void average_lanes(float* const* arrays, std::size_t count, Range range) {
  const float factor = 1.0F / static_cast<float>(count);
  for_each_vector(range.count, [=](auto d, std::size_t i) HWY_ATTR {
    const std::size_t at = range.offset + i;
    auto sum = hn::LoadU(d, arrays[0] + at);
    for (std::size_t k = 1; k < count; ++k) sum = hn::Add(sum, hn::LoadU(d, arrays[k] + at));
    const auto mean = hn::Mul(sum, hn::Set(d, factor));
    for (std::size_t k = 0; k < count; ++k) hn::StoreU(mean, d, arrays[k] + at);
  });
}

}  // namespace lockstep::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep {

HWY_EXPORT(average_lanes);

void shm::average_across(std::span<float* const> arrays, Range range) {
  HWY_DYNAMIC_DISPATCH(average_lanes)(arrays.data(), arrays.size(), range);
}

}  // namespace lockstep
#endif
