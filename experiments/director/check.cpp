#include "experiments/director/check.h"

#include <cmath>

#include <fmt/core.h>

#include "common/base/text.h"

namespace lockstep {
namespace {

struct Expectation {
  double value;
  double tolerance;
};

constexpr double kUnitRoundoff32 = 0x1p-24;

/// The first step's result for one element, from a sum in double precision. Its velocity is its gradient, so
/// momentum has a part in it only under Nesterov's rule.
Expectation expect(std::span<const proto::Report> workers, int bucket, int element, const UpdateRule& rule, Wire wire) {
  const auto n = static_cast<double>(workers.size());
  double mean = 0;
  double magnitude = 0;
  for (const proto::Report& worker : workers) {
    mean += worker.samples(bucket).gradient(element) / n;
    magnitude += std::abs(worker.samples(bucket).gradient(element)) / n;
  }
  const double underflow = wire == Wire::fp16 ? 0x1p-24 : 0x1p-126;
  const double sum_error = sum_tolerance(wire, static_cast<int>(workers.size())) * magnitude + n * underflow;
  const double weight = workers[0].samples(bucket).weights_before(element);
  const std::size_t index = workers[0].samples(bucket).index(element);
  const bool spared =
      std::ranges::any_of(rule.undecayed, [&](Range range) { return range.offset <= index && index < range.end(); });
  const double decay = spared ? 0 : rule.weight_decay * weight;
  const double rate = rule.lr_at(0) * (rule.nesterov ? 1.0 + rule.momentum : 1.0);
  const double value = weight - rate * (mean + decay);
  const double step_error =
      rate * (sum_error + (rule.nesterov ? 6 : 4) * kUnitRoundoff32 * (magnitude + std::abs(decay)));
  return {value, step_error + 2 * kUnitRoundoff32 * std::abs(value)};
}

bool meets(float actual, const Expectation& expected, Wire wire) {
  const double low = expected.value - expected.tolerance;
  const double high = expected.value + expected.tolerance;
  if (low <= actual && actual <= high) return true;
  // A server narrows the new weights themselves.
  return actual == round_to(wire, actual) && round_to(wire, static_cast<float>(low)) <= actual &&
         actual <= round_to(wire, static_cast<float>(high));
}

std::optional<std::string> check_update(std::span<const proto::Report> workers, const UpdateRule& rule, Wire wire) {
  for (int bucket = 0; bucket < workers[0].samples_size(); ++bucket) {
    for (int element = 0; element < workers[0].samples(bucket).gradient_size(); ++element) {
      const Expectation expected = expect(workers, bucket, element, rule, wire);
      for (const proto::Report& worker : workers) {
        const float actual = worker.samples(bucket).weights_after(element);
        if (meets(actual, expected, wire)) continue;
        return fmt::format(
            "the first update of bucket {} is wrong on rank {}: an element is {:.9g} and should be {:.9g}", bucket,
            worker.record().rank(), actual, expected.value);
      }
    }
  }
  return std::nullopt;
}

std::optional<std::string> check_elements(std::span<const proto::Report> workers) {
  for (const proto::Report& worker : workers) {
    if (worker.record().wrong_elements() == 0) continue;
    return fmt::format("rank {} got {}", worker.record().rank(),
                       counted(worker.record().wrong_elements(), "wrong element"));
  }
  return std::nullopt;
}

std::optional<std::string> check_replicas(std::span<const proto::Report> workers) {
  for (const proto::Report& worker : workers) {
    if (worker.record().weights_hash() == workers[0].record().weights_hash()) continue;
    return fmt::format("rank {} ended with other weights than rank 0", worker.record().rank());
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> find_fault(std::span<const proto::Report> workers, const Arm& arm, const UpdateRule& rule) {
  if (!arm.backend.synchronises) return std::nullopt;
  if (auto fault = check_elements(workers)) return fault;
  if (auto fault = check_update(workers, rule, arm.settings.wire())) return fault;
  return check_replicas(workers);
}

}  // namespace lockstep
