#pragma once

// The resident kernel's inputs in shared memory, and the edges that pass them.
//
// Shared memory bounds it, at one value per product. So that lanes do not meet in a bank, each
// walks the vectors of a line in an order of its own: at turn s it takes vector s ^ twist.

#include "kernels/cuda/math.cuh"
#include "kernels/cuda/resident/resident.hpp"

namespace sparseline::cuda::resident {

/// A Task in four registers. Its short fields would otherwise take one each, or spill.
struct TaskWords {
  uint4 words;

  [[nodiscard]] __device__ float bias() const { return __uint_as_float(words.x); }
  [[nodiscard]] __device__ int output() const { return static_cast<int>(words.y); }
  [[nodiscard]] __device__ int edges() const { return bits(words.z, 0, 16); }
  [[nodiscard]] __device__ int place() const { return bits(words.z, 16, 16); }
  [[nodiscard]] __device__ int first_split() const { return bits(words.w, 0, 16); }
  [[nodiscard]] __device__ int splits() const { return bits(words.w, 16, 8); }
  [[nodiscard]] __device__ int rank() const { return bits(words.w, 24, 4); }
  [[nodiscard]] __device__ int team_size() const { return bits(words.w, 28, 4); }

  __device__ static int bits(Word word, unsigned first, unsigned count) {
    return static_cast<int>(word >> first & ((1U << count) - 1));
  }
};

/// One input or one sum in all the rows of a block.
template <int kRows>
struct ResidentLine {
  static constexpr int kVectors = resident_vectors(kRows);
  static constexpr int kWidth = kRows / kVectors;
  struct alignas(4 * kWidth) Vector : std::array<float, kWidth> {};

  __device__ static int twist() { return lane_id() % kBankVectors / rival_lanes(kRows); }

  /// The lines of zeros after the inputs.
  __device__ static void clear_padding(Vector* lines, int slots) {
    if (threadIdx.x < kBankVectors * kVectors) lines[slots * kVectors + threadIdx.x] = {};
  }

  __device__ float& operator[](int row) { return vectors[row / kWidth][row % kWidth]; }

  /// From the order of the rows to that in which this lane takes the vectors, or back.
  __device__ void untwist() {
#pragma unroll
    for (int bit = 1; bit < kVectors; bit *= 2) {
      const bool swaps = (twist() & bit) != 0;
      const auto before = vectors;
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        vectors[i / kWidth][i % kWidth] =
            swaps ? before[i / kWidth ^ bit][i % kWidth] : before[i / kWidth][i % kWidth];
      }
    }
  }

  __device__ void store(Vector* lines, int line) const {
#pragma unroll
    for (int turn = 0; turn < kVectors; ++turn)
      lines[line * kVectors + (turn ^ twist())] = vectors[turn];
  }

  __device__ void add(float weight, const Vector* lines, unsigned input) {
    const unsigned first = (input * kVectors + twist()) * sizeof(Vector);
#pragma unroll
    for (unsigned turn = 0; turn < kVectors; ++turn) {
      const Vector values = *reinterpret_cast<const Vector*>(
          reinterpret_cast<const char*>(lines) + (first ^ turn * unsigned{sizeof(Vector)}));
#pragma unroll
      for (int i = 0; i < kWidth; ++i) vectors[turn][i] = fmaf(weight, values[i], vectors[turn][i]);
    }
  }

  std::array<Vector, kVectors> vectors{};
};

/// A lane's next few edges.
template <int kPacks>
class EdgeBatch {
 public:
  static constexpr int kEdges = kPacks * kPackEdges;

  __device__ void request(const PackWeights* weights, const PackInputs* inputs, unsigned first) {
#pragma unroll
    for (std::ptrdiff_t k = 0; k < kPacks; ++k) {
      weights_[k] = __ldg(reinterpret_cast<const float4*>(weights) + first + k * kWarp);
      inputs_[k] = __ldg(reinterpret_cast<const uint2*>(inputs) + first + k * kWarp);
    }
  }

  template <class Line>
  __device__ void add_to(Line& sums, int count, const typename Line::Vector* lines) const {
#pragma unroll
    for (int k = 0; k < kEdges; ++k) {
      if (k == count) break;
      const float4 four = weights_[k / 4];
      const unsigned pair = k % 4 < 2 ? inputs_[k / 4].x : inputs_[k / 4].y;
      sums.add(std::array{four.x, four.y, four.z, four.w}[k % 4], lines,
               k % 2 == 0 ? pair & 0xFFFFU : pair >> 16U);
    }
  }

 private:
  std::array<float4, kPacks> weights_;
  std::array<uint2, kPacks> inputs_;
};

/// Copies the block's rows to their lines. Rows past the last repeat it, and are never written.
template <class Math, int kRows>
__device__ void stage_rows(const Operands& operands, int slots, int first_row, int count,
                           typename ResidentLine<kRows>::Vector* lines) {
  using Line = ResidentLine<kRows>;
  constexpr int kAtOnce = staged_at_once(kRows);
  const Activations& in = operands.in;
  const auto threads = static_cast<int>(blockDim.x);
  Line::clear_padding(lines, slots);
  const int own_place = place_of(operands.rows, min(first_row + lane_id(), count - 1));
  for (int first = warp_id() * kWarp; first < slots; first += kAtOnce * threads) {
    std::array<Line, kAtOnce> staged;
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      // With an index for each load in place of this pointer, a single row would spill registers.
      const auto* const own = static_cast<const typename Math::Element*>(in.data) +
                              std::int64_t{__shfl_sync(kAllLanes, own_place, i)} * in.stride +
                              (first + lane_id());
#pragma unroll
      for (int k = 0; k < kAtOnce; ++k) {
        if (first + k * threads + lane_id() < in.width) staged[k][i] = own[k * threads];
      }
    }
#pragma unroll
    for (int k = 0; k < kAtOnce; ++k) {
      const int slot = first + k * threads + lane_id();
      if (slot >= slots) break;
      staged[k].untwist();
      staged[k].store(lines, slot);
    }
  }
}

}  // namespace sparseline::cuda::resident
