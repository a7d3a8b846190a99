#pragma once

#include "common/base/random.h"
#include "common/exchange/exchange.h"
#include "proto/control.pb.h"

namespace lockstep {

/// Copies the same few elements of each bucket around the first step, from which the director checks the update. They
/// are short runs spread over the bucket, with both its ends, so that a lost segment or an off-by-one shows.
class Sampler {
 public:
  enum Moment { kWeightsBefore, kGradient, kWeightsAfter, kMoments };

  Sampler(const ExchangeContext& context, const Random& random);

  /// Queues the copies on a stream that the caller synchronises.
  void take_gradient(const Bucket& bucket, Stream& stream) { take(kGradient, bucket, stream); }
  void take_weights(Moment moment);

  void write(proto::Report& report) const;

 private:
  struct Picks {
    std::vector<Range> runs;
    Range stored;  ///< within a moment's values
  };

  void take(Moment moment, const Bucket& bucket, Stream& stream);

  const ExchangeContext& context_;
  std::vector<Picks> picks_;
  std::array<Buffer<float>, kMoments> values_;
  std::unique_ptr<Stream> stream_;
};

}  // namespace lockstep
