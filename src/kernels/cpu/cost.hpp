#pragma once

// What the CPU families' estimates have in common. They were fitted on an AMD EPYC with AVX2 and an
// Intel Xeon with AVX-512. A core does two vector FMAs a clock at best, which is one edge for a
// whole block of rows.

#include <algorithm>

#include "core/numbers.hpp"
#include "kernels/cpu/kernel.hpp"

namespace sparseline::cpu {

/// With fewer of its weights, a layer is not worth trying as a dense matrix.
inline constexpr double kLeastDenseShare = 0.05;

/// What one core gets from memory, and from L3.
inline constexpr double kMemoryBytesPerClock = 5.5;
inline constexpr double kL3BytesPerClock = 16;

/// The edges that take as long as the whole layer does as a dense matrix.
inline std::int64_t dense_work(const Pattern& pattern) {
  return std::int64_t{pattern.inputs} * pattern.outputs / 4;
}

/// For a single row, and every weight of the layer.
inline double dense_row_clocks(const Problem& problem) {
  constexpr double kVectorClocks = 1.2;
  return kVectorClocks * problem.pattern.cells() * 2 / problem.target.block_rows;
}

/// A single row waits for weights that come from L3 or memory, and blocks hide about half of the
/// wait for memory. The threads must not count here, because the family decides the bits.
inline Cost bound_by_memory(Cost cost, const Problem& problem) {
  if (cost.weight_bytes > problem.target.l2_bytes)
    cost.row_clocks = std::max(cost.row_clocks, cost.weight_bytes / kL3BytesPerClock);
  if (problem.cold || cost.weight_bytes > problem.target.cached_bytes()) {
    cost.row_clocks = std::max(cost.row_clocks, cost.weight_bytes / kMemoryBytesPerClock);
    cost.fetch_clocks = cost.weight_bytes / kMemoryBytesPerClock / 2;
  }
  return cost;
}

/// If all the threads share the work evenly.
inline double seconds_of(const Cost& cost, const Problem& problem) {
  const Target& target = problem.target;
  const double clocks =
      problem.rows <= kFewRows
          ? cost.row_clocks * real(problem.rows)
          : cost.fetch_clocks + cost.block_clocks * real(ceil_div(problem.rows, target.block_rows));
  return clocks / target.threads / target.clock;
}

}  // namespace sparseline::cpu
