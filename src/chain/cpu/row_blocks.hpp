#pragma once

#include <array>
#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

#include "chain/cpu/arena.hpp"
#include "kernels/cpu/blocks.hpp"

namespace sparseline::cpu {

/// A bit for each row of a block that is not zero in some of the part's slots.
inline std::uint64_t nonzero_rows(const float* block, std::int64_t rows, const Part& part) {
  std::uint64_t live = 0;
  for (std::int64_t row = 0; row < rows; ++row) {
    std::int32_t slot = part.first_slot;
    while (slot < part.end_slot && block[slot * rows + row] == 0) ++slot;
    if (slot < part.end_slot) live |= std::uint64_t{1} << row;
  }
  return live;
}

/// Blocks of one size, kept for reuse until the pool goes. Threads may share it.
class BlockPool {
 public:
  BlockPool(std::int64_t floats, int threads);

  void take(std::span<float*> blocks);
  void give_back(std::span<float* const> blocks);

  /// Makes every block free again, also those that an exception left behind.
  void reset();

  /// So that this many can be in use at once with no allocation.
  void reserve(std::size_t count);

  [[nodiscard]] std::int64_t block_bytes() const { return floats_ * std::int64_t{sizeof(float)}; }

 private:
  /// A thread's own few free blocks, which need no lock and are still in its cache.
  struct alignas(128) Shelf {
    std::array<float*, 16> blocks{};
    std::size_t count = 0;
  };

  void add_block();
  Shelf& own_shelf();

  std::int64_t floats_;
  std::size_t shelf_room_;
  std::vector<Shelf> shelves_;
  std::mutex mutex_;
  Arena arena_;
  std::vector<float*> all_;
  std::vector<float*> free_;
};

/// A view of rows in blocks of [slot][row].
struct RowBlocks {
  std::int64_t width = 1;  ///< The rows in a block.
  std::span<float*> blocks{};
  std::span<std::int32_t> rows{};  ///< The input row at each place of each block, or kHole.

  [[nodiscard]] float* start(std::int64_t place) const {
    return blocks[place / width] + place % width;
  }

  [[nodiscard]] RowBlocks slice(std::int64_t first_block, std::int64_t end_block) const {
    const std::int64_t count = end_block - first_block;
    return {width, blocks.subspan(first_block, count),
            rows.subspan(first_block * width, count * width)};
  }

  [[nodiscard]] RowBlock block(std::int64_t number) const {
    return {blocks[number], rows.subspan(number * width, width)};
  }

  [[nodiscard]] std::int64_t holes() const;

  /// Fills the holes with the last rows. Blocks that this empties go back to the pool and out of
  /// the view, leaving null pointers. So do those that were null.
  void compact(std::int64_t slots, BlockPool& pool);
};

}  // namespace sparseline::cpu
