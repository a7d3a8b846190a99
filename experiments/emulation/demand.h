#pragma once

#include "common/base/time.h"
#include "common/exchange/arm.h"
#include "proto/experiment.pb.h"

namespace lockstep {

/// What one step of a trial asks of the cluster, at full scale. A backend without a schedule is taken for a ring.
struct Demand {
  struct Load {
    double bytes = 0;
    double messages = 0;
  };

  int ranks = 1;
  double gradient_bytes = 0;
  double buckets = 1;
  Seconds compute{0};   ///< if it is replayed
  Seconds idle{0};      ///< a stretch of it, at the start, in which nothing can be on any link: a model skips it
  Seconds on_links{0};  ///< the least that the exchange can take

  Load all;
  Load busiest_rank;        ///< sent and received
  Load unshaped;            ///< what crosses no link that has a limit
  double slowest_rate = 0;  ///< of the links that limit any of it
  double message_cost = 1;  ///< against one over plain TCP

  [[nodiscard]] Seconds step() const { return compute + on_links; }
};

Demand demand_of(const proto::Experiment& experiment, const proto::Trial& trial, const Arm& arm);

}  // namespace lockstep
