#pragma once

// One warp's tile on the tensor cores: 16 outputs by 8 x kWords columns of words. Lane 4g + t
// brings column g of four inputs, and gets columns 2t and 2t + 1 of outputs g and g + 8.

#include <array>
#include <cstddef>

#include "kernels/cuda/records.hpp"
#include "kernels/cuda/tf32.cuh"

namespace sparseline::cuda {

/// fp32 whose tiles keep off the tensor cores.
struct StrictFp32 : Fp32 {};

template <class Action>
void with_tile_math(const Target& target, Action action) {
  if (target.strict_fp32) {
    action(StrictFp32{});
  } else {
    with_math(target, action);
  }
}

/// A lane's share of a block of weights.
template <class Math>
using Weights = std::array<uint4, weight_bytes(Math::kType) / kWarp / sizeof(uint4)>;

/// A lane's view of a stream of records. Reads count records from the current one.
template <class Math>
class RecordCursor {
 public:
  static constexpr int kBytes = record_bytes(Math::kType);

  /// The lane reads `slots[list]` of each header.
  __device__ RecordCursor(const std::byte* records, std::int64_t first, int list)
      : weights_(records + first * kBytes + lane_id() * sizeof(uint4)),
        slots_(records + first * kBytes + kHeader + list * sizeof(uint4)),
        bias_(records + first * kBytes + kHeader + offsetof(RecordHeader, bias) +
              lane_id() / 4 * sizeof(float2)) {}

  [[nodiscard]] __device__ Weights<Math> weights(std::ptrdiff_t record) const {
    Weights<Math> weights;
#pragma unroll
    for (std::size_t i = 0; i < weights.size(); ++i) {
      weights[i] = read16(weights_ + record * kBytes + i * kWarp * sizeof(uint4));
    }
    return weights;
  }
  [[nodiscard]] __device__ uint4 slots(std::ptrdiff_t record) const {
    return read16(slots_ + record * kBytes);
  }
  [[nodiscard]] __device__ float2 bias(std::ptrdiff_t record) const {
    return read8(bias_ + record * kBytes);
  }

  __device__ void advance(unsigned records) {
    weights_ += std::size_t{records} * kBytes;
    slots_ += std::size_t{records} * kBytes;
    bias_ += std::size_t{records} * kBytes;
  }

  [[nodiscard]] __device__ const std::byte* place(std::ptrdiff_t record) const {
    return weights_ - lane_id() * sizeof(uint4) + record * kBytes;
  }

 private:
  static constexpr int kHeader = weight_bytes(Math::kType);

  // Volatile, so that the compiler does not move a load down to its first use.
  __device__ static uint4 read16(const std::byte* at) {
    uint4 words;
    asm volatile("ld.global.nc.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
                 : "l"(at));
    return words;
  }
  __device__ static float2 read8(const std::byte* at) {
    float2 floats;
    asm volatile("ld.global.nc.v2.f32 {%0, %1}, [%2];" : "=f"(floats.x), "=f"(floats.y) : "l"(at));
    return floats;
  }

  const std::byte* weights_;
  const std::byte* slots_;
  const std::byte* bias_;
};

__device__ inline Word flags_of(const uint4& slots) { return slots.x; }
__device__ inline int tile_of(const uint4& slots) { return static_cast<int>(slots.y >> kTagShift); }
__device__ inline uint4 untagged(const uint4& slots) {
  return {slots.x & kSlotMask, slots.y & kSlotMask, slots.z & kSlotMask, slots.w};
}

/// A lane's four gathered inputs.
template <int kWords>
using Gathered = std::array<Words<kWords>, 4>;

/// [row of a word][word][2 x (0 for output g, 1 for g + 8) + (0 for column 2t, 1 for 2t + 1)]
template <class Math, int kWords>
struct Sums : std::array<std::array<std::array<float, 4>, kWords>, Math::kRowsPerWord> {
  __device__ void add(const Sums& other) {
#pragma unroll
    for (int n = 0; n < 4 * kWords * Math::kRowsPerWord; ++n) {
      (*this)[n / 4 / kWords][n / 4 % kWords][n % 4] +=
          other[n / 4 / kWords][n / 4 % kWords][n % 4];
    }
  }

  /// Returns the outputs as [last index of the sums][word].
  [[nodiscard]] __device__ Gathered<kWords> finish(float2 bias, const Epilogue& epilogue) const {
    Gathered<kWords> outputs;
#pragma unroll
    for (int n = 0; n < 4 * kWords; ++n) {
      std::array<float, Math::kRowsPerWord> rows;
#pragma unroll
      for (int row = 0; row < Math::kRowsPerWord; ++row) {
        rows[row] = activate((*this)[row][n / 4][n % 4], n % 4 < 2 ? bias.x : bias.y, epilogue);
      }
      outputs[n % 4][n / 4] = Math::pack(rows);
    }
    return outputs;
  }
};

/// Sixteen inputs, as the tensor cores take them. Their product with a block of weights has small
/// terms and large ones. Small terms must not be added to large sums, which would truncate them.
template <class Math, int kWords>
class HeldPanel;

template <int kWords>
class HeldPanel<Fp32, kWords> {
 public:
  __device__ void hold(const Gathered<kWords>& inputs) {
    upper_ = inputs;
#pragma unroll
    for (int i = 0; i < 4 * kWords; ++i) {
      Word& lower = lower_[i % 4][i / 4];
      lower = tf32_rest(inputs[i % 4][i / 4]);
      asm volatile("" : "+r"(lower));  // Or the compiler would split a panel again for each use.
    }
  }

  __device__ void add_small(const Weights<Fp32>& weights, Sums<Fp32, kWords>& sums) const {
#pragma unroll
    for (int step = 0; step < 2; ++step) {
      const uint4 upper = weights[step];
      multiply(upper, lower_, step, sums);
      multiply(tf32_rest(upper), upper_, step, sums);
    }
  }

  __device__ void add_large(const Weights<Fp32>& weights, Sums<Fp32, kWords>& sums) const {
    multiply(weights[0], upper_, 0, sums);
    multiply(weights[1], upper_, 1, sums);
  }

 private:
  __device__ static void multiply(const uint4& a, const Gathered<kWords>& b, std::size_t step,
                                  Sums<Fp32, kWords>& sums) {
#pragma unroll
    for (int w = 0; w < kWords; ++w) {
      multiply_tf32(a, {b[2 * step][w], b[2 * step + 1][w]}, sums[0][w]);
    }
  }

  Gathered<kWords> upper_{};
  Gathered<kWords> lower_{};
};

/// The same operands and results by FMA: each lane fetches its weights and columns from the others.
template <int kWords>
class HeldPanel<StrictFp32, kWords> {
 public:
  __device__ void hold(const Gathered<kWords>& inputs) { held_ = inputs; }

  __device__ void add_small(const Weights<Fp32>& /*weights*/,
                            Sums<StrictFp32, kWords>& /*sums*/) const {}

  __device__ void add_large(const Weights<Fp32>& weights, Sums<StrictFp32, kWords>& sums) const {
    const int g = lane_id() / 4;
    const int t = lane_id() % 4;
#pragma unroll
    for (int input = 0; input < 16; ++input) {
      const int load = input / 4;
      const auto from = [&](Word word, int group) {
        return __uint_as_float(__shfl_sync(kAllLanes, word, 4 * group + input % 4));
      };
      const uint4 four = weights[load / 2];
      const std::array own{from(load % 2 == 0 ? four.x : four.z, g),
                           from(load % 2 == 0 ? four.y : four.w, g)};
#pragma unroll
      for (int w = 0; w < kWords; ++w) {
        const std::array columns{from(held_[load][w], 2 * t), from(held_[load][w], 2 * t + 1)};
#pragma unroll
        for (int i = 0; i < 4; ++i) sums[0][w][i] = fmaf(own[i / 2], columns[i % 2], sums[0][w][i]);
      }
    }
  }

 private:
  Gathered<kWords> held_{};
};

/// c += a b, by mma.m16n8k16.
__device__ inline void multiply_fp16(const uint4& a, const uint2& b, std::array<float, 4>& c) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
}

template <int kWords>
class HeldPanel<Fp16, kWords> {
 public:
  /// A word arrives as two rows of one input. The tensor cores want two inputs of one row.
  __device__ void hold(const Gathered<kWords>& inputs) {
#pragma unroll
    for (int i = 0; i < 2 * kWords; ++i) {
      const int w = i / 2;
      const Word halves = i % 2 == 0 ? kLowHalves : kHighHalves;
      held_[i] = {__byte_perm(inputs[0][w], inputs[1][w], halves),
                  __byte_perm(inputs[2][w], inputs[3][w], halves)};
    }
  }

  __device__ void add_small(const Weights<Fp16>& /*weights*/, Sums<Fp16, kWords>& /*sums*/) const {}

  __device__ void add_large(const Weights<Fp16>& weights, Sums<Fp16, kWords>& sums) const {
#pragma unroll
    for (int i = 0; i < 2 * kWords; ++i) multiply_fp16(weights[0], held_[i], sums[i % 2][i / 2]);
  }

 private:
  std::array<uint2, std::size_t{2} * kWords> held_{};
};

}  // namespace sparseline::cuda
