#pragma once

// Hopper's products by four warps. They run in the background, take the weights from registers and
// the inputs from shared memory, and need the target sm_90a.

#include "kernels/cuda/compact/instructions.cuh"

namespace sparseline::cuda::compact {

/// A lane's share of the sums of 16 outputs in 64 rows: an Accumulator for each 8 rows.
using ChunkSums = std::array<float, 32>;

/// A tile's inputs lie in matrices of 8 rows by 8 inputs, first along the inputs.
struct SharedInputs {
  static constexpr int kMatrixBytes = 128;
  static constexpr int kGroupBytes = kTileInputs / 8 * kMatrixBytes;

  Word address;

  [[nodiscard]] __device__ SharedInputs from(int input) const {
    return {address + input / 8 * kMatrixBytes};
  }

  [[nodiscard]] __device__ std::uint64_t descriptor(int row, int input) const {
    const Word start = address / 16 + (row / 8 * kGroupBytes + input / 8 * kMatrixBytes) / 16;
    return std::uint64_t{kGroupBytes / 16} << 32U | (start + (Word{kMatrixBytes / 16} << 16U));
  }
};

/// Waits for this warp's products, after which their registers are free.
__device__ inline void wait_for_products() {
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
}
__device__ inline void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void commit_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

#define SPARSELINE_EIGHT(i)                                                     \
  "+f"(sums[i]), "+f"(sums[(i) + 1]), "+f"(sums[(i) + 2]), "+f"(sums[(i) + 3]), \
      "+f"(sums[(i) + 4]), "+f"(sums[(i) + 5]), "+f"(sums[(i) + 6]), "+f"(sums[(i) + 7])
#define SPARSELINE_WGMMA(name, type, sparsity)                                                 \
  asm volatile(                                                                                \
      "{ .reg .pred adds; setp.eq.u32 adds, 0, 0; " name ".f32." type "." type                 \
      " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18," \
      " %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31},"                     \
      " {%32, %33, %34, %35}, %36, " sparsity "adds, 1, 1, 0; }"                               \
      : SPARSELINE_EIGHT(0), SPARSELINE_EIGHT(8), SPARSELINE_EIGHT(16), SPARSELINE_EIGHT(24)   \
      : "r"(weights.x), "r"(weights.y), "r"(weights.z), "r"(weights.w), "l"(inputs),           \
        "r"(metadata), "n"(kSelector))

/// Each warp's 16 outputs by 16 inputs by 64 rows. With a selector, by 32 inputs, as sparse_mma.
template <bool kBf16, int kSelector = -1>
__device__ void wgmma(ChunkSums& sums, uint4 weights, std::uint64_t inputs, Word metadata = 0) {
  if constexpr (kSelector < 0 && kBf16) {
    SPARSELINE_WGMMA("wgmma.mma_async.sync.aligned.m64n64k16", "bf16", "");
  } else if constexpr (kSelector < 0) {
    SPARSELINE_WGMMA("wgmma.mma_async.sync.aligned.m64n64k16", "f16", "");
  } else if constexpr (kBf16) {
    SPARSELINE_WGMMA("wgmma.mma_async.sp.sync.aligned.m64n64k32", "bf16", "%37, %38, ");
  } else {
    SPARSELINE_WGMMA("wgmma.mma_async.sp.sync.aligned.m64n64k32", "f16", "%37, %38, ");
  }
}

#undef SPARSELINE_WGMMA
#undef SPARSELINE_EIGHT

/// The sums of a strip's upper and lower 16 outputs, or of one such half.
template <std::size_t kHalves, std::size_t kChunks>
using WideSums = std::array<std::array<ChunkSums, kChunks>, kHalves>;

/// Keeps the compiler from moving its own use of the sums in among running products.
template <std::size_t kHalves, std::size_t kChunks>
__device__ void fence(WideSums<kHalves, kChunks>& sums) {
#pragma unroll
  for (std::size_t i = 0; i < kHalves * kChunks * 32; ++i) {
    asm volatile("" : "+f"(sums[i / 32 % kHalves][i / 32 / kHalves][i % 32])::"memory");
  }
}

}  // namespace sparseline::cuda::compact
