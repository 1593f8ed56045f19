#pragma once

// Many layers in one launch, with their activations in shared memory. One block holds them whole,
// or a cluster holds them between its blocks, or they fall into independent cones that overlap a
// little.

#include "chain/cuda/on_chip/cones.hpp"
#include "chain/cuda/sparse_rows.hpp"
#include "chain/cuda/split/split.hpp"
#include "kernels/cuda/kernel.hpp"
#include "kernels/cuda/records.hpp"

namespace sparseline::cuda {

/// In Settings, it stands among the families.
inline constexpr std::string_view kOnChip = "on_chip";

/// In a cluster, a slot also names the block whose shared memory holds it.
inline constexpr unsigned kRankShift = 16;

// The on-chip kernel reads records in pairs, and always gathers the second panel. The tags of both
// stand in the first record, where that of slots[t][2] is the step to the next pair, 2. A tile with
// an odd number of blocks gets one more, of zeros.
inline constexpr int kOnChipWarps = 16;  // On a multiprocessor, which the registers allow.

/// The warps take a part's tiles in order, and evenly.
constexpr int first_of_warp(std::int64_t tiles, int warp, int warps = kOnChipWarps) {
  return static_cast<int>(tiles * warp / warps);
}

/// The tiles that one part of an on-chip step loads before a layer, or stores after one.
struct alignas(8) Share {
  std::int32_t first;  ///< In the step's list of tiles.
  std::int32_t count;
};

/// On chip, a slot is a line of fragments.
inline constexpr int kMostFragments = 3;

/// An odd number of fragments, so that slots which differ modulo 4 lie in different banks.
constexpr int line_words(int fragments) { return (fragments | 1) * kFragmentColumns; }

/// Two copies of the activations: a layer reads one and writes the other.
constexpr int on_chip_bytes(int slots, int fragments) {
  return 2 * slots * line_words(fragments) * 4;
}

/// The sizes that decide the time of an on-chip step.
struct OnChipShape {
  int parts = 1;  ///< The blocks that share the same rows.
  bool cluster = false;
  Split split = Split::none;
  int warps = kOnChipWarps;
  int slots = 0;       ///< The most that a part holds.
  double records = 0;  ///< Of the busiest warp in a part, per layer.

  [[nodiscard]] int shared_bytes(int fragments) const {
    return split == Split::none ? on_chip_bytes(slots, fragments)
                                : 2 * split_buffer_bytes(slots, fragments * kFragmentColumns);
  }
};

struct OnChipConfig {
  static constexpr std::array<std::string_view, 7> kNames{
      "on_chip.cluster",   "on_chip.cone_depth", "on_chip.cone_slots", "on_chip.cone_warps",
      "on_chip.fragments", "on_chip.skip_zeros", "on_chip.split"};

  std::optional<int> cluster{};     ///< Blocks that hold a whole layer; 0 holds none.
  std::optional<int> cone_depth{};  ///< 0 fuses no cones.
  std::optional<int> cone_slots{};
  std::optional<int> cone_warps{};
  std::optional<int> fragments{};  ///< The rows in a block, in fragments.
  std::optional<int> skip_zeros{};
  std::optional<int> split{};  ///< 0 keeps to TF32.

  [[nodiscard]] int warps_in_a_cone() const { return cone_warps.value_or(kOnChipWarps); }

  static OnChipConfig of(const Settings& settings) {
    const auto at = [&](int name) { return settings.find(kNames[name]); };
    return {at(0), at(1), at(2), at(3), at(4), at(5), at(6)};
  }
};

struct OnChipTarget : Target {
  OnChipConfig config;

  [[nodiscard]] Split split_of(const LayerPlan& layer, int blocks) const {
    return blocks == 1 && config.split != 0 ? split_for(layer, *this) : Split::none;
  }
};

struct OnChipStep {
  OnChipTarget target;
  OnChipShape shape;
  Epilogue epilogue;   ///< The same for all the layers.
  bool plain = false;  ///< Every tile is one pair of records, and the bias is always added.
  Offset<std::byte> records{};
  Offset<std::int32_t> starts{};  ///< The first record: [layer][part][warp].
  Offset<Share> shares{};         ///< [boundary between layers][part]
  Offset<std::int32_t> tiles{};
  SplitLayers split{};  ///< In place of those four, if the shape is split.

  /// Cones hold a whole layer only at their ends, so a batch cannot stop inside them.
  [[nodiscard]] bool is_cones() const { return shape.parts > 1 && !shape.cluster; }
};

/// For whole layers, divided evenly between `blocks`.
OnChipShape whole_shape(std::span<const LayerPlan> layers, int blocks, Split split);
OnChipStep pack_whole(std::span<const LayerPlan> layers, int blocks, Split split,
                      const OnChipTarget& target, Image& image);

OnChipShape cone_shape(std::span<const LayerPlan> layers, const std::vector<Cone>& cones,
                       const OnChipTarget& target);
OnChipStep pack_cones(std::span<const LayerPlan> layers, const std::vector<Cone>& cones,
                      const OnChipTarget& target, Image& image);

/// Blocks of one size, for the rows from `first_row` on.
struct OnChipLaunch {
  int fragments = 1;
  std::int64_t first_row = 0;
  std::int64_t row_blocks = 0;
};

/// The second, if it has any blocks, is a last wave of smaller ones.
std::array<OnChipLaunch, 2> choose_launches(const OnChipShape& shape, int layers, std::int64_t rows,
                                            const OnChipTarget& target);

/// With the best number of fragments. The time is infinite if none fits in shared memory.
Cost on_chip_cost(const OnChipShape& shape, int layers, std::int64_t rows,
                  const OnChipTarget& target);

/// The width at which every warp of a cone has the same number of tiles and the most fragments fit,
/// with one more tile for the inputs.
int cone_slots(const OnChipTarget& target);

Description describe(const OnChipStep& step, int layers, std::int64_t rows);

std::vector<Settings> on_chip_candidates(bool can_split);

struct OnChipCall {
  const OnChipStep& step;
  const std::byte* image;
  int step_layer;  ///< The number of the step's first layer.
  int first;       ///< The layers to run, counted within the step.
  int end;
  bool keeps_zero;       ///< Whether these layers map zeros to zeros.
  bool expects_zeros;    ///< Whether looking for tiles of zeros is likely to pay.
  bool drops_dead_rows;  ///< Whether nothing will read the rows that end as zeros.
  SparseRows sparse;     ///< If set, a single block reads this in place of the inputs.
};

/// Reads and writes row-major rows. A row's mark is the last layer, from 1, that left it non-zero.
void run_on_chip(const Queue& queue, const OnChipCall& call, const Operands& operands);

/// What that calls if the shape is split.
void run_split(const Queue& queue, const OnChipCall& call, const OnChipLaunch& own,
               const Operands& operands);

}  // namespace sparseline::cuda
