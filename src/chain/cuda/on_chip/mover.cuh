#pragma once

// Moves a block's rows between row-major rows in the device's memory and lines in shared memory.

#include "chain/cuda/entries.cuh"
#include "chain/cuda/on_chip/on_chip.hpp"
#include "kernels/cuda/math.cuh"

namespace sparseline::cuda {

/// The rows and tiles of one block.
struct BlockExtent {
  int first_row;
  int count;  ///< Of all live rows.
  const std::int32_t* tiles;
  int tile_count;
};

/// Transposes a tile of one fragment at a time. Lane 4c + q has slots 4q to 4q + 3 of column c.
template <class Math, int kFragments>
class Mover {
 public:
  /// Returns whether this thread loaded anything but zeros.
  __device__ bool load(const Operands& operands, const BlockExtent& extent, Word* lines) const {
    const auto starts = row_starts(operands, extent);
    Word any = 0;
    for (int first = warp_id(); first < extent.tile_count; first += kAtOnce * warp_count()) {
      const auto tiles = tiles_from(extent, first);
      std::array<std::array<Piece, kRows>, kAtOnce> pieces;
#pragma unroll
      for (int n = 0; n < kAtOnce * kRows; ++n) {
        pieces[n / kRows][n % kRows] = starts[n % kRows][4 * tiles[n / kRows]];
      }
#pragma unroll
      for (int n = 0; n < kAtOnce * kFragments; ++n) {
        const int tile = first + n / kFragments * warp_count();
        const auto words =
            skewed(to_words(&pieces[n / kFragments][n % kFragments * Math::kRowsPerWord]));
        any |= words[0] | words[1] | words[2] | words[3];
        if (tile >= extent.tile_count) continue;
#pragma unroll
        for (int j = 0; j < 4; ++j) lines[index(tile, n % kFragments, j)] = words[j];
      }
    }
    return any != 0;
  }

  /// With no `lines`, stores zeros.
  __device__ void store(const Activations& out, const BlockExtent& extent,
                        const Word* lines) const {
    for (int first = warp_id(); first < extent.tile_count; first += kAtOnce * warp_count()) {
      const auto tiles = tiles_from(extent, first);
#pragma unroll
      for (int n = 0; n < kAtOnce * kFragments; ++n) {
        const int tile = first + n / kFragments * warp_count();
        if (tile >= extent.tile_count) break;
        Words<4> words{};
#pragma unroll
        for (int j = 0; j < 4; ++j) {
          words[j] = lines != nullptr ? lines[index(tile, n % kFragments, j)] : 0;
        }
        words = skewed(words);
#pragma unroll
        for (int half = 0; half < Math::kRowsPerWord; ++half) {
          const std::int64_t to = row(extent, n % kFragments * Math::kRowsPerWord + half);
          if (to < extent.count) {
            static_cast<Piece*>(
                out.data)[to * (out.width / 4) + 4 * tiles[n / kFragments] + quad_] =
                to_piece(words, half);
          }
        }
      }
    }
  }

 private:
  using Piece = Words<4 / Math::kRowsPerWord>;  ///< Four slots of one row.
  static constexpr int kRows = kFragments * Math::kRowsPerWord;
  static constexpr int kAtOnce = 5;  ///< Tiles in flight hide the latency of memory.

  [[nodiscard]] __device__ int row(const BlockExtent& extent, int i) const {
    return extent.first_row +
           (i / Math::kRowsPerWord * kFragmentColumns + column_) * Math::kRowsPerWord +
           i % Math::kRowsPerWord;
  }

  /// The last block repeats the last row, and does not store the copies.
  [[nodiscard]] __device__ std::array<const Piece*, kRows> row_starts(
      const Operands& operands, const BlockExtent& extent) const {
    std::array<const Piece*, kRows> starts;
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      starts[i] = address<Math, const Piece>(
          operands.in, place_of(operands.rows, min(row(extent, i), extent.count - 1)), 4 * quad_);
    }
    return starts;
  }

  __device__ static std::array<int, kAtOnce> tiles_from(const BlockExtent& extent, int first) {
    std::array<int, kAtOnce> tiles;
#pragma unroll
    for (int k = 0; k < kAtOnce; ++k) {
      tiles[k] = __ldg(extent.tiles + min(first + k * warp_count(), extent.tile_count - 1));
    }
    return tiles;
  }

  // Access j of a lane is to its slot j ^ q, which puts the four quads in different banks.
  [[nodiscard]] __device__ int index(int tile, int fragment, int j) const {
    return (tile * 16 + 4 * quad_ + (j ^ quad_)) * line_words(kFragments) +
           fragment * kFragmentColumns + column_;
  }

  [[nodiscard]] __device__ Words<4> skewed(Words<4> words) const {
#pragma unroll
    for (int bit = 1; bit <= 2; ++bit) {
      const Words<4> before = words;
#pragma unroll
      for (int j = 0; j < 4; ++j) words[j] = (quad_ & bit) != 0 ? before[j ^ bit] : before[j];
    }
    return words;
  }

  __device__ static Words<4> to_words(const Piece* rows) {
    if constexpr (kIsFp16<Math>) {
      return {{__byte_perm(rows[0][0], rows[1][0], kLowHalves),
               __byte_perm(rows[0][0], rows[1][0], kHighHalves),
               __byte_perm(rows[0][1], rows[1][1], kLowHalves),
               __byte_perm(rows[0][1], rows[1][1], kHighHalves)}};
    } else {
      return rows[0];
    }
  }

  __device__ static Piece to_piece(const Words<4>& words, int half) {
    if constexpr (kIsFp16<Math>) {
      const Word halves = half == 0 ? kLowHalves : kHighHalves;
      return {{__byte_perm(words[0], words[1], halves), __byte_perm(words[2], words[3], halves)}};
    } else {
      return words;
    }
  }

  int column_ = lane_id() / 4;
  int quad_ = lane_id() % 4;
};

/// For a block that holds every slot.
template <class Math, int kFragments>
__device__ void load_sparse(const SparseRows& input, const BlockExtent& extent, Word* lines) {
  const int rows =
      min(kFragments * kFragmentColumns * Math::kRowsPerWord, extent.count - extent.first_row);
  const std::size_t vectors = extent.tile_count * 4 * line_words(kFragments);
  for_each_entry(input, extent.first_row, rows, {reinterpret_cast<uint4*>(lines), vectors},
                 [&](int row, int slot, float value) {
                   reinterpret_cast<typename Math::Element*>(
                       lines)[slot * line_words(kFragments) * Math::kRowsPerWord + row] = value;
                 });
}

}  // namespace sparseline::cuda
