#pragma once

#include <hwy/aligned_allocator.h>

#include <cstdint>
#include <mutex>
#include <vector>

namespace sparseline::cpu {

/// Blocks of one size, kept for reuse until the pool goes. Threads may share it.
class BlockPool {
 public:
  BlockPool(int rows, std::int64_t slots) : rows_(rows), floats_(rows * slots) {}

  float* take();
  void give_back(float* block);

  /// Makes every block free again, also those that an exception left behind.
  void reset();

  [[nodiscard]] int block_rows() const { return rows_; }
  [[nodiscard]] std::int64_t block_bytes() const { return floats_ * std::int64_t{sizeof(float)}; }

 private:
  int rows_;
  std::int64_t floats_;
  std::mutex mutex_;
  std::vector<hwy::AlignedFreeUniquePtr<float[]>> all_;
  std::vector<float*> free_;
};

/// Marks a place whose row has been dropped, or that never had one.
inline constexpr std::int32_t kHole = -1;

/// Rows in blocks of [slot][row].
struct RowBlocks {
  std::vector<float*> blocks;
  std::vector<std::int32_t> rows;  ///< The input row at each place of each block.

  [[nodiscard]] std::int64_t holes() const;

  /// Fills the holes with the last rows, and gives back the blocks that this empties.
  void compact(std::int64_t slots, BlockPool& pool);
};

}  // namespace sparseline::cpu
