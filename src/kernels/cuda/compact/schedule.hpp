#pragma once

// How a product is spread over the GPU. A block takes a few strips in a few rows, and the warps of
// its cluster share the inputs (split-K).

#include <optional>

#include "kernels/cuda/compact/tiles.hpp"
#include "kernels/cuda/target.hpp"
#include "kernels/settings.hpp"

namespace sparseline::cuda::compact {

/// The sums that a warp keeps in its registers.
struct WarpShape {
  int groups;  ///< Of 8 rows.
  int strips;
  int most_warps;  ///< On a multiprocessor, for its registers.

  [[nodiscard]] constexpr int rows() const { return 8 * groups; }
  [[nodiscard]] constexpr int outputs() const { return strips * kTileOutputs; }

  /// In shared memory, rows of sums are 4 banks apart, so that the lanes do not meet.
  [[nodiscard]] constexpr int pitch() const { return outputs() + 4; }
};

/// The kernels are compiled for these.
inline constexpr std::array<WarpShape, 7> kWarpShapes{
    {{1, 1, 32}, {2, 1, 28}, {2, 2, 16}, {4, 1, 16}, {4, 2, 16}, {8, 2, 8}, {1, 2, 16}}};

/// A warp's part of shared memory starts with two barriers. Then come the decoder's scratch and two
/// slots for records, all of which the sums take in the end.
inline constexpr int kBarrierBytes = 16;

/// What a format needs of that.
struct Footprint {
  int scratch_bytes;
  int slot_vectors;

  [[nodiscard]] constexpr int bytes() const { return scratch_bytes + 2 * 16 * slot_vectors; }
};

/// Where records lie if all have the mean length. While a warp looks its first one up, it asks for
/// that place, so that the memory has work.
struct Guess {
  float mean_vectors;
  unsigned vectors;     ///< To ask for,
  unsigned last_first;  ///< from no further than this.
};

struct Schedule {
  int shape;  ///< In kWarpShapes.
  int warps;
  int cluster_bits;  ///< log2 of the blocks in a cluster,
  int row_bits;      ///< and of the clusters that take the same strips in different rows.
  bool bulk_copies;
  int slot_vectors;
  int warp_bytes;
  int strip_tiles;
  int tiles;   ///< Of a strip, for each warp,
  int longer;  ///< and one more for this many.
  Guess guess;

  [[nodiscard]] constexpr int cluster() const { return 1 << cluster_bits; }
  [[nodiscard]] constexpr int shares() const { return warps << cluster_bits; }
  [[nodiscard]] std::int64_t blocks(const Tiling& tiling) const;
  [[nodiscard]] int shared_bytes() const;
};

/// The most rows of one launch.
inline constexpr int kLaunchRows = 256;

inline constexpr int kLargestCluster = 8;

/// All that an estimate knows of a packed matrix.
struct Workload {
  Tiling tiling;
  double mean_vectors;  ///< Of a record.
  int most_vectors;
  Footprint footprint;
  double tile_clocks;
  bool sparse_products = false;
};

/// What a test fixes of a schedule.
struct Pins {
  Pins() = default;
  explicit Pins(const Settings& settings);

  std::optional<int> shape;
  std::optional<int> warps;
  std::optional<int> cluster_bits;
  std::optional<int> wide;
  std::optional<int> chunks;
  std::optional<int> splits;
};

/// With weights that come from the device's memory, as a model's do.
double seconds_of(const Schedule& schedule, const Workload& workload, const Limits& limits);

Schedule choose_schedule(const Workload& workload, int rows, const Limits& limits,
                         const Pins& pins = {});

/// Clusters and bulk copies came together.
constexpr bool has_bulk_copies(const Limits& limits) { return limits.largest_cluster > 1; }

}  // namespace sparseline::cuda::compact
