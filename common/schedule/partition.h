#pragma once

#include <vector>

#include "common/exchange/bucket.h"

namespace lockstep {

/// Cuts any range into consecutive parts in fixed proportions, each to within one element.
class Partition {
 public:
  /// The shares need not sum to one, and some may be zero.
  explicit Partition(const std::vector<double>& shares = {1});

  [[nodiscard]] int parts() const { return static_cast<int>(edges_.size()) - 1; }
  [[nodiscard]] double share(int part) const { return edges_[part + 1] - edges_[part]; }
  [[nodiscard]] Range part(Range whole, int part) const;

 private:
  std::vector<double> edges_;
};

/// `whole` in the fewest even pieces of at most `largest` elements, rounded up to a multiple of `granule`.
/// None is empty, and all but the last are multiples of `granule`.
std::vector<Range> cut_evenly(Range whole, std::size_t largest, std::size_t granule = 1);

}  // namespace lockstep
