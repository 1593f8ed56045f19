#pragma once

// The product on the tensor cores, for any format. The weights are the operand with 16 rows, so
// that 8 rows of x fill an instruction. A warp works alone until its sums are added to the others'.
//
// A format supplies a Reader<kStrips, kGroups>, which takes the tiles of a Walk in turn:
//   Reader(weights, walk, schedule, memory)
//   open()                        readies the next tile
//   arrange(inputs)               makes its own operands of TileInputs
//   multiply<kBf16>(inputs, sums) adds the tile's products
//   kTwists                       whether it is short of the L1 cache's bandwidth

#include "kernels/cuda/compact/split_k.cuh"

namespace sparseline::cuda::compact {

/// A tile's inputs in groups of 8 rows. Lane 4g + t has 8 from 8t and 8 from 32 + 8t, of row g.
template <std::size_t kGroups>
using TileInputs = std::array<std::array<uint4, 2>, kGroups>;

/// The sums of a strip's upper and lower 16 outputs.
template <std::size_t kGroups>
using StripSums = std::array<std::array<Accumulator, kGroups>, 2>;

/// The tiles of a warp: the same ones in each of `kStrips` strips, taken column by column.
template <int kStrips>
struct Walk {
  int first;
  int steps;
  int strip_tiles;
  int strips;      ///< That exist. The last stands in for any others, whose sums are not written.
  int stride = 1;  ///< From one of its tiles in a strip to the next.

  template <class Split>
  __device__ static Walk of(const Split& split, const Tiling& tiling, const Schedule& schedule) {
    const int first_strip = split.first_output() / kTileOutputs;
    return {first_strip * schedule.strip_tiles + split.first_tile(),
            uniform(split.tiles() * kStrips), schedule.strip_tiles, tiling.strips() - first_strip,
            schedule.shares()};
  }

  [[nodiscard]] __device__ int tile(unsigned step) const {
    if constexpr (kStrips == 1) return first + static_cast<int>(step) * stride;
    return first + min(static_cast<int>(step % kStrips), strips - 1) * strip_tiles +
           static_cast<int>(step / kStrips) * stride;
  }
};

/// A lane's inputs, tile after tile. With `kTwists`, odd rows load a tile's second half first, so
/// that they use other banks of the L1 cache than even ones.
template <int kGroups, bool kTwists>
class InputStream {
 public:
  __device__ InputStream(const Product& product, int first_row, int first_tile, int tile_stride = 1)
      : step_(tile_stride * kTileInputs),
        stride_(product.x.stride),
        rows_(opaque(product.rows - first_row - lane_id() / 4)) {
    const int input = first_tile * kTileInputs + lane_id() % 4 * 8 + (is_twisted() ? 32 : 0);
    next_ = product.x[first_row + lane_id() / 4] + input;
    left_ = product.tiling.inputs - input;
  }

  __device__ TileInputs<kGroups> load() {
    TileInputs<kGroups> inputs{};
#pragma unroll
    for (int i = 0; i < 2 * kGroups; ++i) {
      const int row = i / 2 * 8;
      const int input = i % 2 == 0 ? 0 : to_other_half_;
      if (row < rows_ && input < left_) {
        inputs[i / 2][i % 2] = __ldg(reinterpret_cast<const uint4*>(next_ + row * stride_ + input));
      }
    }
    next_ += step_;
    left_ -= step_;
    return inputs;
  }

  __device__ void untwist(TileInputs<kGroups>& inputs) const {
#pragma unroll
    for (auto& halves : inputs) {
      const auto loaded = halves;
      halves[0] = to_other_half_ < 0 ? loaded[1] : loaded[0];
      halves[1] = to_other_half_ < 0 ? loaded[0] : loaded[1];
    }
  }

 private:
  __device__ static bool is_twisted() { return kTwists && (lane_id() & 4) != 0; }

  int step_;
  std::int64_t stride_;
  int rows_;
  const Bits* next_;
  int left_;
  int to_other_half_ = kTwists ? opaque(is_twisted() ? -32 : 32) : 32;
};

template <template <int, int> class Reader, int kShape, bool kBf16>
__global__ void __launch_bounds__(kWarpShapes[kShape].most_warps* kWarp, 1)
    multiply_tiles(const __grid_constant__ Product product,
                   const __grid_constant__ Schedule schedule) {
  constexpr int kGroups = kWarpShapes[kShape].groups;
  constexpr int kStrips = kWarpShapes[kShape].strips;
  using Split = SplitK<kShape, kBf16>;
  const Split split(product, schedule);
  if (split.first_row() >= product.rows) return;
  const auto walk = Walk<kStrips>::of(split, product.tiling, schedule);
  Reader<kStrips, kGroups> reader(product.weights, walk, schedule, split.memory());
  split.start();
  wait_then_admit_next_kernel();

  InputStream<kGroups, decltype(reader)::kTwists && kGroups <= 2> stream(
      product, split.first_row(), split.first_tile(), walk.stride);
  std::array<StripSums<kGroups>, kStrips> sums{};
  for (int step = 0; step < walk.steps; step += kStrips) {
    auto inputs = stream.load();
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
      reader.open();
      if (strip == 0) {
        stream.untwist(inputs);
        reader.arrange(inputs);
      }
      reader.template multiply<kBf16>(inputs, sums[strip]);
    }
  }

  __syncwarp();
  float* const own =
      split.memory().template as<float>() + lane_id() % 4 * 2 * Split::kPitch + lane_id() / 4;
#pragma unroll
  for (int half = 0; half < 2 * kStrips; ++half) {
#pragma unroll
    for (int i = 0; i < 4 * kGroups; ++i) {
      own[(i / 4 * 8 + i % 2) * Split::kPitch + 16 * half + i / 2 % 2 * 8] =
          sums[half / 2][half % 2][i / 4][i % 4];
    }
  }
  split.finish();
}

inline Grid grid_of(const Tiling& tiling, const Schedule& schedule) {
  return {.blocks = schedule.blocks(tiling),
          .threads = schedule.warps * kWarp,
          .shared_bytes = schedule.shared_bytes(),
          .cluster = schedule.cluster(),
          .overlaps = true};
}

template <template <int, int> class Reader>
void multiply_with(const Queue& queue, const Product& product, const Schedule& schedule) {
  const bool bf16 = queue.target.element == ElementType::bf16;
  static_assert(kWarpShapes.size() == 7);
  with_constant<0, 1, 2, 3, 4, 5, 6>(schedule.shape, [&](auto kShape) {
    launch(queue, grid_of(product.tiling, schedule),
           bf16 ? multiply_tiles<Reader, kShape, true> : multiply_tiles<Reader, kShape, false>,
           product, schedule);
  });
}

}  // namespace sparseline::cuda::compact
