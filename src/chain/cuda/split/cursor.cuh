#pragma once

// A lane's view of its warp's stream of records.

#include "chain/cuda/on_chip/scout.cuh"
#include "chain/cuda/split/parts.cuh"

namespace sparseline::cuda {

/// A lane's share of a record.
struct LaneRecord {
  SplitWeights weights;
  uint2 lines;
  float2 bias;

  [[nodiscard]] __device__ Word input(int panel) const {
    return panel == 0 ? lines.x & 0xFFFFU : lines.x >> 16U;
  }
  [[nodiscard]] __device__ Word output() const { return lines.y & (0x10000U - kSplitLineBytes); }
  [[nodiscard]] __device__ bool has(Word flag) const { return (lines.y & flag) != 0; }
  [[nodiscard]] __device__ Word bytes() const { return lines.y >> 16U; }
};

class SplitCursor {
 public:
  __device__ explicit SplitCursor(const SplitRecord* first)
      : weights_(reinterpret_cast<const std::byte*>(&first->weights[0][0][lane_id()])),
        lines_(reinterpret_cast<const std::byte*>(&first->lines[lane_id() % kTile])),
        bias_(reinterpret_cast<const std::byte*>(&first->bias[lane_id() / 4])) {}

  [[nodiscard]] __device__ LaneRecord read(std::ptrdiff_t record = 0) const {
    const std::ptrdiff_t at = record * std::ptrdiff_t{sizeof(SplitRecord)};
    LaneRecord own;
    const uint2 bias = read8(bias_ + at);
    own.bias = {__uint_as_float(bias.x), __uint_as_float(bias.y)};
    own.lines = read8(lines_ + at);
#pragma unroll
    for (int i = 0; i < 4; ++i)
      own.weights[i / 2][i % 2] = read16(weights_ + at + i * sizeof(SplitRecord::Fragment));
    return own;
  }

  __device__ void advance(Word bytes) {
    weights_ += bytes;
    lines_ += bytes;
    bias_ += bytes;
  }

  __device__ void scout() const {
    constexpr int kScoutedTiles = 5;
    constexpr int kScoutAhead = 12;
    prefetch_to_l2(weights_ - lane_id() * sizeof(uint4) + kScoutAhead * sizeof(SplitRecord),
                   kScoutedTiles * sizeof(SplitRecord));
  }

 private:
  // ptxas would move plain loads down past the loop's exit for exceptions, and past the barrier.
  __device__ static uint4 read16(const std::byte* at) {
    uint4 words;
    asm volatile("ld.relaxed.cta.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
                 : "l"(at));
    return words;
  }
  __device__ static uint2 read8(const std::byte* at) {
    uint2 words;
    asm volatile("ld.relaxed.cta.global.v2.u32 {%0, %1}, [%2];"
                 : "=r"(words.x), "=r"(words.y)
                 : "l"(at));
    return words;
  }

  const std::byte* weights_;
  const std::byte* lines_;
  const std::byte* bias_;
};

}  // namespace sparseline::cuda
