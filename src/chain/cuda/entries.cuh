#pragma once

#include <array>
#include <span>

#include "chain/cuda/sparse_rows.hpp"
#include "kernels/cuda/launch.cuh"

namespace sparseline::cuda {

/// Some entries of one row of the input, all loaded at once: `first`, then every `step`-th.
template <int kCount>
class Entries {
 public:
  __device__ Entries(const SparseRows& input, std::int64_t begin, int count, int first, int step) {
#pragma unroll
    for (int k = 0; k < kCount; ++k) {
      const int entry = first + k * step;
      slots_[k] = entry < count ? __ldg(input.indices + begin + entry) : -1;
      values_[k] = entry < count ? __ldg(input.values + begin + entry) : 0;
    }
#pragma unroll
    for (int& slot : slots_) slot = slot >= 0 ? __ldg(input.slot_of + slot) : -1;
  }

  template <class Visit>
  __device__ void for_each(Visit visit) const {
#pragma unroll
    for (int k = 0; k < kCount; ++k) {
      if (slots_[k] >= 0) visit(slots_[k], values_[k]);
    }
  }

 private:
  std::array<int, kCount> slots_;
  std::array<float, kCount> values_;
};

/// A whole block clears some shared memory, and then calls visit(row, slot, value) for the entries
/// of its rows, which it counts from 0.
template <class Visit>
__device__ void for_each_entry(const SparseRows& input, int first_row, int rows,
                               std::span<uint4> cleared, Visit visit) {
  constexpr int kAtOnce = 12;
  constexpr int kLanes = 16;  // To a row.
  const auto thread = static_cast<int>(threadIdx.x);
  for (unsigned i = thread; i < cleared.size(); i += blockDim.x) cleared[i] = {};
  __syncthreads();
  for (int row = thread / kLanes; row < rows; row += warp_count() * kWarp / kLanes) {
    const std::int64_t begin = input.offsets[first_row + row];
    const auto count = static_cast<int>(input.offsets[first_row + row + 1] - begin);
    for (int first = thread % kLanes; first < count; first += kLanes * kAtOnce) {
      const Entries<kAtOnce> entries(input, begin, count, first, kLanes);
      entries.for_each([&](int slot, float value) { visit(row, slot, value); });
    }
  }
}

}  // namespace sparseline::cuda
