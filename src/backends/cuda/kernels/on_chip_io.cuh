#pragma once

// Moves a block's rows between plain rows in the device's memory and lines in shared memory.

#include "backends/cuda/kernels/entries.cuh"
#include "backends/cuda/kernels/precision.cuh"

namespace sparseline::cuda {

/// The rows and tiles of one block.
struct BlockWindow {
  int first_row;
  int count;  ///< Of all live rows.
  const std::int32_t* tiles;
  int tile_count;
};

/// Transposes a tile of one plane at a time. Lane 4c + q has slots 4q to 4q + 3 of column c.
template <class Math, int kPlanes>
class Mover {
 public:
  /// Returns whether this thread loaded anything but zeros.
  __device__ bool load(const Transfer& transfer, const BlockWindow& window, Word* lines) const {
    const auto starts = row_starts(transfer, window);
    Word any = 0;
    for (int first = warp_id(); first < window.tile_count; first += kAtOnce * warp_count()) {
      const auto tiles = tiles_from(window, first);
      std::array<std::array<Piece, kRows>, kAtOnce> pieces;
#pragma unroll
      for (int n = 0; n < kAtOnce * kRows; ++n) {
        pieces[n / kRows][n % kRows] = starts[n % kRows][4 * tiles[n / kRows]];
      }
#pragma unroll
      for (int n = 0; n < kAtOnce * kPlanes; ++n) {
        const int tile = first + n / kPlanes * warp_count();
        const auto words = skewed(to_words(&pieces[n / kPlanes][n % kPlanes * Math::kRowsPerWord]));
        any |= words[0] | words[1] | words[2] | words[3];
        if (tile >= window.tile_count) continue;
#pragma unroll
        for (int j = 0; j < 4; ++j) lines[index(tile, n % kPlanes, j)] = words[j];
      }
    }
    return any != 0;
  }

  /// With no `lines`, stores zeros.
  __device__ void store(const Lines& out, const BlockWindow& window, const Word* lines) const {
    for (int first = warp_id(); first < window.tile_count; first += kAtOnce * warp_count()) {
      const auto tiles = tiles_from(window, first);
#pragma unroll
      for (int n = 0; n < kAtOnce * kPlanes; ++n) {
        const int tile = first + n / kPlanes * warp_count();
        if (tile >= window.tile_count) break;
        Words<4> words{};
#pragma unroll
        for (int j = 0; j < 4; ++j) {
          words[j] = lines != nullptr ? lines[index(tile, n % kPlanes, j)] : 0;
        }
        words = skewed(words);
#pragma unroll
        for (int half = 0; half < Math::kRowsPerWord; ++half) {
          const std::int64_t to = row(window, n % kPlanes * Math::kRowsPerWord + half);
          if (to < window.count) {
            static_cast<Piece*>(out.data)[to * (out.width / 4) + 4 * tiles[n / kPlanes] + quad_] =
                to_piece(words, half);
          }
        }
      }
    }
  }

 private:
  using Piece = Words<4 / Math::kRowsPerWord>;  ///< Four slots of one row.
  static constexpr int kRows = kPlanes * Math::kRowsPerWord;
  static constexpr int kAtOnce = 5;  ///< Tiles in flight hide the latency of memory.

  [[nodiscard]] __device__ int row(const BlockWindow& window, int i) const {
    return window.first_row +
           (i / Math::kRowsPerWord * gpu::kPlaneColumns + column_) * Math::kRowsPerWord +
           i % Math::kRowsPerWord;
  }

  /// The last block repeats the last row, and does not store the copies.
  [[nodiscard]] __device__ std::array<const Piece*, kRows> row_starts(
      const Transfer& transfer, const BlockWindow& window) const {
    std::array<const Piece*, kRows> starts;
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      starts[i] = address<Math, const Piece>(
          transfer.in, place_of(transfer.live, min(row(window, i), window.count - 1)), 4 * quad_);
    }
    return starts;
  }

  __device__ static std::array<int, kAtOnce> tiles_from(const BlockWindow& window, int first) {
    std::array<int, kAtOnce> tiles;
#pragma unroll
    for (int k = 0; k < kAtOnce; ++k) {
      tiles[k] = __ldg(window.tiles + min(first + k * warp_count(), window.tile_count - 1));
    }
    return tiles;
  }

  // Access j of a lane is to its slot j ^ q, which puts the four quads in different banks.
  [[nodiscard]] __device__ int index(int tile, int plane, int j) const {
    return (tile * 16 + 4 * quad_ + (j ^ quad_)) * gpu::line_words(kPlanes) +
           plane * gpu::kPlaneColumns + column_;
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
    if constexpr (Math::kHalf) {
      return {{__byte_perm(rows[0][0], rows[1][0], kLowHalves),
               __byte_perm(rows[0][0], rows[1][0], kHighHalves),
               __byte_perm(rows[0][1], rows[1][1], kLowHalves),
               __byte_perm(rows[0][1], rows[1][1], kHighHalves)}};
    } else {
      return rows[0];
    }
  }

  __device__ static Piece to_piece(const Words<4>& words, int half) {
    if constexpr (Math::kHalf) {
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
template <class Math, int kPlanes>
__device__ void load_sparse(const SparseRows& input, const BlockWindow& window, Word* lines) {
  constexpr int kAtOnce = 12;
  constexpr int kLanes = 16;  // To a row.
  const auto thread = static_cast<int>(threadIdx.x);
  const int rows =
      min(kPlanes * gpu::kPlaneColumns * Math::kRowsPerWord, window.count - window.first_row);
  for (int i = thread; i < window.tile_count * 4 * gpu::line_words(kPlanes);
       i += warp_count() * gpu::kWarp)
    reinterpret_cast<uint4*>(lines)[i] = {};
  __syncthreads();
  for (int row = thread / kLanes; row < rows; row += warp_count() * gpu::kWarp / kLanes) {
    auto* const column = reinterpret_cast<typename Math::Element*>(lines) + row;
    const std::int64_t begin = input.offsets[window.first_row + row];
    const auto count = static_cast<int>(input.offsets[window.first_row + row + 1] - begin);
    for (int first = thread % kLanes; first < count; first += kLanes * kAtOnce) {
      const Entries<kAtOnce> entries(input, begin, count, first, kLanes);
      entries.for_each([&](int slot, float value) {
        column[slot * gpu::line_words(kPlanes) * Math::kRowsPerWord] = value;
      });
    }
  }
}

}  // namespace sparseline::cuda
