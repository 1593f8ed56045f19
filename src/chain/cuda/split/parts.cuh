#pragma once

// The parts of activations, and their products. Both parts are truncated, as TF32's are. The two
// places of an exception hold 31 bits of the number, and the sign of the lower one is set.

#include "chain/cuda/split/split.hpp"
#include "kernels/cuda/tile.cuh"

namespace sparseline::cuda {

/// Two neighbours.
struct Parts {
  Word upper;
  Word lower;
};

inline constexpr Word kExceptions = 0x80008000U;

/// For numbers that are scaled and within the range. Those below zero become zero.
__device__ inline Parts split_scaled(float first, float second) {
  const auto halves = [](float low, float high) {
    Word word;
    asm("cvt.rz.relu.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
    return word;
  };
  const auto rest = [](float number) {
    return __uint_as_float(tf32_rest(__float_as_uint(number)));
  };
  return {halves(first, second), halves(rest(first), rest(second))};
}

/// For any numbers.
template <bool kGuarded>
__device__ Parts split_or_except(float first, float second) {
  const auto [upper, lower] = split_scaled(first * kActivationScale, second * kActivationScale);
  const auto word_of = [&](float number, Word usual) {
    const bool fits =
        number == 0 || (number >= (kGuarded ? kLeastActivation : 0) && number < kActivationLimit);
    return fits ? usual : 1U << 31U | __float_as_uint(number) >> 1U;
  };
  const Word low = word_of(first, __byte_perm(upper, lower, kLowHalves));
  const Word high = word_of(second, __byte_perm(upper, lower, kHighHalves));
  return {__byte_perm(low, high, kLowHalves), __byte_perm(low, high, kHighHalves)};
}

/// Four matrices of 8 lines by 8 rows: the upper parts of both halves of a tile or a panel, and
/// then the lower ones.
struct Matrices {
  uint2 upper;
  uint2 lower;

  Matrices() = default;
  __device__ Matrices(Parts first, Parts second)
      : upper{first.upper, second.upper}, lower{first.lower, second.lower} {}

  /// Lane l gives the address of line l % 16, in the plane l / 16. It gets the B operands of
  /// mma.m16n8k16.
  __device__ void load(Word address) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(upper.x), "=r"(upper.y), "=r"(lower.x), "=r"(lower.y)
                 : "r"(address));
  }

  /// Lane 4g + t has rows 2t and 2t + 1 of line g or, if transposed, row g of lines 2t and 2t + 1.
  template <bool kTransposed = false>
  __device__ void store([[maybe_unused]] Word address) const {
#if __CUDA_ARCH__ >= 900
    if constexpr (kTransposed) {
      asm volatile(
          "stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(address),
          "r"(upper.x), "r"(upper.y), "r"(lower.x), "r"(lower.y)
          : "memory");
    } else {
      asm volatile(
          "stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(address),
          "r"(upper.x), "r"(upper.y), "r"(lower.x), "r"(lower.y)
          : "memory");
    }
#endif
  }
};

/// [panel][upper or lower]
using SplitWeights = std::array<std::array<uint4, 2>, 2>;

/// Rows 2t and 2t + 1 of outputs g and g + 8, with their bias. They are scaled, and not clamped.
using ScaledSums = std::array<float, 4>;

/// Small terms come first, since large sums would truncate them.
__device__ inline ScaledSums multiply_parts(const SplitWeights& weights, const Matrices& first,
                                            const Matrices& second, float2 bias) {
  ScaledSums sums{};
  ScaledSums fine{};  // The weights' lower parts have a scale of their own.
  multiply_fp16(weights[0][0], first.lower, sums);
  multiply_fp16(weights[0][1], first.upper, fine);
  multiply_fp16(weights[1][0], second.lower, sums);
  multiply_fp16(weights[1][1], second.upper, fine);
  multiply_fp16(weights[0][0], first.upper, sums);
  multiply_fp16(weights[1][0], second.upper, sums);
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const float rest =
        fmaf(fine[i], 1 / (kWeightScale * kLowerWeightScale), i < 2 ? bias.x : bias.y);
    sums[i] = fmaf(sums[i], 1 / kWeightScale, rest);
  }
  return sums;
}

/// One panel's weights, as the A operands of mma.m16n8k8.
__device__ inline Weights<Fp32> joined(const std::array<uint4, 2>& parts) {
  const auto join = [](Word upper, Word lower, int half) {
    return __float_as_uint(
        fmaf(Fp16::unpack(lower)[half], 1 / kLowerWeightScale, Fp16::unpack(upper)[half]) *
        (1 / kWeightScale));
  };
  const auto& [upper, lower] = parts;
  return {{{join(upper.x, lower.x, 0), join(upper.y, lower.y, 0), join(upper.x, lower.x, 1),
            join(upper.y, lower.y, 1)},
           {join(upper.z, lower.z, 0), join(upper.w, lower.w, 0), join(upper.z, lower.z, 1),
            join(upper.w, lower.w, 1)}}};
}

/// Leaves zeros in their places, and returns their numbers with zeros for the others.
__device__ inline std::array<Words<1>, 2> take_exceptions(Word& upper, Word& lower) {
  std::array<Words<1>, 2> numbers{};
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const Word word = __byte_perm(upper, lower, half == 0 ? kLowHalves : kHighHalves);
    if (word >> 31U == 0) continue;
    numbers[half][0] = word << 1U;
    upper &= 0xFFFF0000U >> (16 * half);
    lower &= 0xFFFF0000U >> (16 * half);
  }
  return numbers;
}

/// multiply_parts for any inputs. A row with no exceptions gets the same bits, since their product
/// is then zero.
__device__ inline ScaledSums multiply_with_exceptions(const SplitWeights& weights,
                                                      std::array<Matrices, 2> panels, float2 bias) {
  Sums<Fp32, 1> small{};
  Sums<Fp32, 1> large{};
#pragma unroll
  for (int panel = 0; panel < 2; ++panel) {
    auto& [upper, lower] = panels[panel];
    const auto first = take_exceptions(upper.x, lower.x);
    const auto second = take_exceptions(upper.y, lower.y);
    HeldPanel<Fp32, 1> exceptions;
    exceptions.hold({first[0], first[1], second[0], second[1]});
    const Weights<Fp32> whole = joined(weights[panel]);
    exceptions.add_small(whole, small);
    exceptions.add_large(whole, large);
  }
  large.add(small);
  ScaledSums sums = multiply_parts(weights, panels[0], panels[1], bias);
#pragma unroll
  for (int i = 0; i < 4; ++i) sums[i] = fmaf(large[0][0][i], kActivationScale, sums[i]);
  return sums;
}

/// The least of some scaled numbers that are above zero.
class Least {
 public:
  __device__ void note(float first, float second) {
    for (const float number : {first, second})
      bits_ = __viaddmin_u32(__float_as_uint(number), ~0U, bits_);
  }

  [[nodiscard]] __device__ bool is_too_small() const {
    return bits_ < __float_as_uint(kLeastActivation * kActivationScale) - 1;
  }

 private:
  Word bits_ = ~0U;  ///< Less one, so that zero counts as large, as negative numbers do.
};

}  // namespace sparseline::cuda
