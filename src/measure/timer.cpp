#include "measure/timer.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include "measure/core_watch.hpp"

namespace sparseline::measure {

Timing summarize(std::vector<double> samples) {
  std::ranges::sort(samples);
  const auto quantile = [&](double share) {
    const double at = share * static_cast<double>(samples.size() - 1);
    const auto below = static_cast<std::size_t>(at);
    return std::lerp(samples[below], samples[std::min(below + 1, samples.size() - 1)],
                     at - std::floor(at));
  };
  const double median = quantile(0.5);
  const std::array quartiles{quantile(0.25), quantile(0.75)};
  return {median, median > 0 ? (quartiles[1] - quartiles[0]) / median : 0,
          static_cast<int>(samples.size()), samples.front(), quartiles};
}

Timing repeat(const std::function<double()>& sample, const Budget& budget) {
  constexpr std::size_t kMostRepeats = 1000;
  sample();
  const auto cores = budget.watch_cores ? std::make_optional<CoreWatch>() : std::nullopt;
  std::vector<double> samples;
  const Stopwatch watch;
  for (double spent = 0; samples.size() < kMostRepeats;) {
    // A sample may be the mean of many calls, and then the wall clock knows better.
    spent = std::max(spent + samples.emplace_back(sample()), watch.seconds());
    if (std::ssize(samples) < budget.least_repeats || spent < budget.least_seconds) continue;
    if (spent >= budget.most_seconds || summarize(samples).spread <= budget.settled_spread) break;
  }
  Timing timing = summarize(samples);
  timing.lost_cores = cores && cores->lost_cores();
  return timing;
}

Timing time_calls(const std::function<void()>& call, const Budget& budget) {
  constexpr double kSampleSeconds = 2e-4;
  int calls = 1;
  return repeat(
      [&] {
        const double all = seconds([&] {
          for (int i = 0; i < calls; ++i) call();
        });
        const double each = all / calls;
        calls = static_cast<int>(std::clamp(kSampleSeconds / each, 1.0, 1e4));
        return each;
      },
      budget);
}

}  // namespace sparseline::measure
