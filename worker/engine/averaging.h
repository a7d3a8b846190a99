#pragma once

#include <algorithm>

#include "worker/model/graph.h"

namespace lockstep {

/// The geometry of both kinds of average pool. Forward and backward alike give each pixel of one activation a weighted
/// sum of a rectangle of the other, so an engine needs one kernel, and no two threads write the same element.
class Averaging {
 public:
  enum class Pass { forward, backward };

  Averaging(const Node& node, const Shape& input, Pass pass)
      : down_{input.height, node.shape.height, node.window.height, node.window.stride, node.window.pad_height},
        across_{input.width, node.shape.width, node.window.width, node.window.stride, node.window.pad_width},
        is_adaptive_(node.operation == Operation::adaptive_average_pool),
        is_forward_(pass == Pass::forward) {}

  /// Calls `add(pixel read, weight)` for each term of a pixel written. Both count through the whole batch.
  template <class Add>
  constexpr void for_each_term(std::size_t pixel, const Add& add) const {
    const std::size_t line = pixel / written(across_);
    const std::size_t sample = line / written(down_);
    const auto row = static_cast<int>(line % written(down_));
    const auto column = static_cast<int>(pixel % written(across_));
    const Interval rows = terms(down_, row);
    const Interval columns = terms(across_, column);
    for (int r = rows.begin; r < rows.end; ++r) {
      for (int c = columns.begin; c < columns.end; ++c) {
        const int area = length(down_, is_forward_ ? row : r) * length(across_, is_forward_ ? column : c);
        add((sample * read(down_) + r) * read(across_) + c, 1 / static_cast<float>(area));
      }
    }
  }

 private:
  struct Axis {
    int inputs, outputs, window, stride, pad;
  };
  struct Interval {
    int begin, end;
  };

  [[nodiscard]] constexpr int written(const Axis& axis) const { return is_forward_ ? axis.outputs : axis.inputs; }
  [[nodiscard]] constexpr int read(const Axis& axis) const { return is_forward_ ? axis.inputs : axis.outputs; }

  /// Those of `to` equal parts of a line that overlap the `i`th of `from` equal parts.
  static constexpr Interval overlapping(int i, int from, int to) {
    return {i * to / from, ((i + 1) * to + from - 1) / from};
  }

  [[nodiscard]] constexpr Interval terms(const Axis& axis, int i) const {
    if (is_adaptive_) return overlapping(i, written(axis), read(axis));
    const auto& [inputs, outputs, window, stride, pad] = axis;
    if (is_forward_) return {std::max(i * stride - pad, 0), std::min(i * stride - pad + window, inputs)};
    return {std::max(i + pad - window + stride, 0) / stride, std::min((i + pad) / stride + 1, outputs)};
  }

  [[nodiscard]] constexpr int length(const Axis& axis, int output) const {
    if (!is_adaptive_) return axis.window;
    const Interval inputs = overlapping(output, axis.outputs, axis.inputs);
    return inputs.end - inputs.begin;
  }

  Axis down_;
  Axis across_;
  bool is_adaptive_;
  bool is_forward_;
};

}  // namespace lockstep
