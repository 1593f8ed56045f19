#include "measure/timer.hpp"

#include <algorithm>

#include "measure/quantile.hpp"

namespace sparseline::measure {

Timing summarize(std::vector<double> samples) {
  std::ranges::sort(samples);
  const double median = quantile(samples, 0.5);
  return {median, median > 0 ? (quantile(samples, 0.75) - quantile(samples, 0.25)) / median : 0,
          static_cast<int>(samples.size()), samples.front()};
}

Timing repeat(const std::function<double()>& sample, const Budget& budget) {
  constexpr std::size_t kMostRepeats = 1000;
  sample();
  std::vector<double> samples;
  const Stopwatch watch;
  for (double spent = 0; samples.size() < kMostRepeats;) {
    // A sample may be the mean of many calls, and then the wall clock knows better.
    spent = std::max(spent + samples.emplace_back(sample()), watch.seconds());
    if (std::ssize(samples) < budget.least_repeats || spent < budget.least_seconds) continue;
    if (spent >= budget.most_seconds || summarize(samples).spread <= budget.settled_spread) break;
  }
  return summarize(samples);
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
