#include "measure/core_watch.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <thread>

namespace sparseline::measure {
namespace {

constexpr double kLongWait = 0.2;  // As a share of the time.

}  // namespace

std::map<std::string, double> CoreWatch::waits() {
  std::map<std::string, double> seconds;
  std::error_code absent;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task", absent)) {
    double running = 0;
    double waiting = 0;
    std::ifstream(thread.path() / "schedstat") >> running >> waiting;
    seconds[thread.path()] = 1e-9 * waiting;
  }
  return seconds;
}

bool CoreWatch::lost_cores() const {
  return std::ranges::any_of(waits(), [&](const auto& thread) {
    const auto earlier = before_.find(thread.first);
    return thread.second - (earlier == before_.end() ? 0 : earlier->second) >
           kLongWait * watch_.seconds();
  });
}

bool CoreWatch::lost_cores_to_others(int threads) const {
  const double used = static_cast<double>(std::clock() - used_before_) / CLOCKS_PER_SEC;
  return used < 0.9 * threads * watch_.seconds() && lost_cores();
}

void let_threads_settle() { std::this_thread::sleep_for(std::chrono::milliseconds(120)); }

}  // namespace sparseline::measure
