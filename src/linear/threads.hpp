#pragma once

#include "core/parallel.hpp"
#include "sparseline/linear.hpp"

namespace sparseline {

/// For the ThreadLimit of a call on a layer that was packed for so many threads.
inline int openmp_threads(const RunContext& context, int own) {
  if (context.parallel_for) return 0;
  return context.threads > 0 ? std::min(context.threads, own) : own;
}

/// The threads of one call on the CPU: the caller's, OpenMP's, or only the calling one.
class CallThreads {
 public:
  CallThreads() = default;
  explicit CallThreads(const RunContext& context) : context_(&context) {}

  void for_each(std::int64_t count, const auto& task) const {
    if (context_ == nullptr || count == 1) {
      for (std::int64_t i = 0; i < count; ++i) task(i);
    } else if (context_->parallel_for) {
      context_->parallel_for(count, std::cref(task));
    } else {
      parallel_shares(count, task);
    }
  }

 private:
  const RunContext* context_ = nullptr;
};

}  // namespace sparseline
