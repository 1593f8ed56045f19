#include "pattern/plan_layer.hpp"

#include "core/matrix_tools.hpp"
#include "core/numbers.hpp"

namespace sparseline {
namespace {

void fill_blocks(const ByOutput& by_output, const Tiling& tiling, LayerPlan& plan) {
  std::size_t blocks = 0;
  for (const Tile& tile : tiling.tiles) blocks += tile.panels.size();
  plan.panels.reserve(blocks);
  plan.blocks.reserve(blocks);
  std::vector<std::int32_t> place(by_output.columns());
  for (const Tile& tile : tiling.tiles) {
    if (&tile != &tiling.tiles.back()) by_output.prefetch((&tile + 1)->outputs.front());
    const std::size_t first = plan.blocks.size();
    for (const std::int32_t number : tile.panels) {
      const Panel& panel = tiling.panels[number];
      // Backwards, so that an input repeated as padding keeps its first place.
      for (int k = kTile - 1; k >= 0; --k) {
        place[panel[k]] = static_cast<std::int32_t>((plan.blocks.size() - first) * kTile + k);
      }
      plan.panels.push_back(panel);
      plan.blocks.emplace_back();
    }
    by_output.for_each_input(tile.outputs, [&](std::int32_t input, const auto& weight) {
      auto& row = plan.blocks[first + place[input] / kTile][place[input] % kTile];
      for (std::size_t column = 0; column < tile.outputs.size(); ++column)
        row[column] = weight(column);
    });
    plan.tile_start.push_back(static_cast<std::int32_t>(plan.blocks.size()));
  }
}

Numbering number_outputs(const Tiling& tiling, std::int64_t neurons) {
  Numbering numbering{std::vector<std::int32_t>(neurons)};
  for (const Tile& tile : tiling.tiles) {
    std::int32_t slot = numbering.slots;
    for (const std::int32_t output : tile.outputs) numbering.slot_of[output] = slot++;
    numbering.slots += kTile;
  }
  for (const std::int32_t output : tiling.loose) numbering.slot_of[output] = numbering.slots++;
  numbering.slots = round_up(numbering.slots, kTile);
  return numbering;
}

}  // namespace

LayerPlan plan_layer(const ByOutput& weights, std::span<const float> bias, const Epilogue& epilogue,
                     const TilingRules& rules, Numbering& outputs) {
  const Tiling tiling = find_tiles(weights, rules);
  outputs = number_outputs(tiling, weights.rows());
  LayerPlan plan;
  plan.outputs = outputs.slots;
  plan.edges = weights.nonzeros();
  fill_blocks(weights, tiling, plan);
  plan.loose = weights.select(tiling.loose);
  plan.bias.resize(outputs.slots);
  for (std::int64_t output = 0; output < weights.rows() && !bias.empty(); ++output) {
    plan.bias[outputs.slot_of[output]] = bias[bias.size() == 1 ? 0 : output];
  }
  plan.epilogue = epilogue;
  return plan;
}

void link(LayerPlan& plan, const Numbering& inputs) {
  plan.inputs = inputs.slots;
  for (Panel& panel : plan.panels) {
    for (std::int32_t& input : panel) input = inputs.slot_of[input];
  }
  const SparseMatrix loose = plan.loose;
  plan.loose = build_rows(plan.outputs - plan.first_loose(), inputs.slots,
                          [&](std::int64_t row, RowBuilder& builder) {
                            if (row >= loose.rows()) return;
                            const auto indices = loose.indices(row);
                            for (std::size_t i = 0; i < indices.size(); ++i) {
                              builder.add(inputs.slot_of[indices[i]], loose.values(row)[i]);
                            }
                          });
}

}  // namespace sparseline
