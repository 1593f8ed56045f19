#include "cluster/lockstep.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "measure/quantile.hpp"

namespace sparseline::cluster {
namespace {

bool on_any_rank(Ranks& ranks, bool own) {
  return std::ranges::max(ranks.all_gather(own ? 1 : 0)) != 0;
}

}  // namespace

JointTiming time_together(Ranks& ranks, const std::function<void()>& action) {
  const lab::CoreWatch watch;
  measure::Timing timing;
  std::array<double, 2> quartiles{};
  // The clocks differ, so the first rank alone decides whether there is another round.
  if (ranks.leads()) {
    std::vector<double> samples;
    timing = measure::repeat([&] {
      on_any_rank(ranks, true);
      return samples.emplace_back(measure::seconds(action));
    });
    on_any_rank(ranks, false);
    const auto warm = std::span(samples).last(timing.repeats);
    std::ranges::sort(warm);
    quartiles = {measure::quantile(warm, 0.25), measure::quantile(warm, 0.75)};
  } else {
    while (on_any_rank(ranks, false)) action();
  }
  return {lab::judged(timing, on_any_rank(ranks, watch.lost_cores())), quartiles};
}

void attempt_together(Ranks& ranks, const std::function<void()>& action) {
  std::optional<std::string> cause;
  try {
    action();
  } catch (const SystemError& error) {
    cause = error.what();
  }
  if (on_any_rank(ranks, cause.has_value()))
    fail<SystemError>("{}", cause.value_or("it failed on another rank"));
}

}  // namespace sparseline::cluster
