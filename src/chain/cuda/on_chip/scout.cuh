#pragma once

// All blocks read the same weights at nearly the same time, so a few fetch them into L2 early. They
// take turns, since a launch is as slow as its slowest block.

#include <algorithm>
#include <bit>

#include "kernels/cuda/launch.cuh"

namespace sparseline::cuda {

struct Scouts {
  unsigned mask;

  static Scouts among(int row_blocks) {
    constexpr unsigned kLongestRound = 32;
    return {std::bit_floor(std::clamp<unsigned>(row_blocks, 1, kLongestRound)) - 1};
  }

  [[nodiscard]] __device__ bool has_turn(unsigned row_block, int layer) const {
    return ((row_block + layer) & mask) == 0;
  }
};

/// By a whole warp.
__device__ inline void prefetch_to_l2(const void* first, int bytes) {
  constexpr int kLine = 128;
  for (int at = lane_id() * kLine; at < bytes; at += kWarp * kLine) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(static_cast<const std::byte*>(first) + at));
  }
}

}  // namespace sparseline::cuda
