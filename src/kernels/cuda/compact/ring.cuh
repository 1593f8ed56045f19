#pragma once

// The ring of stages through which a block of wide.cuh gets its operands, and the warps that feed
// it. A warp that also decodes would spend two fifths of its time on this.

#include "kernels/cuda/compact/product.hpp"
#include "kernels/cuda/compact/wgmma.cuh"
#include "kernels/cuda/compact/wide_schedule.hpp"

namespace sparseline::cuda::compact {

/// A place in the ring. It holds one column of tiles: their inputs, and a slot for each record.
template <int kChunks>
class Stage {
 public:
  __device__ explicit Stage(const WideSchedule& schedule, int index = 0)
      : schedule_(schedule), index_(index) {}

  __device__ void advance() {
    if (++index_ < schedule_.stages) return;
    index_ = 0;
    parity_ ^= 1;
  }

  /// The records have arrived.
  [[nodiscard]] __device__ Barrier copied() const {
    return {memory_ + index_ * kStageBarrierBytes};
  }
  /// They are ready to decode, and the inputs have arrived too.
  [[nodiscard]] __device__ Barrier filled() const { return {copied().address + 8}; }
  /// Their products are done.
  [[nodiscard]] __device__ Barrier emptied() const { return {copied().address + 16}; }
  [[nodiscard]] __device__ Word parity() const { return parity_; }

  [[nodiscard]] __device__ SharedInputs inputs() const {
    return {memory_ + schedule_.stages_at + index_ * schedule_.stage_bytes};
  }
  [[nodiscard]] __device__ unsigned& vectors(int strip) const { return slot(strip)->x; }
  [[nodiscard]] __device__ uint4* record(int strip) const { return slot(strip) + 1; }

 private:
  [[nodiscard]] __device__ uint4* slot(int strip) const {
    const Word slots = inputs().address + kChunks * kChunkBytes;
    return static_cast<uint4*>(__cvta_shared_to_generic(slots)) + strip * schedule_.slot_vectors;
  }

  Word memory_ = uniform(static_cast<int>(shared_address(block_memory())));
  const WideSchedule& schedule_;
  int index_;
  Word parity_ = 0;
};

/// By all of a block's threads. Each lane arrives for itself, since racecheck does not see that
/// one may do so for its warp.
template <int kChunks>
__device__ void start_ring(const WideSchedule& schedule) {
  const auto index = static_cast<int>(threadIdx.x);
  if (const Stage<kChunks> stage(schedule, index); index < schedule.stages) {
    stage.copied().init(block_strips(kChunks));
    stage.filled().init(kFeedingWarps * kWarp + 1);
    stage.emptied().init(kDecodingWarps * kWarp);
  }
  __syncthreads();
}

/// What one block multiplies.
struct BlockPart {
  int first_row;
  int first_strip;
  int first_tile;  ///< In each strip.
  int steps;
};

/// One of the feeding warps. Each has some of the strips, and the first also the inputs.
template <class Reader, int kChunks>
class Feeder {
 public:
  __device__ Feeder(const Product& product, const WideSchedule& schedule, const BlockPart& part,
                    const std::byte* arranged, int warp)
      : product_(product), schedule_(schedule), part_(part), arranged_(arranged), warp_(warp) {}

  __device__ void run() const {
    // The first weights need not wait for the kernel before. More would hold up the first inputs.
    const int early_steps = min(kBusyStages, part_.steps);
#pragma unroll 1
    for (int step = 0; step < early_steps; ++step)
      copy_records(Own(schedule_, step), look_up(step));
    wait_then_admit_next_kernel();
#pragma unroll 1
    for (int step = 0; step < min(schedule_.stages, part_.steps); ++step) {
      copy_inputs(Own(schedule_, step), step);
      if (step >= early_steps) copy_records(Own(schedule_, step), look_up(step));
    }

    Own next(schedule_);
    Own oldest(schedule_);
    for (int step = 0; step < part_.steps; ++step, next.advance()) {
      const int ahead = step - kBusyStages + schedule_.stages;
      const Extents extents = look_up(min(ahead, part_.steps - 1));
      prepare(next);
      if (step < kBusyStages || ahead >= part_.steps) continue;
      oldest.emptied().wait(oldest.parity());
      copy_records(oldest, extents);
      copy_inputs(oldest, ahead);
      oldest.advance();
    }
  }

 private:
  using Own = Stage<kChunks>;
  static constexpr int kStrips = block_strips(kChunks) / kFeedingWarps;

  /// The first vector of each record, and its end.
  using Extents = std::array<uint2, kStrips>;

  /// The last strip stands in for any beyond it, whose sums are not written.
  [[nodiscard]] __device__ Extents look_up(int step) const {
    Extents extents;
#pragma unroll
    for (int i = 0; i < kStrips; ++i) {
      const int strip = min(part_.first_strip + warp_ * kStrips + i, product_.tiling.strips() - 1);
      const std::uint32_t* const entry =
          product_.weights.firsts + (strip * schedule_.strip_tiles + part_.first_tile + step);
      extents[i] = {__ldg(entry), __ldg(entry + 1)};
    }
    return extents;
  }

  __device__ void copy_records(const Own& stage, const Extents& extents) const {
#pragma unroll
    for (int i = 0; i < kStrips; ++i) {
      const int strip = warp_ * kStrips + i;
      const auto [first, end] = extents[i];
      if (lane_id() == 0) stage.vectors(strip) = end - first;
      copy_in_bulk(shared_address(stage.record(strip)), product_.weights.vectors + first,
                   end - first, stage.copied());
    }
    __syncwarp();
  }

  __device__ void copy_inputs(const Own& stage, int step) const {
    if (warp_ != 0) return;
    const std::int64_t row = (part_.first_tile + step) * schedule_.padded_rows() + part_.first_row;
    copy_in_bulk(stage.inputs().address, arranged_ + row * kTileInputs * sizeof(Bits),
                 kChunks * kChunkBytes / 16, stage.filled());
  }

  __device__ void prepare(const Own& stage) const {
    stage.copied().wait(stage.parity());
#pragma unroll
    for (int strip = warp_ * kStrips, i = 0; i < kStrips; ++i, ++strip) {
      Reader::prepare(stage.record(strip), stage.vectors(strip));
    }
    __syncwarp();
    stage.filled().arrive();
  }

  const Product& product_;
  const WideSchedule& schedule_;
  const BlockPart& part_;
  const std::byte* arranged_;
  int warp_;
};

}  // namespace sparseline::cuda::compact
