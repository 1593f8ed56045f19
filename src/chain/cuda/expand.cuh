#pragma once

// From one of the caller's sparse rows to a dense one.

#include <algorithm>

#include "chain/cuda/entries.cuh"
#include "core/numbers.hpp"

namespace sparseline::cuda {

inline constexpr int kHeldEntries = 16;

/// With a block for each row.
inline Grid expansion_grid(std::int32_t rows, int row_bytes, int width) {
  constexpr int kStretchBytes = 32 * 1024;
  // Threads enough to hold a row in which one value in six is not zero.
  return {rows, std::clamp(round_up(width / 6 / kHeldEntries, kWarp), kWarp, 1024),
          std::min(row_bytes, kStretchBytes)};
}

/// The block builds its row in shared memory, a stretch at a time, with each slot at place(slot).
/// Its threads hold the first entries in registers, which is all of them unless the row is dense.
/// Whole warps call take(number, 16 bytes), with zeros for numbers past the row's end.
template <class Element>
__device__ void expand_row(const SparseRows& input, int width, int stretch_bytes, auto place,
                           auto take) {
  constexpr int kVector = sizeof(uint4) / sizeof(Element);
  extern __shared__ uint4 shared_vectors[];
  const int stretch_slots = stretch_bytes / static_cast<int>(sizeof(Element));
  const auto thread = static_cast<int>(threadIdx.x);
  const auto threads = static_cast<int>(blockDim.x);
  const std::int64_t begin = input.offsets[blockIdx.x];
  const auto count = static_cast<int>(input.offsets[blockIdx.x + 1] - begin);
  const Entries<kHeldEntries> held(input, begin, count, thread, threads);
  for (int i = thread; i < stretch_slots / kVector; i += threads) shared_vectors[i] = {};
  for (int stretch = 0; stretch < width; stretch += stretch_slots) {
    const auto put = [&](int slot, float value) {
      if (static_cast<unsigned>(slot - stretch) < static_cast<unsigned>(stretch_slots)) {
        reinterpret_cast<Element*>(shared_vectors)[place(slot) - stretch] = value;
      }
    };
    __syncthreads();
    held.for_each(put);
    for (int first = kHeldEntries * threads + thread; first < count; first += 4 * threads) {
      Entries<4>(input, begin, count, first, threads).for_each(put);
    }
    __syncthreads();
    const int vectors = min(stretch_slots, width - stretch) / kVector;
    for (int i = thread; i - lane_id() < vectors; i += threads) {
      uint4 vector{};
      if (i < vectors) {
        vector = shared_vectors[i];
        shared_vectors[i] = {};
      }
      take(stretch / kVector + i, vector);
    }
  }
}

}  // namespace sparseline::cuda
