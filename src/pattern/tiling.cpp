#include "pattern/tiling.hpp"

#include <algorithm>

#include "core/numbers.hpp"
#include "pattern/distinct_keys.hpp"

namespace sparseline {
namespace {

void cut_groups_into_tiles(const ByOutput& by_output, const TilingRules& rules, Tiling& tiling) {
  Neurons inputs;
  const Groups groups = by_output.alike_outputs();
  for (std::int64_t group = 0; group < groups.size(); ++group) {
    by_output.list_inputs(groups[group].front(), inputs);
    const std::int64_t fan_in = std::ssize(inputs);
    for (auto rest = groups[group]; !rest.empty();) {
      const auto outputs = rest.first(std::min<std::size_t>(kTile, rest.size()));
      rest = rest.subspan(outputs.size());
      const auto edges = static_cast<double>(fan_in * std::ssize(outputs));
      if (fan_in >= rules.least_fan_in &&
          edges >= rules.least_fill * static_cast<double>(round_up(fan_in, kTile) * kTile)) {
        tiling.tiles.push_back({{outputs.begin(), outputs.end()}, {}});
      } else {
        tiling.loose.insert(tiling.loose.end(), outputs.begin(), outputs.end());
      }
    }
  }
  std::ranges::sort(tiling.loose);
}

/// Inputs that feed the same tiles go into the same panel, so that those tiles can share it.
void cut_inputs_into_panels(const ByOutput& by_output, Tiling& tiling) {
  std::vector<std::uint64_t> tiles_fed(by_output.columns());
  std::size_t most_panels = 0;
  Neurons inputs;
  for (const Tile& tile : tiling.tiles) {
    by_output.list_inputs(tile.outputs.front(), inputs);
    const std::uint64_t mark = splitmix64(tile.outputs.front());
    for (const std::int32_t input : inputs) tiles_fed[input] += mark;
    most_panels += ceil_div(inputs.size(), kTile);
  }
  tiling.panels.reserve(most_panels);  // The keys below point into it.
  DistinctKeys kinds;
  std::vector<std::int32_t> kin(by_output.columns());
  for (std::int32_t input = 0; input < by_output.columns(); ++input) {
    kin[input] = kinds.number_of(std::span(&tiles_fed[input], 1));
  }
  const auto by_kin = [&](std::int32_t input) { return std::pair(kin[input], input); };
  DistinctKeys known;
  for (Tile& tile : tiling.tiles) {
    by_output.list_inputs(tile.outputs.front(), inputs);
    if (!std::ranges::is_sorted(inputs, {}, by_kin)) std::ranges::sort(inputs, {}, by_kin);
    inputs.resize(round_up(inputs.size(), kTile), inputs.back());
    tile.panels.reserve(inputs.size() / kTile);
    for (std::size_t first = 0; first < inputs.size(); first += kTile) {
      std::copy_n(&inputs[first], kTile, tiling.panels.emplace_back().begin());
      tile.panels.push_back(known.number_of(std::span(tiling.panels.back())));
      tiling.panels.resize(known.size());
    }
  }
}

/// Walks from tile to tile through shared panels, so that a kernel can keep one in its registers.
void order_tiles(Tiling& tiling) {
  std::vector<std::vector<std::size_t>> users(tiling.panels.size());
  for (std::size_t tile = tiling.tiles.size(); tile-- > 0;) {
    for (const std::int32_t panel : tiling.tiles[tile].panels) users[panel].push_back(tile);
  }
  std::vector<bool> taken(tiling.tiles.size());
  const auto has_free_user = [&](std::int32_t panel) {
    while (!users[panel].empty() && taken[users[panel].back()]) users[panel].pop_back();
    return !users[panel].empty();
  };
  std::vector<Tile> ordered;
  for (std::size_t start = 0; start < taken.size(); ++start) {
    for (std::size_t next = start; !taken[next];) {
      taken[next] = true;
      Tile tile = std::move(tiling.tiles[next]);
      auto& panels = tile.panels;
      if (next != start) {
        std::iter_swap(panels.begin(), std::ranges::find(panels, ordered.back().panels.back()));
      }
      const auto others_end = panels.rend() - (panels.size() > 1 ? 1 : 0);
      if (const auto link = std::find_if(panels.rbegin(), others_end, has_free_user);
          link != others_end) {
        std::iter_swap(link, panels.rbegin());
        next = users[panels.back()].back();
      }
      ordered.push_back(std::move(tile));
    }
  }
  tiling.tiles = std::move(ordered);
}

}  // namespace

Tiling find_tiles(const ByOutput& by_output, const TilingRules& rules) {
  Tiling tiling;
  cut_groups_into_tiles(by_output, rules, tiling);
  if (tiling.tiles.empty()) return tiling;
  cut_inputs_into_panels(by_output, tiling);
  order_tiles(tiling);
  return tiling;
}

}  // namespace sparseline
