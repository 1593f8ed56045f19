#pragma once

// The product for many rows on Hopper, for any format. Eight warps each decode a strip or half of
// one, while the tensor cores work on what they decoded before. Four more feed them.
//
// A format supplies a WideReader<kHalves>, which takes a tile in batches of kBatchInputs:
//   arrange(inputs)                          as in multiply.cuh
//   prepare(record, vectors)                 by a feeding warp
//   WideReader(scratch, first_half)
//   open(record, vectors)
//   decode(batch)                            gives the batch's operands
//   multiply<kBf16>(operands, inputs, sums)  starts their products
//   close()

#include "kernels/cuda/compact/multiply.cuh"
#include "kernels/cuda/compact/output_writer.cuh"
#include "kernels/cuda/compact/ring.cuh"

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

/// The products of one batch still read their registers while the next is decoded.
inline constexpr int kBatchInputs = kTileInputs / 2;

/// The WideReader of a Decoder of decode.cuh.
template <class Decoder, int kHalves>
class DecodingWideReader {
 public:
  using Operands = std::array<uint4, kBatchInputs / 16 * kHalves>;

  __device__ static void arrange(auto& /*inputs*/) {}
  __device__ static void prepare(uint4* record, unsigned vectors) {
    Decoder::prepare(record, vectors);
  }

  __device__ DecodingWideReader(uint4* scratch, int first_half)
      : decoder_(scratch), first_half_(first_half) {}

  __device__ void open(const uint4* record, unsigned vectors) { decoder_.open(record, vectors); }

  __device__ Operands decode(int batch) {
    Operands operands;
#pragma unroll
    for (int i = 0; i < 2 * kHalves; ++i) {
      const uint4 own = decoder_.fragment(2 * batch + i / kHalves, first_half_ + i % kHalves);
      operands[i] = {opaque(own.x), opaque(own.y), opaque(own.z), opaque(own.w)};
    }
    return operands;
  }

  template <bool kBf16, std::size_t kChunks>
  __device__ static void multiply(const Operands& operands, SharedInputs inputs,
                                  WideSums<kHalves, kChunks>& sums) {
#pragma unroll
    for (int i = 0; i < 2 * kHalves; ++i) {
#pragma unroll
      for (int chunk = 0; chunk < kChunks; ++chunk) {
        wgmma<kBf16>(sums[i % kHalves][chunk], operands[i],
                     inputs.descriptor(kChunkRows * chunk, i / kHalves * 16));
      }
    }
  }

  __device__ void close() { decoder_.close(); }

 private:
  Decoder decoder_;
  int first_half_;
};

/// Where the sums of a strip in a group of 8 rows are, as [split][half][lane].
__device__ inline float4* split_sums(const WideSchedule& schedule, std::byte* workspace, int strip,
                                     int group) {
  const std::int64_t place =
      ((strip - schedule.unsplit_strips()) * (schedule.padded_rows() / 8) + group) *
      schedule.splits;
  return reinterpret_cast<float4*>(workspace + schedule.sums_at()) + place * 2 * kWarp + lane_id();
}

template <bool kBf16, int kChunks, class Reader, class Sums>
__device__ void multiply_stages(const WideSchedule& schedule, int steps, int strip, Reader reader,
                                Sums& sums) {
  Stage<kChunks> stage(schedule);
  Barrier before{};
  fence(sums);
  for (int step = 0; step < steps; ++step, stage.advance()) {
    stage.filled().wait(stage.parity());
    __syncwarp();  // No lane may still be clearing the scratch.
    reader.open(stage.record(strip), stage.vectors(strip));
#pragma unroll
    for (int batch = 0; batch < 2; ++batch) {
      const auto operands = reader.decode(batch);
      wait_for_products();
      begin_products();
      Reader::template multiply<kBf16>(operands, stage.inputs().from(batch * kBatchInputs), sums);
      commit_products();
    }
    // It is free since the first batch, but if it is said there, ptxas serializes the products.
    if (step > 0) before.arrive();
    reader.close();
    before = stage.emptied();
  }
  wait_for_products();
  fence(sums);
}

template <class Reader, int kChunks, bool kBf16>
__global__ void __launch_bounds__((kDecodingWarps + kFeedingWarps) * kWarp, 1)
    multiply_wide(const __grid_constant__ Product product,
                  const __grid_constant__ WideSchedule schedule, std::byte* workspace) {
  constexpr int kHalves = warp_halves(kChunks);
  constexpr int kStrips = block_strips(kChunks);
  // Blocks with the same weights are neighbours, so that all but one find them in the L2 cache.
  const auto first_row = static_cast<int>(blockIdx.x % schedule.row_blocks * kChunks * kChunkRows);
  // The unsplit blocks come first, and count from below zero.
  const auto place = static_cast<int>(blockIdx.x / schedule.row_blocks) - schedule.unsplit;
  const int splits = place < 0 ? 1 : schedule.splits;
  const int split = place % splits;
  const int first_tile = split * schedule.strip_tiles / splits;
  const BlockPart part{first_row, (schedule.unsplit + place / splits) * kStrips, first_tile,
                       (split + 1) * schedule.strip_tiles / splits - first_tile};
  const int warp = uniform(warp_id());
  start_ring<kChunks>(schedule);
  // The decoding warps get the registers that the others can spare.
  if (warp >= kDecodingWarps) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    Feeder<Reader, kChunks>(product, schedule, part, workspace, warp - kDecodingWarps).run();
    return;
  }

  asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
  std::byte* const scratch =
      block_memory() + WideSchedule::kScratchAt + warp * schedule.scratch_bytes;
  const int first_half = kHalves == 2 ? 0 : warp % 2;
  const int own_strip = warp * kHalves / 2;
  const Reader reader(reinterpret_cast<uint4*>(scratch), first_half);
  wait_then_admit_next_kernel();
  WideSums<kHalves, kChunks> sums{};
  multiply_stages<kBf16, kChunks>(schedule, part.steps, own_strip, reader, sums);

  const int strip = part.first_strip + own_strip;
  if (strip >= product.tiling.strips()) return;
  const OutputWriter<kBf16, kHalves> writer(product, strip * kTileOutputs + 16 * first_half,
                                            reinterpret_cast<Bits*>(scratch));
#pragma unroll
  for (int i = 0; i < 8 * kChunks * kHalves; i += 2) {
    const auto group = [&](int piece) { return (i + piece) / kHalves; };
    const auto sums_of = [&](int piece) {
      const float* const own = &sums[piece % kHalves][group(piece) / 8][group(piece) % 8 * 4];
      return float4{own[0], own[1], own[2], own[3]};
    };
    if (first_row + 8 * group(0) >= product.rows) break;
    if (splits == 1) {
      writer.write(first_row + 8 * group(0), {sums_of(0), sums_of(1)});
      continue;
    }
#pragma unroll
    for (int piece = 0; piece < 2; ++piece) {
      float4* const to = split_sums(schedule, workspace, strip, first_row / 8 + group(piece));
      to[(2 * split + first_half + piece % kHalves) * kWarp] = sums_of(piece);
    }
  }
}

/// A warp takes a strip in a group of rows.
template <class Reader, bool kBf16>
__global__ void add_splits(const __grid_constant__ Product product,
                           const __grid_constant__ WideSchedule schedule, std::byte* workspace) {
  __shared__ std::array<std::array<Vector, kWriterPitch>, kUsualThreads / kWarp> scratch;
  const auto warp = static_cast<int>(thread_in_grid() / kWarp);
  const int strips = product.tiling.strips() - schedule.unsplit_strips();
  const int strip = schedule.unsplit_strips() + warp % strips;
  const int group = warp / strips;
  const OutputWriter<kBf16> writer(product, strip * kTileOutputs, scratch[warp_id()][0].data());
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

template <template <int> class WideReader>
void multiply_wide_with(const Queue& queue, const Product& product, const WideSchedule& schedule,
                        std::byte* workspace) {
  const auto grid_of_warps = [](std::int64_t warps) {
    return Grid{.blocks = ceil_div(warps * kWarp, kUsualThreads),
                .threads = kUsualThreads,
                .overlaps = true};
  };
  const auto groups = static_cast<int>(schedule.padded_rows() / 8);
  launch(queue, grid_of_warps(std::int64_t{groups} / 4 * schedule.strip_tiles),
         arrange_inputs<WideReader<2>>, product, groups, reinterpret_cast<Word*>(workspace));
  // The kernels of one call always overlap.
  Target target = queue.target;
  target.limits.overlaps_launches = true;
  const Queue inner{queue.stream, target};
  const bool bf16 = target.element == ElementType::bf16;
  static_assert(kMostChunks == 5);
  with_constant<1, 2, 3, 4, 5>(schedule.chunks, [&](auto kChunks) {
    using Reader = WideReader<warp_halves(kChunks)>;
    launch(inner,
           {.blocks = schedule.unsplit_blocks() + schedule.split_blocks(),
            .threads = (kDecodingWarps + kFeedingWarps) * kWarp,
            .shared_bytes = schedule.shared_bytes(),
            .overlaps = true},
           bf16 ? multiply_wide<Reader, kChunks, true> : multiply_wide<Reader, kChunks, false>,
           product, schedule, workspace);
  });
  if (schedule.splits == 1) return;
  const std::int64_t strips = product.tiling.strips() - schedule.unsplit_strips();
  launch(inner, grid_of_warps(ceil_div(product.rows, 8) * strips),
         bf16 ? add_splits<WideReader<2>, true> : add_splits<WideReader<2>, false>, product,
         schedule, workspace);
}

}  // namespace sparseline::cuda::compact
