#include <algorithm>

#include "chain/cuda/on_chip/on_chip.hpp"
#include "core/parallel.hpp"

namespace sparseline::cuda {
namespace {

void write_parts(const Block& block, std::array<SplitRecord::Fragment, 2>& fragments) {
  std::array<std::array<std::array<std::uint16_t, kTile>, kTile>, 2> parts{};
  auto& [upper, lower] = parts;
  for (int k = 0; k < kTile; ++k) {
    for (int i = 0; i < kTile; ++i) {
      const float scaled = block[k][i] * kWeightScale;
      upper[k][i] = nearest_finite_half(scaled);
      lower[k][i] =
          nearest_finite_half((scaled - from_finite_half(upper[k][i])) * kLowerWeightScale);
    }
  }
  for (int part = 0; part < 2; ++part) {
    const auto& from = parts[part];
    for (int lane = 0; lane < kWarp; ++lane) {
      const int g = lane / 4;
      const int k = lane % 4 * 2;
      fragments[part][lane] = {from[k][g],         from[k + 1][g],    from[k][g + 8],
                               from[k + 1][g + 8], from[k + 8][g],    from[k + 9][g],
                               from[k + 8][g + 8], from[k + 9][g + 8]};
    }
  }
}

/// Writes one warp's records. `out` is empty for the last layer, which writes no lines.
void write_records(const LayerPlan& layer, int warp, std::span<const std::uint16_t> in,
                   std::span<const std::uint16_t> out, SplitRecord* record) {
  const std::int32_t first = first_of_warp(layer.tiles(), warp);
  const std::int32_t end = first_of_warp(layer.tiles(), warp + 1);
  for (std::int32_t tile = first; tile < std::max(end, first + 1); ++tile, ++record) {
    const auto panels = layer.panels_of(tile);
    const bool fresh = tile == first || panels[0] != layer.panels_of(tile - 1)[1];
    const int flags = (fresh ? SplitRecord::kFresh : 0) | (tile < end ? SplitRecord::kStores : 0) |
                      (tile + 1 >= end ? SplitRecord::kEndsLayer : 0);
    for (int panel = 0; panel < 2; ++panel) {
      write_parts(layer.blocks[layer.tile_start[tile] + panel], record->weights[panel]);
    }
    for (int k = 0; k < kTile; ++k) {
      const std::int32_t slot = tile * kTile + k;
      const int line = out.empty() ? slot * kSplitLineBytes : out[slot];
      record->lines[k] = {{in[panels[0][k]], in[panels[1][k]]},
                          static_cast<std::uint16_t>(line | flags),
                          sizeof(SplitRecord)};
      record->bias[k % 8][k / 8] = layer.bias[slot] * kActivationScale;
    }
  }
}

}  // namespace

SplitLayers pack_split(std::span<const LayerPlan> layers, int slots, Image& image) {
  const std::int64_t depth = std::ssize(layers);
  std::vector<std::uint16_t> lines(depth * slots);
  parallel_for(depth, [&](std::int64_t i) {
    std::ranges::copy(spread_over_banks(layers[i]), &lines[i * slots]);
  });
  std::vector<std::int32_t> starts(depth * kOnChipWarps);
  std::int32_t count = 0;
  for (int warp = 0; warp < kOnChipWarps; ++warp) {
    for (std::int64_t i = 0; i < depth; ++i) {
      starts[i * kOnChipWarps + warp] = count;
      const std::int32_t tiles = layers[i].tiles();
      count += std::max(1, first_of_warp(tiles, warp + 1) - first_of_warp(tiles, warp));
    }
  }
  // They are left unset so that the threads share the page faults. The kernel loads one ahead.
  UnsetVector<SplitRecord> records(count + 1);
  records[count] = {};
  parallel_for(depth, [&](std::int64_t i) {
    const auto own = std::span(lines).subspan(i * slots);
    for (int warp = 0; warp < kOnChipWarps; ++warp) {
      write_records(layers[i], warp, own, own.subspan(slots),
                    &records[starts[i * kOnChipWarps + warp]]);
    }
  });
  return {image.add(std::move(records)), image.add(std::move(starts)), image.add(std::move(lines))};
}

}  // namespace sparseline::cuda
