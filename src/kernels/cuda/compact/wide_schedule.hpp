#pragma once

// How a product with many rows is spread over a Hopper GPU. A block takes eight strips in one or
// two chunks of rows, or four strips in three to five. Where that leaves multiprocessors idle,
// blocks share the inputs (split-K), and a second kernel adds up their sums. Where there are
// several waves, only the last is split.

#include "kernels/cuda/compact/schedule.hpp"

namespace sparseline::cuda::compact {

/// The rows of one wgmma.
inline constexpr int kChunkRows = 64;
inline constexpr int kMostChunks = 5;

inline constexpr int kDecodingWarps = 8;
inline constexpr int kFeedingWarps = 4;

/// A strip's halves are its upper and its lower 16 outputs. A warp's registers hold the sums of
/// this many.
constexpr int warp_halves(int chunks) { return chunks > 2 ? 1 : 2; }
constexpr int block_strips(int chunks) { return kDecodingWarps * warp_halves(chunks) / 2; }

/// A tile's inputs in a chunk of rows.
inline constexpr int kChunkBytes = kChunkRows * kTileInputs * sizeof(Bits);

/// One stage is multiplied while the next is decoded, and the others are on their way.
inline constexpr int kBusyStages = 2;
inline constexpr int kMostStages = 4;
inline constexpr int kStageBarrierBytes = 32;

struct WideSchedule {
  int chunks;  ///< In a block.
  int splits;
  int row_blocks;
  int output_blocks;
  int unsplit;  ///< The first so many of those.
  int strip_tiles;

  // Shared memory has the stages' barriers, each decoding warp's scratch, and then the stages.
  static constexpr int kScratchAt = kMostStages * kStageBarrierBytes;
  int scratch_bytes;
  int stages_at;
  int stages;
  int stage_bytes;
  int slot_vectors;  ///< A record, after one vector that holds its length.

  [[nodiscard]] constexpr int rows() const { return chunks * kChunkRows; }
  [[nodiscard]] constexpr int outputs() const { return block_strips(chunks) * kTileOutputs; }
  [[nodiscard]] constexpr std::int64_t padded_rows() const {
    return std::int64_t{row_blocks} * rows();
  }
  [[nodiscard]] constexpr std::int64_t unsplit_blocks() const {
    return std::int64_t{row_blocks} * unsplit;
  }
  [[nodiscard]] constexpr std::int64_t split_blocks() const {
    return std::int64_t{row_blocks} * (output_blocks - unsplit) * splits;
  }
  [[nodiscard]] constexpr int unsplit_strips() const { return unsplit * block_strips(chunks); }
  [[nodiscard]] constexpr int shared_bytes() const { return stages_at + stages * stage_bytes; }

  /// The workspace has the inputs in wgmma's order, and then the blocks' sums if they are split.
  [[nodiscard]] constexpr std::size_t sums_at() const {
    return sizeof(Bits) * padded_rows() * strip_tiles * kTileInputs;
  }
  [[nodiscard]] constexpr std::size_t sum_bytes() const {
    return sizeof(float) * split_blocks() * rows() * outputs();
  }
};

double seconds_of(const WideSchedule& schedule, const Workload& workload, const Limits& limits);

WideSchedule choose_wide_schedule(const Workload& workload, std::int64_t rows, const Limits& limits,
                                  const Pins& pins = {});

/// Enough for any schedule with up to this many rows.
std::size_t wide_workspace_bytes(const Tiling& tiling, std::int64_t rows, const Limits& limits);

}  // namespace sparseline::cuda::compact
