// Changes of layout: from the caller's sparse rows, between kinds of lines, and back to the caller.

#include <algorithm>

#include "backends/cuda/kernels/precision.cuh"
#include "core/numbers.hpp"

namespace sparseline::cuda {
namespace {

/// A block clears a row and then scatters into it, while that row is still in L2.
template <class Math>
__global__ void expand_rows(const SparseRows input, int rows, const Lines out) {
  constexpr int kAtOnce = 8;
  constexpr int kVector = sizeof(uint4) / sizeof(typename Math::Element);
  const auto thread = static_cast<int>(threadIdx.x);
  const auto threads = static_cast<int>(blockDim.x);
  for (std::int64_t row = blockIdx.x; row < rows; row += gridDim.x) {
    auto* const values = address<Math>(out, row, 0);
    const std::int64_t begin = input.offsets[row];
    const std::int64_t end = input.offsets[row + 1];
    if (out.width % kVector == 0) {
      for (int i = thread; i < out.width / kVector; i += threads) reinterpret_cast<uint4*>(values)[i] = {};
    } else {
      for (int i = thread; i < out.width; i += threads) values[i] = 0.0F;
    }
    __syncthreads();
    for (std::int64_t first = begin + thread; first < end; first += std::int64_t{kAtOnce} * threads) {
#pragma unroll
      for (std::int64_t k = 0; k < kAtOnce; ++k) {
        const std::int64_t entry = min(first + k * threads, end - 1);
        const int slot = __ldg(input.slot_of + __ldcs(input.indices + entry));
        const float value = __ldcs(input.values + entry);
        if (first + k * threads < end) values[slot] = value;
      }
    }
  }
}

constexpr int kSide = 32;
constexpr int kCopyWarps = 4;

/// Copies squares through shared memory, so that both sides are read along their own lines.
template <class From, class To>
__global__ void __launch_bounds__(kCopyWarps* gpu::kWarp) copy_rows(const Transfer transfer, const std::int32_t* slot_of) {
  __shared__ float square[kSide][kSide + 1];
  const unsigned across = ceil_div(transfer.out.width, kSide);
  const int first_row = static_cast<int>(blockIdx.x / across) * kSide;
  const int first_slot = static_cast<int>(blockIdx.x % across) * kSide;
  const int count = count_of(transfer.live);
  const auto for_each = [&](const Lines& lines, auto visit) {
#pragma unroll
    for (int k = 0; k < kSide / kCopyWarps; ++k) {
      const int far = k * kCopyWarps + warp_id();
      const int row = lines.shift == 0 ? far : lane_id();
      const int slot = lines.shift == 0 ? lane_id() : far;
      if (first_row + row < count && first_slot + slot < transfer.out.width) {
        visit(square[row][slot], first_row + row, first_slot + slot);
      }
    }
  };
  for_each(transfer.in, [&](float& cell, int row, int slot) {
    cell = *address<From>(transfer.in, place_of(transfer.live, row), slot_of != nullptr ? slot_of[slot] : slot);
  });
  __syncthreads();
  for_each(transfer.out, [&](const float& cell, int row, int slot) { *address<To>(transfer.out, row, slot) = cell; });
}

Grid copy_grid(const Transfer& transfer) {
  return {std::int64_t{ceil_div(transfer.live.bound, kSide)} * ceil_div(transfer.out.width, kSide), kCopyWarps * gpu::kWarp};
}

}  // namespace

void expand(const Context& context, const SparseRows& input, std::int32_t rows, const Lines& out) {
  const gpu::Limits& limits = context.target.limits;
  const auto rows_in_l2 = static_cast<int>(limits.l2_bytes / 4 / out.width / context.target.element_bytes());
  const Grid grid{std::min(rows, std::max(1, rows_in_l2 / limits.multiprocessors) * limits.multiprocessors),
                  std::clamp(round_up(out.width / 32, gpu::kWarp), 128, 1024)};
  with_precision(context, [&]<class Math>(Math) { launch(context, grid, expand_rows<Math>, input, rows, out); });
}

void relayout(const Context& context, const Transfer& transfer) {
  with_precision(context, [&]<class Math>(Math) { launch(context, copy_grid(transfer), copy_rows<Math, Math>, transfer, nullptr); });
}

void export_rows(const Context& context, const Transfer& transfer, const std::int32_t* slot_of) {
  with_precision(context, [&]<class Math>(Math) { launch(context, copy_grid(transfer), copy_rows<Math, Fp32>, transfer, slot_of); });
}

}  // namespace sparseline::cuda
