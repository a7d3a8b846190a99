#pragma once

#include <array>
#include <string_view>

#include "experiments/report/page/html.h"

namespace lockstep::page {

/// The parts of a step, in their order.
struct Phase {
  std::string_view style;
  std::string_view name;
};
inline constexpr std::array<Phase, 4> kPhases{
    {{"input", "input"}, {"compute", "compute"}, {"waiting", "waiting"}, {"exchange", "exposed exchange"}}};

inline Html key_to_phases() {
  Html keys;
  for (const Phase& phase : kPhases) keys += html("<li><i class=\"{}\"></i>{}</li>", phase.style, phase.name);
  return html("<ul class=\"key\">{}</ul>\n", keys);
}

}  // namespace lockstep::page
