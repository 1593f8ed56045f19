#pragma once

#include <array>
#include <chrono>
#include <functional>
#include <vector>

namespace sparseline::measure {

/// Wall-clock time since it was made.
class Stopwatch {
 public:
  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

template <class Action>
double seconds(const Action& action) {
  const Stopwatch watch;
  action();
  return watch.seconds();
}

struct Timing {
  double median = 0;
  double spread = 0;  ///< The distance between the quartiles, as a share of the median.
  int repeats = 0;
  double least = 0;
  std::array<double, 2> quartiles{};
  bool lost_cores = false;  ///< After the warm-up, if the budget asked to watch for that.
};

Timing summarize(std::vector<double> samples);

struct Budget {
  int least_repeats = 5;
  double least_seconds = 0.05;  ///< Short runs are repeated for this long, however steady.
  double most_seconds = 1;
  double settled_spread = 0.02;
  bool watch_cores = false;
};

/// Calls `sample`, which returns seconds, once to warm up and then until the spread settles or the
/// budget ends.
Timing repeat(const std::function<double()>& sample, const Budget& budget = {});

/// The seconds per call of something short on the CPU. A sample is enough calls for the clock.
Timing time_calls(const std::function<void()>& call, const Budget& budget = {});

}  // namespace sparseline::measure
