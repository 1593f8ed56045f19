#include <algorithm>

#include "chain/cuda/masked/masked.hpp"

namespace sparseline::cuda {
namespace {

/// Zeros are found early or not at all, and a second packing costs memory.
constexpr std::size_t kMostMaskedLayers = 16;

bool is_whole_tile(const Panel& panel) {
  for (int k = 0; k < kTile; ++k) {
    if (panel[k] != panel[0] / kTile * kTile + k) return false;
  }
  return true;
}

int most_panels(const LayerPlan& layer) {
  std::size_t most = 0;
  for (std::int32_t tile = 0; tile < layer.tiles(); ++tile) {
    most = std::max(most, layer.panels_of(tile).size());
  }
  return round_up(static_cast<int>(most), 2);
}

/// Without a threshold, zeros only get fewer from layer to layer.
bool has_threshold(const LayerPlan& layer) {
  return layer.epilogue.low == 0 && std::ranges::max(layer.bias) <= 0 &&
         std::ranges::min(layer.bias) < 0;
}

MaskedBlock as_operands(const Block& block) {
  MaskedBlock operands{};
  for (int n = 0; n < kTile; ++n) {
    for (int k = 0; k < kTile; ++k) {
      operands[n / 8][n % 8 * 4 + k % 4][k / 4] = block[k][slot_in_column(n)];
    }
  }
  return operands;
}

MaskedLayer pack_masked_layer(const LayerPlan& layer, Image& image) {
  const int panels = most_panels(layer);
  std::vector<std::int32_t> sources;
  std::vector<MaskedBlock> blocks;
  std::vector<float> bias;
  blocks.reserve(std::size_t{1} * layer.tiles() * panels);
  for (std::int32_t tile = 0; tile < layer.tiles(); ++tile) {
    const std::int32_t last = layer.tile_start[tile + 1] - 1;
    for (std::int32_t i = 0, block = layer.tile_start[tile]; i < panels; ++i, ++block) {
      sources.push_back(layer.panels[std::min(block, last)][0] / kTile);
      blocks.push_back(block <= last ? as_operands(layer.blocks[block]) : MaskedBlock{});
    }
    for (int place = 0; place < kTile; ++place) {
      bias.push_back(layer.bias[tile * kTile + place_in_piece(place)]);
    }
  }
  return {layer.tiles(),
          panels,
          layer.epilogue,
          image.add(std::move(sources)),
          image.add(std::move(blocks)),
          image.add(std::move(bias))};
}

}  // namespace

std::size_t count_maskable(std::span<const LayerPlan> layers) {
  layers = layers.first(std::min(layers.size(), kMostMaskedLayers));
  const auto end = std::ranges::find_if_not(layers, [](const LayerPlan& layer) {
    return layer.all_tiled() && !layer.activation && has_threshold(layer) &&
           most_panels(layer) <= kMostMaskedPanels &&
           std::ranges::all_of(layer.panels, is_whole_tile);
  });
  return end - layers.begin();
}

MaskedLayers pack_masked(std::span<const LayerPlan> layers, Image& image) {
  MaskedLayers packed;
  for (const LayerPlan& layer : layers) packed.push_back(pack_masked_layer(layer, image));
  return packed;
}

bool fills_masked_launches(std::int64_t rows, std::int32_t slots) {
  constexpr std::int64_t kLeastValues = 1 << 24;
  constexpr std::int64_t kLeastRows = 1024;  // Fewer leave too few pieces to each tile's weights.
  return rows >= kLeastRows && rows * slots >= kLeastValues;
}

bool is_worth_masking(const SparseMatrix& input) {
  return fills_masked_launches(input.rows(), static_cast<std::int32_t>(input.columns())) &&
         4 * input.nonzeros() <= input.rows() * input.columns();
}

}  // namespace sparseline::cuda
