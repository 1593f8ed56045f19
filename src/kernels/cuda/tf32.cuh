#pragma once

// fp32 as three TF32 products. The tensor cores read the upper 11 bits of a number, and what that
// leaves goes through them too. TF32 has fp32's range, so nothing needs scaling.

#include "kernels/cuda/math.cuh"

namespace sparseline::cuda {

inline constexpr Word kTf32Bits = 0xFFFFE000U;

__device__ inline Word tf32_rest(Word number, Word bits = kTf32Bits) {
  return __float_as_uint(__uint_as_float(number) - __uint_as_float(number & bits));
}

__device__ inline uint4 tf32_rest(const uint4& four, Word bits = kTf32Bits) {
  return {tf32_rest(four.x, bits), tf32_rest(four.y, bits), tf32_rest(four.z, bits),
          tf32_rest(four.w, bits)};
}

/// c += a b, by mma.m16n8k8.
__device__ inline void multiply_tf32(const uint4& a, const uint2& b, std::array<float, 4>& c) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
}

}  // namespace sparseline::cuda
