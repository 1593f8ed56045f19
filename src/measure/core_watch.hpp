#pragma once

#include <ctime>
#include <map>
#include <string>

#include "measure/timer.hpp"

namespace sparseline::measure {

/// Notices that this process's threads were ready to run, but had no core. Their times can then be
/// far too long and yet steady, because the scheduler's turns are.
class CoreWatch {
 public:
  /// Whether some thread has waited for much of the time since this was made.
  [[nodiscard]] bool lost_cores() const;

  /// The same, unless the process had all the cores that so many threads can use. The idle threads
  /// of OpenMP and of a BLAS spin, so two libraries that take turns wait for each other.
  [[nodiscard]] bool lost_cores_to_others(int threads) const;

 private:
  /// The seconds so far, by thread.
  static std::map<std::string, double> waits();

  std::map<std::string, double> before_ = waits();
  std::clock_t used_before_ = std::clock();
  Stopwatch watch_;
};

/// Waits until the threads of whichever library ran last have stopped spinning.
void let_threads_settle();

}  // namespace sparseline::measure
