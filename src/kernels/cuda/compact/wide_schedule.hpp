#pragma once

// How a product with many rows is spread over a Hopper GPU. A block takes eight strips in up to
// three chunks of rows. Where that leaves multiprocessors idle, blocks share the inputs (split-K),
// and a second kernel adds up their sums. Where there are several waves, only the last is split.

#include "kernels/cuda/compact/schedule.hpp"

namespace sparseline::cuda::compact {

/// The rows of one wgmma.
inline constexpr int kChunkRows = 64;
inline constexpr int kMostChunks = 3;

inline constexpr int kWideWarps = 8;
inline constexpr int kWideOutputs = kWideWarps * kTileOutputs;

/// A tile's inputs in a chunk of rows.
inline constexpr int kChunkBytes = kChunkRows * kTileInputs * sizeof(Bits);

/// The tiles whose inputs a block has room for.
inline constexpr int kStages = 4;

/// The registers leave room for this many blocks on a multiprocessor.
constexpr int blocks_at_once(int chunks) { return chunks == 1 ? 2 : 1; }

struct WideSchedule {
  int chunks;  ///< In a block.
  int splits;
  int row_blocks;
  int output_blocks;
  int unsplit;    ///< The first so many of those.
  Schedule warp;  ///< Its memory and its records.

  [[nodiscard]] constexpr int rows() const { return chunks * kChunkRows; }
  [[nodiscard]] constexpr std::int64_t padded_rows() const {
    return std::int64_t{row_blocks} * rows();
  }
  [[nodiscard]] constexpr std::int64_t unsplit_blocks() const {
    return std::int64_t{row_blocks} * unsplit;
  }
  [[nodiscard]] constexpr std::int64_t split_blocks() const {
    return std::int64_t{row_blocks} * (output_blocks - unsplit) * splits;
  }
  [[nodiscard]] constexpr int unsplit_strips() const { return unsplit * kWideWarps; }

  /// After the warps' parts come two barriers for each stage, and then the stages.
  [[nodiscard]] constexpr int barriers_at() const { return kWideWarps * warp.warp_bytes; }
  [[nodiscard]] constexpr int stages_at() const {
    return round_up(barriers_at() + 16 * kStages, 128);
  }
  [[nodiscard]] constexpr int shared_bytes() const {
    return stages_at() + kStages * chunks * kChunkBytes;
  }

  /// The workspace has the inputs in wgmma's order, and then the blocks' sums if they are split.
  [[nodiscard]] constexpr std::size_t sums_at() const {
    return sizeof(Bits) * padded_rows() * warp.strip_tiles * kTileInputs;
  }
};

double seconds_of(const WideSchedule& schedule, const Workload& workload, const Limits& limits);

WideSchedule choose_wide_schedule(const Workload& workload, std::int64_t rows, const Limits& limits,
                                  const Pins& pins = {});

/// Enough for any schedule with up to this many rows.
std::size_t wide_workspace_bytes(const Tiling& tiling, std::int64_t rows, const Limits& limits);

}  // namespace sparseline::cuda::compact
