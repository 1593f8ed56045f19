#include <fmt/core.h>

#include <cmath>
#include <limits>
#include <ranges>

#include "chain/cuda/on_chip/on_chip.hpp"

namespace sparseline::cuda {
namespace {

constexpr double kRemoteBytesPerClock = 11;  // From the shared memory of a cluster.
constexpr double kBarrierClocks = 300;
constexpr double kClusterBarrierClocks = 800;
constexpr double kSplitShare = 0.7;  // Of the clocks of a record in TF32.

/// In a wave. A cluster lies within one group of multiprocessors, which leaves some of them over.
int row_blocks_at_once(const OnChipShape& shape, const Limits& limits) {
  return std::max(1, limits.multiprocessors / shape.parts - (shape.parts > 2 ? 1 : 0));
}

int block_rows(int fragments, const Target& target) {
  return fragments * kFragmentColumns * target.rows_per_word();
}

Cost cost_with(const OnChipShape& shape, int fragments, int layers, std::int64_t rows,
               const OnChipTarget& target) {
  const Limits& limits = target.limits;
  if (shape.shared_bytes(fragments) > limits.shared_bytes) {
    return {0, std::numeric_limits<double>::infinity()};
  }
  const std::int64_t blocks = shape.parts * ceil_div(rows, block_rows(fragments, target));
  const int at_once =
      shape.cluster ? row_blocks_at_once(shape, limits) * shape.parts : limits.multiprocessors;
  const double records = shape.records * shape.warps;
  const double weights = records * record_bytes(target.element);
  const double held = 4.0 * shape.slots * fragments * kFragmentColumns;
  const double remote = shape.cluster ? held * (shape.parts - 1) / shape.parts : 0;
  const double one_record =
      record_clocks(fragments, target) * (shape.split == Split::none ? 1 : kSplitShare);
  const auto wave_seconds = [&](std::int64_t active) {
    const double clocks = records * one_record / kSchedulers + remote / kRemoteBytesPerClock;
    const double layer =
        std::max(clocks / limits.clock, l2_seconds(real(active) * weights, limits)) +
        (shape.cluster ? kClusterBarrierClocks : kBarrierClocks) / limits.clock;
    return kBlockSeconds + layers * layer + 2 * held / kL2BytesPerClock / limits.clock;
  };
  const double last_wave = blocks % at_once == 0 ? 0 : wave_seconds(blocks % at_once);
  return {shape.parts * (2 * real(rows) * shape.slots * target.element_bytes() + layers * weights),
          kLaunchSeconds + real(blocks / at_once) * wave_seconds(at_once) + last_wave};
}

int fastest_fragments(const OnChipShape& shape, int layers, std::int64_t rows,
                      const OnChipTarget& target) {
  return std::ranges::min(std::views::iota(1, kMostFragments + 1), {}, [&](int fragments) {
    return cost_with(shape, fragments, layers, rows, target).seconds;
  });
}

Cost cost_of(const std::array<OnChipLaunch, 2>& launches, const OnChipShape& shape, int layers,
             std::int64_t rows, const OnChipTarget& target) {
  const auto& [most, rest] = launches;
  if (rest.row_blocks == 0) return cost_with(shape, most.fragments, layers, rows, target);
  const Cost first = cost_with(shape, most.fragments, layers, rest.first_row, target);
  const Cost second = cost_with(shape, rest.fragments, layers, rows - rest.first_row, target);
  return {first.bytes + second.bytes, first.seconds + second.seconds};
}

}  // namespace

std::array<OnChipLaunch, 2> choose_launches(const OnChipShape& shape, int layers, std::int64_t rows,
                                            const OnChipTarget& target) {
  const auto launch_of = [&](int fragments, std::int64_t first, std::int64_t end) {
    return OnChipLaunch{fragments, first, ceil_div(end - first, block_rows(fragments, target))};
  };
  const auto pinned = target.config.fragments;
  if (pinned && shape.shared_bytes(*pinned) <= target.limits.shared_bytes)
    return {launch_of(*pinned, 0, rows)};
  std::array<OnChipLaunch, 2> best{
      launch_of(fastest_fragments(shape, layers, rows, target), 0, rows)};
  // Cones come in no waves of rows, and a wrong guess for larger clusters would cost a whole wave.
  if (shape.parts > (shape.cluster ? 2 : 1)) return best;
  for (int fragments = 2; fragments <= kMostFragments; ++fragments) {
    const int wave = row_blocks_at_once(shape, target.limits) * block_rows(fragments, target);
    const std::int64_t full = rows / wave * wave;
    if (full == 0) break;
    const std::array both{
        launch_of(fragments, 0, full),
        launch_of(fastest_fragments(shape, layers, rows - full, target), full, rows)};
    if (cost_of(both, shape, layers, rows, target).seconds <
        cost_of(best, shape, layers, rows, target).seconds)
      best = both;
  }
  return best;
}

Cost on_chip_cost(const OnChipShape& shape, int layers, std::int64_t rows,
                  const OnChipTarget& target) {
  return cost_of(choose_launches(shape, layers, rows, target), shape, layers, rows, target);
}

int cone_slots(const OnChipTarget& target) {
  const int round = target.config.warps_in_a_cone() * kTile;
  const int fitting = target.limits.shared_bytes * target.config.warps_in_a_cone() / kOnChipWarps /
                      on_chip_bytes(1, kMostFragments);
  return target.config.cone_slots.value_or(
      std::min(fitting, std::max(1, fitting / round) * round + kTile));
}

Description describe(const OnChipStep& step, int layers, std::int64_t rows) {
  const OnChipShape& shape = step.shape;
  std::string kind = shape.cluster ? fmt::format("on chip, cluster of {}", shape.parts) : "on chip";
  if (step.is_cones()) kind = fmt::format("{} cones on chip", shape.parts);
  const int fragments = choose_launches(shape, layers, rows, step.target).front().fragments;
  const TileUnit unit =
      shape.split == Split::none ? tile_unit(step.target) : TileUnit{"3 x fp16", "FP16"};
  return {
      fmt::format("{}, {} rows a block, {}", kind, block_rows(fragments, step.target), unit.text),
      unit.arithmetic};
}

std::vector<Settings> on_chip_candidates(bool can_split) {
  constexpr auto kAuto = SettingsGrid::kAuto;
  std::vector<Settings> all = SettingsGrid("family=on_chip on_chip.cone_depth=0")
                                  .by("on_chip.cluster", {1, 2, 3, 4, 6, 8, 12, 16})
                                  .by("on_chip.fragments", {kAuto, 1, 2, 3})
                                  .by("on_chip.skip_zeros", {kAuto, 0})
                                  .points();
  SettingsGrid in_tf32("family=on_chip on_chip.cone_depth=0 on_chip.cluster=1 on_chip.split=0");
  if (can_split) {
    std::ranges::copy(in_tf32.by("on_chip.skip_zeros", {kAuto, 0}).points(),
                      std::back_inserter(all));
  }
  SettingsGrid cones("family=on_chip on_chip.cluster=0");
  cones.by("on_chip.cone_depth", {2, 3, 4, 5, 6})
      .by("on_chip.cone_warps", {8, 16})
      .by("on_chip.skip_zeros", {kAuto, 0});
  std::ranges::copy(cones.points(), std::back_inserter(all));
  return all;
}

}  // namespace sparseline::cuda
