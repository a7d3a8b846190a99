#pragma once

#include <algorithm>
#include <vector>

#include "worker/engine/onednn/layer.h"

namespace lockstep::onednn {

/// Two sums down each column of an activation, in a fixed order: in single precision over a block of rows, and in
/// double precision across blocks.
class ColumnSums {
 public:
  using Totals = std::pair<double, double>;

  /// One thread's.
  struct Part {
    explicit Part(std::size_t channels)
        : block(allocate_host(2 * channels * sizeof(float)).as<float>()),
          first(block.data()),
          second(first + channels),
          totals(channels) {}

    /// Adds the block's sums to the totals as they are.
    void carry() {
      for (std::size_t c = 0; c < totals.size(); ++c) {
        totals[c].first += first[c];
        totals[c].second += second[c];
      }
    }

    Buffer<float> block;
    float* first;
    float* second;
    std::vector<Totals> totals;
  };

  explicit ColumnSums(const Site& site) : rows_(site.rows()) {
    parts_.reserve(site.threads);
    for (int thread = 0; thread < site.threads; ++thread) parts_.emplace_back(site.node.shape.channels);
  }

  /// `add_block(rows, part)` sums into the part's cleared block, and then adds that to its totals.
  template <class AddBlock>
  void sum(const AddBlock& add_block) {
    in_parts(static_cast<int>(parts_.size()), rows_, [&](int index, Range rows) {
      Part& part = parts_[index];
      std::ranges::fill(part.totals, Totals());
      for (std::size_t row = rows.offset; row < rows.end(); row += kBlockRows) {
        std::ranges::fill(part.block, 0.0F);
        add_block(Range{row, std::min(kBlockRows, rows.end() - row)}, part);
      }
    });
  }

  [[nodiscard]] Totals total(std::size_t channel) const {
    Totals total;
    for (const Part& part : parts_) {
      total.first += part.totals[channel].first;
      total.second += part.totals[channel].second;
    }
    return total;
  }

 private:
  static constexpr std::size_t kBlockRows = 256;

  std::size_t rows_;
  std::vector<Part> parts_;
};

}  // namespace lockstep::onednn
