#pragma once

#include "experiments/report/page/html.h"
#include "experiments/report/page/subject.h"

/// The parts of the page below its chart, in their order. Each is empty where the results have nothing for it.
namespace lockstep::page {

Html explain_steps(const Subject& subject);
Html explain_links(const Subject& subject);
Html draw_topologies(const Subject& subject);
Html draw_timelines(const Subject& subject);
Html name_stragglers(const Subject& subject);
Html list_troubles(const Subject& subject);
Html tabulate_figures(const Subject& subject);
Html describe_setup(const Subject& subject);

}  // namespace lockstep::page
