#include "chain/cuda/run/masked_start.hpp"

#include <algorithm>

namespace sparseline::cuda {
namespace {

/// Long groups spread a tile's weights over more pieces, but the warps must fill the GPU a few
/// times over, since their work differs.
int group_shift_for(std::int64_t rows, std::int32_t tiles, const Limits& limits) {
  constexpr int kWarpsWanted = 64;  // For each multiprocessor.
  constexpr int kLongest = 10;
  const bool fills =
      (rows >> kLongest) * tiles >= std::int64_t{kWarpsWanted} * limits.multiprocessors;
  return fills ? kLongest : kLongest - 1;
}

}  // namespace

MaskedRows MaskedStart::run(const LoadedStep& loaded, const SparseRows& input, RowSet rows,
                            device::Buffer<std::byte>& first, device::Buffer<std::byte>& second) {
  const auto& [step, image] = loaded;
  const MaskedLayers& layers = step.masked;
  const Queue queue{stream_.get(), target_};
  const std::int32_t input_tiles = step.widths.front() / kTile;
  const std::int32_t widest =
      std::max(input_tiles, std::ranges::max(layers, {}, &MaskedLayer::tiles).tiles);
  const MaskedRows shape{.rows = rows.bound,
                         .tiles = widest,
                         .group_shift = group_shift_for(rows.bound, widest, queue.target.limits)};
  const auto before = [&](std::size_t layer, std::int32_t tiles) {
    const std::size_t side = (layers.size() - layer) % 2;
    MaskedRows own = shape;
    own.pieces = reinterpret_cast<float*>(
        (side == 0 ? first : second).reserve(sizeof(float) * kTile * widest * rows.bound));
    own.masks = masks_[side].reserve(shape.first_word(shape.groups(), 0));
    own.tiles = tiles;
    own.packed = layer > 0;
    return own;
  };
  const std::size_t row_words = ceil_div(rows.bound, kWarp);
  stream_.clear(marked_.reserve(layers.size() * row_words), layers.size() * row_words);
  MaskedRows in = before(0, input_tiles);
  expand_masked(queue, input,
                by_row_.reserve(std::size_t{1} * rows.bound * ceil_div(input_tiles, kWarp)), in);
  for (std::size_t i = 0; i < layers.size(); ++i) {
    const MaskedRows out = before(i + 1, layers[i].tiles);
    rows.mark = static_cast<std::int32_t>(i + 1);
    run_masked(queue, {layers[i], image, in, out, marked_.get() + i * row_words, rows});
    in = out;
  }
  return in;
}

}  // namespace sparseline::cuda
