#pragma once

// Kernels move activations as 32-bit words, each of which is one fp32 row or two fp16 rows.

#include <cuda_fp16.h>

#include <array>
#include <cstdint>

#include "kernels/cuda/launch.cuh"
#include "pattern/epilogue.hpp"

namespace sparseline::cuda {

using Word = std::uint32_t;

template <int kCount>
struct alignas(kCount == 3 ? 4 : 4 * kCount) Words : std::array<Word, kCount> {};

/// Selectors for __byte_perm that take the same half of two words.
inline constexpr Word kLowHalves = 0x5410;
inline constexpr Word kHighHalves = 0x7632;

struct Fp32 {
  using Element = float;
  using Bits = std::uint32_t;
  static constexpr ElementType kType = ElementType::fp32;
  static constexpr int kRowsPerWord = 1;

  __device__ static Word pack(const std::array<float, 1>& rows) { return __float_as_uint(rows[0]); }
  __device__ static std::array<float, 1> unpack(Word word) { return {__uint_as_float(word)}; }
  __device__ static bool is_nonzero(Word word, int /*row*/) { return (word & 0x7FFFFFFFU) != 0; }
};

struct Fp16 {
  using Element = __half;
  using Bits = std::uint16_t;
  static constexpr ElementType kType = ElementType::fp16;
  static constexpr int kRowsPerWord = 2;

  __device__ static Word pack(const std::array<float, 2>& rows) {
    const __half2_raw pair = __floats2half2_rn(rows[0], rows[1]);
    return pair.x | Word{pair.y} << 16U;
  }
  __device__ static std::array<float, 2> unpack(Word word) {
    return {__half2float(__ushort_as_half(word & 0xFFFFU)),
            __half2float(__ushort_as_half(word >> 16U))};
  }
  __device__ static bool is_nonzero(Word word, int row) {
    return (word & 0x7FFFU << (16 * row)) != 0;
  }
};

template <class Math>
inline constexpr bool kIsFp16 = Math::kType == ElementType::fp16;

/// Calls action(math) for the target's element type.
template <class Action>
void with_math(const Target& target, Action action) {
  if (target.element == ElementType::fp16) {
    action(Fp16{});
  } else {
    action(Fp32{});
  }
}

/// The address of an activation, as a T.
template <class Math, class T = typename Math::Element>
__device__ T* address(const Activations& lines, std::int64_t row, std::int64_t slot) {
  return reinterpret_cast<T*>(static_cast<typename Math::Element*>(lines.data) +
                              lines.index(row, slot));
}

__device__ inline Word shared_address(const void* pointer) {
  return static_cast<Word>(__cvta_generic_to_shared(pointer));
}

/// NaN stays NaN.
__device__ inline float clamp(float sum, const Epilogue& epilogue) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(sum) : "f"(epilogue.low));
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(sum) : "f"(epilogue.high));
  return sum;
}

__device__ inline float activate(float sum, float bias, const Epilogue& epilogue) {
  if (sum != 0 || epilogue.bias_always) sum += bias;
  return clamp(sum, epilogue);
}

}  // namespace sparseline::cuda
