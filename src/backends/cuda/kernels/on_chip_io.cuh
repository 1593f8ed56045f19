#pragma once

// Moves a block's rows between the device's memory and its planes in shared memory.

#include "backends/cuda/kernels/precision.cuh"

namespace sparseline::cuda {

/// The rows and slots of one block.
struct Window {
  int first_row;
  int count;  ///< Of all live rows.
  const std::int32_t* slots;
  int slot_count;
  int plane_words;
};

/// Which word of the planes a thread moves. Lanes follow the direction in which the lines lie.
struct Mover {
  int column;
  int first_slot;
  int slot_step;

  __device__ explicit Mover(const Lines& lines) : slot_step(warp_count() / 2 * 8) {
    const int near = lane_id() % 8;
    const int far = lane_id() / 8 + warp_id() % 2 * 4;
    column = lines.shift == 0 ? far : near;
    first_slot = warp_id() / 2 * 8 + (lines.shift == 0 ? near : far);
  }

  /// A thread has one word in each plane; `i` counts the rows in those words.
  template <class Math>
  [[nodiscard]] __device__ int row(int i) const {
    return (i / Math::kRowsPerWord * gpu::kPlaneColumns + column) * Math::kRowsPerWord + i % Math::kRowsPerWord;
  }
};

/// Returns whether this thread loaded anything but zeros.
template <class Math, int kPlanes>
__device__ bool load_lines(const Transfer& transfer, const Window& window, Word* planes) {
  using Bits = typename Math::Bits;
  constexpr int kRows = kPlanes * Math::kRowsPerWord;
  constexpr int kAtOnce = (36 + kRows - 1) / kRows;  // Loads in flight hide the latency of memory.
  const Mover mover(transfer.in);
  std::array<const Bits*, kRows> starts;
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    // The last block repeats the last row, and does not store the copies.
    const int row = min(window.first_row + mover.row<Math>(i), window.count - 1);
    starts[i] = address<Math, const Bits>(transfer.in, place_of(transfer.live, row), 0);
  }
  Word any = 0;
  for (int first = mover.first_slot; first < window.slot_count; first += kAtOnce * mover.slot_step) {
    std::array<Word, kAtOnce> slots;
    std::array<std::array<Word, kRows>, kAtOnce> loaded;
#pragma unroll
    for (int k = 0; k < kAtOnce; ++k) slots[k] = __ldg(window.slots + min(first + k * mover.slot_step, window.slot_count - 1));
#pragma unroll
    for (int n = 0; n < kAtOnce * kRows; ++n) {
      loaded[n / kRows][n % kRows] = starts[n % kRows][std::size_t{slots[n / kRows]} << transfer.in.shift];
    }
#pragma unroll
    for (int n = 0; n < kAtOnce * kPlanes; ++n) {
      const int slot = first + n / kPlanes * mover.slot_step;
      const auto& rows = loaded[n / kPlanes];
      Word word = rows[n % kPlanes * Math::kRowsPerWord];
      if constexpr (Math::kHalf) word |= rows[n % kPlanes * 2 + 1] << 16U;
      any |= word;
      if (slot < window.slot_count) planes[n % kPlanes * window.plane_words + slot * gpu::kPlaneColumns + mover.column] = word;
    }
  }
  return any != 0;
}

/// For a block that holds every slot.
template <class Math, int kPlanes>
__device__ void load_sparse(const SparseRows& input, const Window& window, Word* planes) {
  constexpr int kPlaneRows = gpu::kPlaneColumns * Math::kRowsPerWord;
  for (unsigned i = threadIdx.x; i < kPlanes * window.plane_words / 4U; i += blockDim.x) reinterpret_cast<uint4*>(planes)[i] = {};
  __syncthreads();
  // Half a warp takes a row.
  const int rows = min(kPlanes * kPlaneRows, window.count - window.first_row);
  for (int row = static_cast<int>(threadIdx.x / 16); row < rows; row += 2 * warp_count()) {
    auto* const column = reinterpret_cast<typename Math::Element*>(planes + row / kPlaneRows * window.plane_words) + row % kPlaneRows;
    const std::int64_t end = input.offsets[window.first_row + row + 1];
    constexpr int kAtOnce = 8;
    for (std::int64_t first = input.offsets[window.first_row + row] + threadIdx.x % 16; first < end; first += 16 * kAtOnce) {
      std::array<int, kAtOnce> slots;
      std::array<float, kAtOnce> values;
#pragma unroll
      for (int k = 0; k < kAtOnce; ++k) {
        const std::int64_t entry = min(first + 16 * k, end - 1);
        slots[k] = __ldg(input.slot_of + __ldg(input.indices + entry));
        values[k] = __ldg(input.values + entry);
      }
#pragma unroll
      for (int k = 0; k < kAtOnce; ++k) {
        if (first + 16 * k < end) column[slots[k] * kPlaneRows] = values[k];
      }
    }
  }
}

template <class Math, int kPlanes>
__device__ void store_lines(const Lines& out, const Window& window, const Word* planes) {
  using Bits = typename Math::Bits;
  constexpr int kRows = kPlanes * Math::kRowsPerWord;
  constexpr int kAtOnce = 9;
  const Mover mover(out);
  for (int first = mover.first_slot; first < window.slot_count; first += kAtOnce * mover.slot_step) {
    std::array<Word, kAtOnce> slots;
#pragma unroll
    for (int k = 0; k < kAtOnce; ++k) slots[k] = __ldg(window.slots + min(first + k * mover.slot_step, window.slot_count - 1));
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      const int row = window.first_row + mover.row<Math>(i);
      Bits* const start = address<Math, Bits>(out, row, 0);
      const Word* const column = planes + i / Math::kRowsPerWord * window.plane_words + mover.column;
#pragma unroll
      for (int k = 0; k < kAtOnce; ++k) {
        const int slot = first + k * mover.slot_step;
        if (slot >= window.slot_count || row >= window.count) continue;
        start[std::size_t{slots[k]} << out.shift] = column[slot * gpu::kPlaneColumns] >> (i % Math::kRowsPerWord * 16);
      }
    }
  }
}

}  // namespace sparseline::cuda
