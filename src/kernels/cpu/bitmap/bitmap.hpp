#pragma once

// The non-zero weights in their own type, and one bit for every weight. It is the smallest packing
// up to about 94% zeros, which suits a single row, since that waits for memory.

#include <algorithm>
#include <array>

#include "kernels/cpu/kernel.hpp"

namespace sparseline::cpu::bitmap {

/// A tile of outputs is packed this many inputs at a time.
inline constexpr int kChunk = 64;

/// A step fills 16 words, one for each output: with an fp32 weight, or with two of 16 bits.
constexpr int inputs_per_step(int weight_bytes) { return 4 / weight_bytes; }

/// The bits of one chunk. Word i has a field for each step of the inputs i, i + 16, i + 32 and
/// i + 48, and a field has the bits of each output side by side. The values follow field by field,
/// word by word and bit by bit. With this order, transposing each 16 x 16 square of bits gives the
/// inputs of each output.
struct alignas(64) Bits : std::array<std::uint64_t, kTile> {};

/// A kernel may read this far past the last value.
inline constexpr int kOverreadBytes = 64;

/// The tiles that blocks of rows take through the chunks together, and that a single row does.
inline constexpr int kGroupTiles = 32;
inline constexpr int kMostRowTiles = 4;

/// The clocks that a chunk takes on some blocks, by its edges or as a dense matrix.
constexpr double clocks_by_edges(double edges, int blocks) {
  return edges * std::max(4.0, 1.2 * blocks) + kTile * (14 + 5 * blocks);
}
constexpr double clocks_as_dense(int blocks) { return 1.1 * kChunk * kTile * blocks; }

struct Packed;

using Function = void(const Packed&, const Part&, const Blocks&);

/// For the best instruction set that this processor has.
Function* best_function(ElementType type);

struct Packed final : Kernel {
  int chunks = 0;                        ///< In a tile.
  std::vector<Bits> bits;                ///< [tile][chunk]
  std::vector<std::byte> values;         ///< Tile after tile.
  std::vector<std::int64_t> tile_start;  ///< Among the values, in bytes.
  ElementType type{};                    ///< Of the values.
  bool expands_all = false;              ///< Blocks of rows never read the values in place.
  LayerPlan layer;                       ///< With no edges.
  Function* function = nullptr;

  // NOLINTNEXTLINE(modernize-use-nodiscard)
  std::uint64_t launch(std::size_t part, const Operands& operands) const override {
    std::uint64_t live = 0;
    launch_together(part,
                    {{&operands.in.data, 1}, {&operands.out.data, 1}, operands.rows, {&live, 1}});
    return live;
  }
  void launch_together(std::size_t part, const Blocks& blocks) const override {
    function(*this, outline.parts[part], blocks);
  }

  [[nodiscard]] SparseMatrix unpack() const override;
};

/// Fills in the bits and the values. The weights must be exact in that type.
void pack_edges(const SparseMatrix& by_output, ElementType type, Packed& packed);

}  // namespace sparseline::cpu::bitmap
