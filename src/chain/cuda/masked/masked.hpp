#pragma once

// A second packing of a network's first layers, for many rows of sparse input. It skips, row by
// row, the tiles whose inputs are all zero, and gives the same bits as the on-chip kernel.
//
// A **piece** is one row's 16 slots of one tile. Masks say which pieces are not zero, and only
// those are stored, read and multiplied. That needs layers whose panels are whole tiles of the
// layer before.

#include <optional>
#include <span>
#include <vector>

#include "chain/cuda/sparse_rows.hpp"
#include "kernels/cuda/kernel.hpp"

namespace sparseline::cuda {

inline constexpr int kMostMaskedPanels = 8;  ///< Of a tile.

/// Where a slot lies in its piece, so that lane 4g + t finds its four operands side by side.
constexpr int place_in_piece(int slot) { return slot % 4 * 4 + slot / 4; }

/// The slot of a tile that column n of the tensor cores' two products stands for. Lane 4g + t then
/// ends up with the places from 4t on.
constexpr int slot_in_column(int n) { return place_in_piece(n % 8 / 2 * 4 + n / 8 * 2 + n % 2); }

/// A block as two B operands of mma.m16n8k8, twice: [product][lane][k / 4].
struct alignas(16) MaskedBlock : std::array<std::array<std::array<float, 4>, kWarp>, 2> {};

struct MaskedLayer {
  std::int32_t tiles = 0;
  int panels = 0;  ///< Of every tile, and even. A tile with fewer repeats one, with zero weights.
  Epilogue epilogue{};
  Offset<std::int32_t> sources{};  ///< [tile][panel]: a tile of the inputs.
  Offset<MaskedBlock> blocks{};    ///< [tile][panel]
  Offset<float> bias{};            ///< [tile][place]
};

using MaskedLayers = std::vector<MaskedLayer>;

/// How many of the first layers can run so, and are likely to leave most pieces zero.
std::size_t count_maskable(std::span<const LayerPlan> layers);

MaskedLayers pack_masked(std::span<const LayerPlan> layers, Image& image);

/// Whether there are values enough to make up for a launch a layer, and for the passes around them.
bool fills_masked_launches(std::int64_t rows, std::int32_t slots);

bool is_worth_masking(const SparseMatrix& input);

/// The masks of 32 rows in one tile.
struct alignas(8) MaskWord {
  std::uint32_t rows;
  std::uint32_t before;  ///< The pieces that are stored before these, in their tile and group.
};

/// Activations, by groups of rows. One warp takes one tile of a group.
struct MaskedRows {
  float* pieces = nullptr;    ///< [group][tile][piece]
  MaskWord* masks = nullptr;  ///< [group][tile][word]
  std::int32_t rows = 0;
  std::int32_t tiles = 0;
  int group_shift = 0;  ///< log2 of the rows in a group, at most 10.
  bool packed = true;   ///< If not, a piece lies at its row's number.

  [[nodiscard]] constexpr int words() const { return (1 << group_shift) / kWarp; }
  [[nodiscard]] constexpr int groups() const { return ceil_div(rows, 1 << group_shift); }

  [[nodiscard]] constexpr std::int64_t first_word(int group, int tile) const {
    return (std::int64_t{group} * tiles + tile) * words();
  }

  /// The last group is only as long as its rows.
  [[nodiscard]] constexpr std::int64_t first_piece(int group, int tile) const {
    const int first_row = group << group_shift;
    return std::int64_t{first_row} * tiles +
           std::int64_t{tile} * std::min(1 << group_shift, rows - first_row);
  }
};

/// Writes the input's pieces, not packed. `by_row` has room for a bit for each.
void expand_masked(const Queue& queue, const SparseRows& input, std::uint32_t* by_row,
                   const MaskedRows& out);

struct MaskedCall {
  const MaskedLayer& layer;
  const std::byte* image;
  MaskedRows in;
  MaskedRows out;
  std::uint32_t* marked;  ///< A bit for each row, all clear at first.
  RowSet rows;
};

void run_masked(const Queue& queue, const MaskedCall& call);

/// Writes the listed rows with all their zeros.
void unmask(const Queue& queue, const MaskedRows& in, const RowSet& rows, const Activations& out);

}  // namespace sparseline::cuda
