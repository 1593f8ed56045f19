#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "core/unset.hpp"
#include "pattern/epilogue.hpp"
#include "sparseline/network.hpp"

namespace sparseline {

/// The outputs in a tile, and the inputs in a panel.
inline constexpr int kTile = 16;

/// Inputs that are gathered together. A short panel repeats its last input, with zero weights.
using Panel = std::array<std::int32_t, kTile>;

/// The weights from one panel to one tile: [input][output].
struct alignas(64) Block : std::array<std::array<float, kTile>, kTile> {};

/// Where each neuron's activation is kept. Some slots only pad a tile, or the whole to a
/// multiple of kTile. They are outputs with no edges and no bias.
struct Numbering {
  std::vector<std::int32_t> slot_of;
  std::int32_t slots = 0;

  /// Gives every neuron the slot of its own number.
  static Numbering identity(std::int64_t neurons);

  /// Whether every neuron lies in the slot of its own number.
  [[nodiscard]] bool is_identity() const;

  /// The neuron in each slot, or -1.
  [[nodiscard]] std::vector<std::int32_t> neurons() const;
};

/// A layer in slots. The first outputs lie in dense tiles; the others are loose.
struct LayerPlan {
  std::int32_t inputs = 0;
  std::int32_t outputs = 0;
  std::int64_t edges = 0;

  /// Tile t sums the blocks from tile_start[t] up to tile_start[t + 1], each over its panel.
  /// Where tiles share a panel, it ends one tile and starts the next.
  std::vector<std::int32_t> tile_start{0};
  std::vector<Panel> panels{};
  UnsetVector<Block> blocks{};

  /// [loose output][input slot]
  SparseMatrix loose{};

  std::vector<float> bias{};  ///< Per output slot.
  Epilogue epilogue{};
  Activation activation{};  ///< No kernel applies this. A chain does, after the kernel.

  [[nodiscard]] std::int32_t tiles() const {
    return static_cast<std::int32_t>(tile_start.size()) - 1;
  }
  [[nodiscard]] double density() const { return static_cast<double>(edges) / inputs / outputs; }

  /// Tiled and loose edges alike: [output slot][input slot].
  [[nodiscard]] SparseMatrix all_edges() const;

  [[nodiscard]] std::int32_t first_loose() const { return tiles() * kTile; }
  [[nodiscard]] bool all_tiled() const { return loose.rows() == 0; }
  [[nodiscard]] std::span<const Panel> panels_of(std::int32_t tile) const {
    return std::span(panels).subspan(tile_start[tile], tile_start[tile + 1] - tile_start[tile]);
  }
};

}  // namespace sparseline
