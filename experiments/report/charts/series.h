#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "experiments/report/charts/svg.h"

namespace lockstep::svg {

/// How one series is drawn. Series differ in texture, marker and dashes as well as in colour, for print in grey.
class Series {
 public:
  Series(Canvas& canvas, std::size_t index);

  [[nodiscard]] std::string_view colour() const;
  void bar(const Box& box, std::string_view tooltip = {}) const;
  /// For a prediction, as an open marker is.
  void hollow_bar(const Box& box, std::string_view tooltip = {}) const;
  void line(const std::vector<Point>& points) const;
  void marker(Point at, bool open = false) const;

 private:
  Canvas* canvas_;
  std::size_t index_;
  std::string fill_;
};

struct LegendEntry {
  std::string label;
  double key_width = 0;
  std::function<void(const Box&)> draw_key;
};

LegendEntry key_to_predictions(Canvas& canvas);

/// Entries side by side below `corner`, on as many lines as they need. Returns where they end.
double draw_legend(Canvas& canvas, Point corner, double width, const std::vector<LegendEntry>& entries);

}  // namespace lockstep::svg
