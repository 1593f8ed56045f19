#include "pattern/plan_layer.hpp"

#include "core/matrix_tools.hpp"
#include "core/numbers.hpp"
#include "pattern/blocks.hpp"

namespace sparseline {
namespace {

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
