#pragma once

#include <cstdint>
#include <functional>

namespace sparseline {

/// Calls body(i) for each i below `count`, handing indices to threads as they become free.
/// If calls throw, the error of the lowest index is rethrown, as a serial loop would have it.
void parallel_for(std::int64_t count, const std::function<void(std::int64_t)>& body);

/// Calls body(begin, end) for pieces of about `grain` indices.
void parallel_ranges(std::int64_t count, std::int64_t grain,
                     const std::function<void(std::int64_t, std::int64_t)>& body);

/// The number of threads that parallel_for would use here.
int thread_count();

/// Sets that number for the calling thread while it lives. 0 changes nothing.
class ThreadLimit {
 public:
  explicit ThreadLimit(int threads);
  ThreadLimit(const ThreadLimit&) = delete;
  ThreadLimit& operator=(const ThreadLimit&) = delete;
  ~ThreadLimit();

 private:
  int previous_;
};

}  // namespace sparseline
