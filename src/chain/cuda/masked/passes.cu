// Into masked rows from the caller's sparse ones, and out of them again.

#include "chain/cuda/expand.cuh"
#include "chain/cuda/masked/masked.hpp"
#include "kernels/cuda/math.cuh"

namespace sparseline::cuda {
namespace {

/// A block knows one row, so its bits lie as [row][tile] at first.
__global__ void __launch_bounds__(1024) expand_pieces(const SparseRows input, const MaskedRows out,
                                                      std::uint8_t* by_row, int stretch_bytes) {
  const auto row = static_cast<int>(blockIdx.x);
  const int group = row >> out.group_shift;
  uint4* const first = reinterpret_cast<uint4*>(out.pieces) +
                       4 * (out.first_piece(group, 0) + row - (group << out.group_shift)) +
                       lane_id() % 4;
  const auto tile_stride =
      static_cast<int>(4 * (out.first_piece(group, 1) - out.first_piece(group, 0)));
  std::uint8_t* const bytes = by_row + std::int64_t{row} * ceil_div(out.tiles, kWarp) * 4;
  expand_row<float>(
      input, out.tiles * kTile, stretch_bytes,
      [](unsigned slot) { return slot / kTile * kTile + place_in_piece(slot % kTile); },
      [&](unsigned number, const uint4& four) {
        const Word lanes =
            __ballot_sync(kAllLanes, Fp32::is_nonzero(four.x | four.y | four.z | four.w, 0));
        if ((lanes >> lane_id() / 4 * 4 & 0xFU) != 0) {
          first[std::int64_t{number / 4} * tile_stride] = four;
        }
        const Word pieces = __ballot_sync(kAllLanes, (lanes >> lane_id() % 8 * 4 & 0xFU) != 0);
        if (lane_id() == 0) bytes[number / kWarp] = pieces;
      });
}

/// A warp turns the bits of 32 rows by 32 tiles.
__global__ void __launch_bounds__(kUsualThreads)
    transpose_masks(const Word* by_row, const MaskedRows out) {
  const std::int64_t task = thread_in_grid() / kWarp;
  const int across = ceil_div(out.tiles, kWarp);
  const auto word = static_cast<int>(task % out.words());
  const auto first_tile = static_cast<int>(task / out.words() % across) * kWarp;
  const auto group = static_cast<int>(task / out.words() / across);
  if (group >= out.groups()) return;
  const std::int64_t row = (std::int64_t{group} * out.words() + word) * kWarp + lane_id();
  const Word tiles = row < out.rows ? by_row[row * across + first_tile / kWarp] : 0;
  Word own = 0;
#pragma unroll
  for (int tile = 0; tile < kWarp; ++tile) {
    const Word rows = __ballot_sync(kAllLanes, (tiles >> tile & 1U) != 0);
    if (tile == lane_id()) own = rows;
  }
  const int tile = first_tile + lane_id();
  if (tile < out.tiles)
    out.masks[out.first_word(group, tile) + word] = {own, static_cast<Word>(word * kWarp)};
}

/// A thread takes a piece. Neighbours take what lies side by side in the output. Only the device
/// knows how few the rows are, so a small grid loops over them.
__global__ void __launch_bounds__(kUsualThreads)
    unmask_rows(const MaskedRows in, const RowSet rows, const Activations out) {
  const int count = count_of(rows);
  const int side_by_side = out.shift == 0 ? 1 : kWarp;
  const std::int64_t end = std::int64_t{round_up(count, side_by_side)} * in.tiles;
  for (std::int64_t i = thread_in_grid(); i < end; i += std::int64_t{gridDim.x} * blockDim.x) {
    const std::int64_t strip = out.shift == 0 ? i : i / kWarp;
    const auto tile = static_cast<int>(strip % in.tiles);
    const auto row = static_cast<int>(strip / in.tiles * side_by_side + (i & (side_by_side - 1)));
    if (row >= count) continue;
    const int place = place_of(rows, row);
    const int group = place >> in.group_shift;
    const MaskWord word = in.masks[in.first_word(group, tile) + (place / kWarp & (in.words() - 1))];
    const Word bit = 1U << place % kWarp;
    std::array<Words<4>, 4> piece{};
    if ((word.rows & bit) != 0) {
      piece = reinterpret_cast<const decltype(piece)*>(
          in.pieces)[in.first_piece(group, tile) + word.before + __popc(word.rows & (bit - 1))];
    }
    auto* const to = address<Fp32, Word>(out, row, std::int64_t{tile} * kTile);
#pragma unroll
    for (int quad = 0; quad < 4; ++quad) {
      const Words<4> slots{{piece[0][quad], piece[1][quad], piece[2][quad], piece[3][quad]}};
      if (out.shift == 0) {
        reinterpret_cast<Words<4>*>(to)[quad] = slots;
        continue;
      }
#pragma unroll
      for (int k = 0; k < 4; ++k) to[(4 * quad + k) << out.shift] = slots[k];
    }
  }
}

}  // namespace

void expand_masked(const Queue& queue, const SparseRows& input, std::uint32_t* by_row,
                   const MaskedRows& out) {
  const int width = out.tiles * kTile;
  const Grid grid = expansion_grid(out.rows, 4 * width, width);
  launch(queue, grid, expand_pieces, input, out, reinterpret_cast<std::uint8_t*>(by_row),
         grid.shared_bytes);
  const std::int64_t warps = std::int64_t{out.groups()} * out.words() * ceil_div(out.tiles, kWarp);
  launch(queue, {ceil_div(warps * kWarp, kUsualThreads), kUsualThreads}, transpose_masks, by_row,
         out);
}

void unmask(const Queue& queue, const MaskedRows& in, const RowSet& rows, const Activations& out) {
  constexpr int kBlocksAtOnce = 8;
  launch(queue, {std::int64_t{kBlocksAtOnce} * queue.target.limits.multiprocessors, kUsualThreads},
         unmask_rows, in, rows, out);
}

}  // namespace sparseline::cuda
