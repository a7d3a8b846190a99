#include "experiments/job/admission.h"

#include <fmt/core.h>
#include <google/protobuf/util/message_differencer.h>

#include "common/base/text.h"
#include "experiments/job/control.h"

namespace lockstep {

std::optional<std::string> first_difference(const google::protobuf::Message& before,
                                            const google::protobuf::Message& after) {
  std::string differences;
  {
    google::protobuf::util::MessageDifferencer differencer;
    differencer.set_message_field_comparison(google::protobuf::util::MessageDifferencer::EQUIVALENT);
    differencer.ReportDifferencesToString(&differences);  // complete only once the differencer has gone
    if (differencer.Compare(before, after)) return std::nullopt;
  }
  return printable(split(differences, '\n').front());
}

std::optional<std::string> objection_to(const proto::Join& join, int world_size, const proto::Experiment& settings) {
  if (join.protocol() != kProtocolVersion) {
    return fmt::format("rank {} speaks protocol {}, but the director speaks {}: run the same lockstep everywhere",
                       join.rank(), join.protocol(), kProtocolVersion);
  }
  if (std::cmp_not_equal(join.world_size(), world_size) || std::cmp_greater_equal(join.rank(), world_size)) {
    return fmt::format("rank {} believes in a world of {}, but the job has {}", join.rank(), join.world_size(),
                       counted(world_size, "rank"));
  }
  if (!join.has_settings()) return std::nullopt;
  const auto difference = first_difference(settings, join.settings());
  if (!difference) return std::nullopt;
  return fmt::format("rank {} has other settings than the director: {}", join.rank(), *difference);
}

}  // namespace lockstep
