#pragma once

// The product for many rows on Hopper, for any format. Each warp decodes a strip, while the tensor
// cores work on what it decoded before. The warps of a block share the inputs.
//
// A Reader of multiply.cuh, for one strip, also supplies:
//   multiply_wide<kBf16>(inputs, sums)   starts the tile's products, when the last tile's are done

#include "kernels/cuda/compact/multiply.cuh"
#include "kernels/cuda/compact/wide_schedule.hpp"

namespace sparseline::cuda::compact {

/// Writes x as [tile][group of 8 rows] of SharedInputs, in the order that the Reader's weights
/// have.
template <class Reader>
__global__ void arrange_inputs(const __grid_constant__ Product product, int groups,
                               Word* arranged) {
  constexpr int kGroups = 4;
  const int strip_tiles = product.tiling.strip_tiles();
  const std::int64_t warp = thread_in_grid() / kWarp;
  const auto tile = static_cast<int>(warp % strip_tiles);
  const auto group = static_cast<int>(warp / strip_tiles * kGroups);
  wait_then_admit_next_kernel();
  if (group >= groups) return;
  auto inputs = InputStream<kGroups, false>(product, 8 * group, tile).load();
  Reader::arrange(inputs);
  Word* to = arranged + (std::int64_t{tile} * groups + group) * 8 * kWarp + lane_id();
#pragma unroll
  for (int i = 0; i < 2 * kGroups; ++i) {
    const uint4 four = inputs[i / 2][i % 2];
    for (const Word pair : {four.x, four.y, four.z, four.w}) {
      *to = pair;
      to += kWarp;
    }
  }
}

/// A block's inputs, which its first thread copies to a ring of stages.
template <int kChunks>
class InputRing {
 public:
  __device__ InputRing(const WideSchedule& schedule, const std::byte* first, int steps)
      : start_(shared_address(WarpMemory(0, 0).inbox())),
        schedule_(schedule),
        next_(first),
        steps_(steps) {
    if (threadIdx.x < kStages) {
      filled(threadIdx.x).init(1);
      emptied(threadIdx.x).init(kWideWarps);
    }
    __syncthreads();
    wait_then_admit_next_kernel();
    for (int step = 0; step < kAhead; ++step) request(step);
  }

  /// A warp has finished all products before those of the step before.
  __device__ SharedInputs take(int step) {
    if (step >= kStages - kAhead && lane_id() == 0) emptied(step + kAhead).arrive();
    request(step + kAhead);
    filled(step).wait(step / kStages % 2);
    return {stage(step)};
  }

 private:
  static constexpr int kBytes = kChunks * kChunkBytes;
  static constexpr int kAhead = kStages - 2;

  [[nodiscard]] __device__ Barrier filled(unsigned step) const {
    return {start_ + schedule_.barriers_at() + step % kStages * 16};
  }
  [[nodiscard]] __device__ Barrier emptied(unsigned step) const {
    return {filled(step).address + 8};
  }
  [[nodiscard]] __device__ Word stage(unsigned step) const {
    return start_ + schedule_.stages_at() + step % kStages * kBytes;
  }

  __device__ void request(int step) {
    if (uniform(warp_id()) != 0 || step >= steps_) return;
    if (step >= kStages) emptied(step).wait((step / kStages - 1) % 2);
    copy_in_bulk(stage(step), next_, kBytes / 16, filled(step));
    next_ += schedule_.padded_rows() * kTileInputs * sizeof(Bits);
  }

  Word start_;
  const WideSchedule& schedule_;
  const std::byte* next_;
  int steps_;
};

/// Writes a strip's outputs, 8 rows at a time. They change places in shared memory, so that each
/// lane has 8 neighbours.
template <bool kBf16>
class StripWriter {
 public:
  static constexpr int kPitch = kTileOutputs + kVectorValues;

  __device__ StripWriter(const Product& product, int strip, Bits* scratch)
      : product_(product), first_output_(strip * kTileOutputs), scratch_(scratch) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int output = first_output_ + 8 * i + lane_id() / 4;
      if (product.bias != nullptr && output < product.tiling.outputs)
        bias_[i] = product.bias[output];
    }
  }

  __device__ void write(int first_row, const std::array<float4, 2>& halves) const {
    __syncwarp();
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const float4 four = halves[i / 4];
      const float sum = std::array{four.x, four.y, four.z, four.w}[i % 4];
      scratch_[(lane_id() % 4 * 2 + i % 2) * kPitch + i / 2 * 8 + lane_id() / 4] =
          narrow(activate(sum, bias_[i / 2], product_.epilogue), kBf16);
    }
    __syncwarp();
    const int row = first_row + lane_id() / 4;
    if (row >= product_.rows) return;
    const int output = first_output_ + lane_id() % 4 * kVectorValues;
    const Bits* const from = scratch_ + lane_id() / 4 * kPitch + lane_id() % 4 * kVectorValues;
    Bits* const to = product_.y[row] + output;
    const int count = min(kVectorValues, product_.tiling.outputs - output);
    if (count == kVectorValues && reinterpret_cast<std::uintptr_t>(to) % 16 == 0) {
      *reinterpret_cast<uint4*>(to) = *reinterpret_cast<const uint4*>(from);
      return;
    }
#pragma unroll 1
    for (int i = 0; i < count; ++i) to[i] = from[i];
  }

 private:
  const Product& product_;
  int first_output_;
  Bits* scratch_;
  std::array<float, 4> bias_{};
};

/// Where the sums of a strip in a group of 8 rows are, as [split][half][lane].
__device__ inline float4* split_sums(const WideSchedule& schedule, std::byte* workspace, int strip,
                                     int group) {
  const std::int64_t place =
      ((strip - schedule.unsplit_strips()) * (schedule.padded_rows() / 8) + group) *
      schedule.splits;
  return reinterpret_cast<float4*>(workspace + schedule.sums_at()) + place * 2 * kWarp + lane_id();
}

template <class Reader, int kChunks, bool kBf16>
__global__ void __launch_bounds__(kWideWarps* kWarp, blocks_at_once(kChunks))
    multiply_wide(const __grid_constant__ Product product,
                  const __grid_constant__ WideSchedule schedule, std::byte* workspace) {
  // Blocks with the same weights are neighbours, so that all but one find them in the L2 cache.
  const auto first_row = static_cast<int>(blockIdx.x % schedule.row_blocks * kChunks * kChunkRows);
  // The unsplit blocks come first, and count from below zero.
  const auto part = static_cast<int>(blockIdx.x / schedule.row_blocks) - schedule.unsplit;
  const int splits = part < 0 ? 1 : schedule.splits;
  const int split = part % splits;
  const int warp = uniform(warp_id());
  const int strip = (schedule.unsplit + part / splits) * kWideWarps + warp;
  const int strips = product.tiling.strips();
  const int strip_tiles = schedule.warp.strip_tiles;
  const int first_tile = split * strip_tiles / splits;
  const Walk<1> walk{min(strip, strips - 1) * strip_tiles + first_tile,
                     (split + 1) * strip_tiles / splits - first_tile, strip_tiles, 1};
  const WarpMemory memory(warp, schedule.warp.warp_bytes);
  Reader reader(product.weights, walk, schedule.warp, memory);
  InputRing<kChunks> ring(
      schedule,
      workspace + (first_tile * schedule.padded_rows() + first_row) * kTileInputs * sizeof(Bits),
      walk.steps);

  WideSums<kChunks> sums{};
  fence(sums);
  for (int step = 0; step < walk.steps; ++step) {
    reader.open();
    reader.template multiply_wide<kBf16>(ring.take(step), sums);
  }
  wait_for_products();
  fence(sums);

  if (strip >= strips) return;
  const StripWriter<kBf16> writer(product, strip, memory.as<Bits>());
#pragma unroll
  for (int group = 0; group < 8 * kChunks; ++group) {
    const int row = first_row + 8 * group;
    if (row >= product.rows) break;
    const auto half = [&](int which) {
      const float* const own = &sums[which][group / 8][group % 8 * 4];
      return float4{own[0], own[1], own[2], own[3]};
    };
    if (splits == 1) {
      writer.write(row, {half(0), half(1)});
    } else {
      float4* const to = split_sums(schedule, workspace, strip, row / 8) + split * 2 * kWarp;
      to[0] = half(0);
      to[kWarp] = half(1);
    }
  }
}

/// A warp takes a strip in a group of rows.
template <class Reader, bool kBf16>
__global__ void add_splits(const __grid_constant__ Product product,
                           const __grid_constant__ WideSchedule schedule, std::byte* workspace) {
  __shared__ std::array<std::array<Vector, StripWriter<kBf16>::kPitch>, kUsualThreads / kWarp>
      scratch;
  const auto warp = static_cast<int>(thread_in_grid() / kWarp);
  const int strips = product.tiling.strips() - schedule.unsplit_strips();
  const int strip = schedule.unsplit_strips() + warp % strips;
  const int group = warp / strips;
  const StripWriter<kBf16> writer(product, strip, scratch[warp_id()][0].data());
  wait_then_admit_next_kernel();
  if (8 * group >= product.rows) return;
  const float4* const from = split_sums(schedule, workspace, strip, group);
  std::array<float4, 2> sums{};
#pragma unroll 4
  for (int split = 0; split < schedule.splits; ++split) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float4 terms = __ldcg(from + (2 * split + half) * kWarp);
      float4& sum = sums[half];
      sum = {sum.x + terms.x, sum.y + terms.y, sum.z + terms.z, sum.w + terms.w};
    }
  }
  writer.write(8 * group, sums);
}

template <class Reader>
void multiply_wide_with(const Queue& queue, const Product& product, const WideSchedule& schedule,
                        std::byte* workspace) {
  const auto grid_of_warps = [](std::int64_t warps) {
    return Grid{.blocks = ceil_div(warps * kWarp, kUsualThreads),
                .threads = kUsualThreads,
                .overlaps = true};
  };
  const auto groups = static_cast<int>(schedule.padded_rows() / 8);
  launch(queue, grid_of_warps(std::int64_t{groups} / 4 * schedule.warp.strip_tiles),
         arrange_inputs<Reader>, product, groups, reinterpret_cast<Word*>(workspace));
  // The kernels of one call always overlap.
  Target target = queue.target;
  target.limits.overlaps_launches = true;
  const Queue inner{queue.stream, target};
  const bool bf16 = target.element == ElementType::bf16;
  static_assert(kMostChunks == 3);
  with_constant<1, 2, 3>(schedule.chunks, [&](auto kChunks) {
    launch(inner,
           {.blocks = schedule.unsplit_blocks() + schedule.split_blocks(),
            .threads = kWideWarps * kWarp,
            .shared_bytes = schedule.shared_bytes(),
            .overlaps = true},
           bf16 ? multiply_wide<Reader, kChunks, true> : multiply_wide<Reader, kChunks, false>,
           product, schedule, workspace);
  });
  if (schedule.splits == 1) return;
  const std::int64_t strips = product.tiling.strips() - schedule.unsplit_strips();
  launch(inner, grid_of_warps(ceil_div(product.rows, 8) * strips),
         bf16 ? add_splits<Reader, true> : add_splits<Reader, false>, product, schedule, workspace);
}

}  // namespace sparseline::cuda::compact
