#pragma once

// One warp's tile on the tensor cores: 16 outputs by 8 x kWords columns of words. Lane 4g + t
// brings column g of four inputs, and gets columns 2t and 2t + 1 of outputs g and g + 8.

#include <array>
#include <cstddef>

#include "backends/cuda/kernels/precision.cuh"
#include "plan/gpu/layout.hpp"

namespace sparseline::cuda {

/// A lane's share of a record.
template <class Math>
struct Record {
  static constexpr int kBytes = gpu::record_bytes(Math::kHalf);

  std::array<uint4, Math::kHalf ? 1 : 2> weights;
  uint4 slots;
  float2 bias;

  __device__ void load(const std::byte* record) {
    const int lane = lane_id();
#pragma unroll
    for (std::size_t i = 0; i < weights.size(); ++i) {
      weights[i] = __ldg(reinterpret_cast<const uint4*>(record) + i * gpu::kWarp + lane);
    }
    const auto* header = reinterpret_cast<const gpu::RecordHeader*>(record + gpu::weight_bytes(Math::kHalf));
    slots = __ldg(reinterpret_cast<const uint4*>(&header->slots) + lane % 4);
    bias = __ldg(reinterpret_cast<const float2*>(&header->bias) + lane / 4);
  }

  [[nodiscard]] __device__ Word flags() const { return slots.x; }
  [[nodiscard]] __device__ int tile() const { return static_cast<int>(slots.y >> gpu::kTagShift); }
};

/// A warp's records, loaded a batch before their use.
///
/// ptxas tracks all these loads with one counter, so a wait for any is a wait for all. Hence there
/// is one wait per batch: the batch is copied, the next is requested, and then the copy is used.
template <class Math, int kBatch>
class RecordStream {
 public:
  static_assert(2 * kBatch <= gpu::kRecordsAhead);

  __device__ explicit RecordStream(const std::byte* first) : next_(first) { request(); }

  /// Calls use(record) for one record after another, until it returns false.
  template <class Use>
  __device__ void walk(Use use) {
    for (;;) {
      const auto batch = arriving_;
      request();
      if (!use(batch[0])) return;
      if constexpr (kBatch == 2) {
        if (!use(batch[1])) return;
      }
    }
  }

  [[nodiscard]] __device__ const std::byte* next() const { return next_; }

 private:
  __device__ void request() {
#pragma unroll
    for (int i = 0; i < kBatch; ++i) arriving_[i].load(next_ + i * Record<Math>::kBytes);
    next_ += kBatch * Record<Math>::kBytes;
  }

  const std::byte* next_;
  std::array<Record<Math>, kBatch> arriving_;
};

__device__ inline std::array<Word, 4> untagged(const uint4& slots) {
  return {slots.x & gpu::kSlotMask, slots.y & gpu::kSlotMask, slots.z, slots.w};
}

/// A lane's four gathered inputs.
template <int kWords>
using Gathered = std::array<Words<kWords>, 4>;

using Sums = std::array<float, 4>;

template <class Math, int kWords>
class Tile;

/// fp32 as three TF32 products. The tensor cores read the upper 11 bits of a number, and what that
/// leaves goes through them too. TF32 has fp32's range, so nothing needs scaling. The small
/// products have sums of their own, or the large ones would truncate them.
template <int kWords>
class Tile<Fp32, kWords> {
 public:
  __device__ void hold(const Gathered<kWords>& inputs) {
    upper_ = inputs;
#pragma unroll
    for (int i = 0; i < 4 * kWords; ++i) lower_[i % 4][i / 4] = rest(inputs[i % 4][i / 4]);
  }

  __device__ void multiply(const Record<Fp32>& record) {
#pragma unroll
    for (int step = 0; step < 2; ++step) {
      const uint4 upper = record.weights[step];
      const uint4 lower{rest(upper.x), rest(upper.y), rest(upper.z), rest(upper.w)};
      const int i = 2 * step;
#pragma unroll
      for (int w = 0; w < kWords; ++w) mma(small_[w], upper, lower_[i][w], lower_[i + 1][w]);
#pragma unroll
      for (int w = 0; w < kWords; ++w) mma(large_[w], upper, upper_[i][w], upper_[i + 1][w]);
#pragma unroll
      for (int w = 0; w < kWords; ++w) mma(small_[w], lower, upper_[i][w], upper_[i + 1][w]);
    }
  }

  /// Takes sum i of word w, and starts it again from zero.
  __device__ std::array<float, 1> take(int w, int i) {
    const float sum = large_[w][i] + small_[w][i];
    large_[w][i] = small_[w][i] = 0;
    return {sum};
  }

 private:
  __device__ static Word rest(Word number) {
    return __float_as_uint(__uint_as_float(number) - __uint_as_float(number & 0xFFFFE000U));
  }

  __device__ static void mma(Sums& sums, const uint4& a, Word b0, Word b1) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
  }

  Gathered<kWords> upper_{};
  Gathered<kWords> lower_{};
  std::array<Sums, kWords> large_{};
  std::array<Sums, kWords> small_{};
};

template <int kWords>
class Tile<Fp16, kWords> {
 public:
  /// A word arrives as two rows of one input. The tensor cores want two inputs of one row.
  __device__ void hold(const Gathered<kWords>& inputs) {
#pragma unroll
    for (int i = 0; i < 2 * kWords; ++i) {
      const int w = i / 2;
      const Word halves = i % 2 == 0 ? 0x5410 : 0x7632;
      held_[i] = {__byte_perm(inputs[0][w], inputs[1][w], halves), __byte_perm(inputs[2][w], inputs[3][w], halves)};
    }
  }

  __device__ void multiply(const Record<Fp16>& record) {
    const uint4 a = record.weights[0];
#pragma unroll
    for (int i = 0; i < 2 * kWords; ++i) {
      asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
          "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
          : "+f"(sums_[i][0]), "+f"(sums_[i][1]), "+f"(sums_[i][2]), "+f"(sums_[i][3])
          : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(held_[i].x), "r"(held_[i].y));
    }
  }

  __device__ std::array<float, 2> take(int w, int i) {
    const std::array<float, 2> rows{sums_[2 * w][i], sums_[2 * w + 1][i]};
    sums_[2 * w][i] = sums_[2 * w + 1][i] = 0;
    return rows;
  }

 private:
  std::array<uint2, 2 * kWords> held_{};
  std::array<Sums, 2 * kWords> sums_{};
};

/// A lane's outputs: [2 x (0 for output g, 1 for g + 8) + (0 for column 2t, 1 for 2t + 1)][word].
template <class Math, int kWords>
__device__ Gathered<kWords> finish(Tile<Math, kWords>& tile, float2 bias, const plan::Activation& activation) {
  Gathered<kWords> outputs;
#pragma unroll
  for (int n = 0; n < 4 * kWords; ++n) {
    auto rows = tile.take(n / 4, n % 4);
#pragma unroll
    for (float& value : rows) value = activate(value, n % 4 < 2 ? bias.x : bias.y, activation);
    outputs[n % 4][n / 4] = Math::pack(rows);
  }
  return outputs;
}

}  // namespace sparseline::cuda
