#pragma once

#include <span>
#include <vector>

#include "experiments/predict/loads.h"

namespace lockstep::predict {

/// Bytes a second, with 0 for no limit; and seconds.
struct Hardware {
  double link_rate = 0;
  double host_link_rate = 0;
  double sum_rate = 0;
  double copy_rate = 0;
  double latency_s = 0;
  double host_latency_s = 0;
};

/// A step's exchange on a cluster. Buckets are cut into pieces as the backend cuts them, and each piece goes through
/// the rounds of the schedule. The transfers of one round share each resource fairly, and so end there together;
/// the rounds of different pieces queue for it, first come, first served.
class Simulator {
 public:
  struct Bottleneck {
    const Resource* resource = nullptr;  ///< none if nothing limits the exchange
    double busy_s = 0;
  };

  /// `loads` must outlive it. The buckets are in elements. Throws an InputError if it would take too long.
  Simulator(const Loads& loads, const Hardware& hardware, std::span<const Bucket> buckets, Wire wire);

  /// When each bucket lands, given when every worker has released it.
  [[nodiscard]] std::vector<double> run(std::span<const double> released) const;

  [[nodiscard]] Bottleneck bottleneck() const;
  /// What the exchange would take if it had only its messages' latency to wait for.
  [[nodiscard]] double latency_s() const;

 private:
  struct Cost {
    int resource;
    double seconds_a_byte;
  };
  /// A round that sends something.
  struct Stage {
    std::vector<Cost> costs;
    double latency_s;
  };
  /// A bucket's equal pieces, on their way through some of the stages.
  struct Batch {
    std::size_t bucket;
    std::size_t pieces;
    double piece_bytes;  ///< on the wire
    std::size_t first_stage;
    std::size_t end_stage;
  };

  void run_together(std::span<const Batch> batches, double start, std::span<const double> released,
                    std::vector<double>& landed) const;

  const Loads& loads_;
  std::vector<Stage> stages_;
  std::vector<Batch> batches_;
  double bytes_ = 0;
};

}  // namespace lockstep::predict
