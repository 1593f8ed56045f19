#include "pattern/blocks.hpp"

#include <algorithm>
#include <numeric>

#include "core/read_ahead.hpp"

namespace sparseline {
namespace {

/// A line holds one input's weights in one block. They are counted through all the blocks.
std::array<float, kTile>& line_of(LayerPlan& plan, std::int32_t line) {
  return plan.blocks[line / kTile][line % kTile];
}

/// Calls visit(outputs, lines) for each tile, where lines[input] is the line of each of its inputs.
/// The lines that pad a panel are zero by then.
void for_each_tile(const Tiling& tiling, std::int64_t inputs, LayerPlan& plan, const auto& visit) {
  std::vector<std::int32_t> lines(inputs);
  for (std::int32_t tile = 0; tile < plan.tiles(); ++tile) {
    const auto& outputs = tiling.tiles[tile].outputs;
    for (std::int32_t block = plan.tile_start[tile]; block < plan.tile_start[tile + 1]; ++block) {
      const Panel& panel = plan.panels[block];
      if (panel[kTile - 2] == panel.back()) plan.blocks[block] = {};
      // Backwards, so that an input repeated as padding keeps its first place.
      for (int k = kTile - 1; k >= 0; --k) lines[panel[k]] = block * kTile + k;
    }
    visit(outputs, lines);
  }
}

void copy_by_output(const ByOutput& weights, const Tiling& tiling, LayerPlan& plan) {
  for_each_tile(tiling, weights.columns(), plan, [&](const auto& outputs, const auto& lines) {
    weights.for_each_input(outputs, [&](std::int32_t input, const auto& weight) {
      auto& line = line_of(plan, lines[input]);
      for (std::size_t i = 0; i < outputs.size(); ++i) line[i] = weight(i);
    });
  });
}

/// Reads the weights in the order in which they lie. Tile by tile, each row would be waited for.
void copy_by_input(const ByOutput& weights, const Tiling& tiling, LayerPlan& plan) {
  struct Copy {
    std::int32_t line;
    std::int32_t source;
  };
  std::vector<std::int32_t> next(weights.columns() + 1);  // Where each input's copies go.
  for (const Panel& panel : plan.panels) {
    for (int k = 0; k < kTile && (k == 0 || panel[k] != panel[k - 1]); ++k) ++next[panel[k] + 1];
  }
  std::partial_sum(next.begin(), next.end(), next.begin());
  UnsetVector<Copy> copies(next.back());
  std::vector<ByOutput::Places> sources;
  sources.reserve(plan.blocks.size());
  for_each_tile(tiling, weights.columns(), plan, [&](const auto& outputs, const auto& lines) {
    weights.for_each_group(outputs, [&](auto inputs, const ByOutput::Places& places) {
      for (const std::int32_t input : inputs) {
        copies[next[input]++] = {lines[input], static_cast<std::int32_t>(sources.size())};
      }
      sources.push_back(places);
    });
  });
  constexpr std::int32_t kAhead = 16;
  for (std::int32_t input = 0, i = 0; input < weights.columns(); ++input) {
    const auto row = weights.by_input().values(input);
    read_ahead(row.data(), row.size());
    for (; i < next[input]; ++i) {
      const Copy ahead = copies[std::min(i + kAhead, next.back() - 1)];
      __builtin_prefetch(&sources[ahead.source]);
      __builtin_prefetch(&line_of(plan, ahead.line), 0, 2);
      const auto& places = sources[copies[i].source];
      auto& line = line_of(plan, copies[i].line);
      for (int k = 0; k < kTile; ++k) line[k] = row[places[k]];
    }
  }
}

void pad_short_tiles(const Tiling& tiling, LayerPlan& plan) {
  for (std::int32_t tile = 0; tile < plan.tiles(); ++tile) {
    const std::size_t outputs = tiling.tiles[tile].outputs.size();
    for (auto line = plan.tile_start[tile] * kTile;
         outputs < kTile && line < plan.tile_start[tile + 1] * kTile; ++line) {
      std::ranges::fill(std::span(line_of(plan, line)).subspan(outputs), 0);
    }
  }
}

}  // namespace

void fill_blocks(const ByOutput& weights, const Tiling& tiling, LayerPlan& plan) {
  if (tiling.tiles.empty()) return;
  for (const Tile& tile : tiling.tiles) {
    for (const std::int32_t number : tile.panels) plan.panels.push_back(tiling.panels[number]);
    plan.tile_start.push_back(static_cast<std::int32_t>(plan.panels.size()));
  }
  plan.blocks.resize(plan.panels.size());
  (weights.is_view() ? copy_by_input : copy_by_output)(weights, tiling, plan);
  pad_short_tiles(tiling, plan);
}

}  // namespace sparseline
