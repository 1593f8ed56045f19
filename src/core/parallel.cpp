#include "core/parallel.hpp"

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <exception>

#include "core/numbers.hpp"

namespace sparseline {

void parallel_for(std::int64_t count, const std::function<void(std::int64_t)>& body) {
  std::atomic<std::int64_t> failed_at = count;
  std::exception_ptr failure;
#pragma omp parallel for schedule(dynamic) if (count > 1)
  for (std::int64_t i = 0; i < count; ++i) {
    if (i > failed_at) continue;
    try {
      body(i);
    } catch (...) {
#pragma omp critical(sparseline_failure)
      if (i < failed_at) {
        failed_at = i;
        failure = std::current_exception();
      }
    }
  }
  if (failure) std::rethrow_exception(failure);
}

void parallel_ranges(std::int64_t count, std::int64_t grain,
                     const std::function<void(std::int64_t, std::int64_t)>& body) {
  parallel_for(ceil_div(count, grain), [&](std::int64_t piece) {
    body(piece * grain, std::min(count, (piece + 1) * grain));
  });
}

int thread_count() { return omp_in_parallel() != 0 ? 1 : omp_get_max_threads(); }

ThreadLimit::ThreadLimit(int threads) : previous_(omp_get_max_threads()) {
  if (threads > 0) omp_set_num_threads(threads);
}

ThreadLimit::~ThreadLimit() { omp_set_num_threads(previous_); }

}  // namespace sparseline
