#include "cluster/lockstep.hpp"

#include <algorithm>

#include "core/fail.hpp"

namespace sparseline::cluster {
namespace {

bool on_any_rank(Ranks& ranks, bool own) {
  return std::ranges::max(ranks.all_gather(own ? 1 : 0)) != 0;
}

}  // namespace

lab::Timed time_together(Ranks& ranks, const std::function<void()>& action) {
  measure::Timing timing;
  // The clocks differ, so the first rank alone decides whether there is another round.
  if (ranks.leads()) {
    const auto round = [&] {
      on_any_rank(ranks, true);
      return measure::seconds(action);
    };
    timing = measure::repeat(round, {.watch_cores = true});
    on_any_rank(ranks, false);
  } else {
    if (on_any_rank(ranks, false)) action();  // The warm-up.
    const measure::CoreWatch cores;
    while (on_any_rank(ranks, false)) action();
    timing.lost_cores = cores.lost_cores();
  }
  return lab::judged(timing, on_any_rank(ranks, timing.lost_cores));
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
