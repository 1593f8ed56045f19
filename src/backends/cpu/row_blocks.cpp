#include "backends/cpu/row_blocks.hpp"

#include <algorithm>
#include <new>

#include "core/numbers.hpp"
#include "core/parallel.hpp"

namespace sparseline::cpu {

float* BlockPool::take() {
  const std::scoped_lock lock(mutex_);
  if (!free_.empty()) {
    float* const block = free_.back();
    free_.pop_back();
    return block;
  }
  auto block = hwy::AllocateAligned<float>(floats_);
  if (!block) throw std::bad_alloc();
  return all_.emplace_back(std::move(block)).get();
}

void BlockPool::give_back(float* block) {
  const std::scoped_lock lock(mutex_);
  free_.push_back(block);
}

void BlockPool::reset() {
  free_.clear();
  for (const auto& block : all_) free_.push_back(block.get());
}

std::int64_t RowBlocks::holes() const { return std::ranges::count(rows, kHole); }

void RowBlocks::compact(std::int64_t slots, BlockPool& pool) {
  const std::int64_t width = pool.block_rows();
  const auto start = [&](std::int64_t place) { return blocks[place / width] + place % width; };
  struct Move {
    float* to;
    const float* from;
  };
  const std::int64_t live = std::ssize(rows) - holes();
  std::vector<Move> moves;
  std::int64_t last = std::ssize(rows) - 1;
  for (std::int64_t place = 0; place < live; ++place) {
    if (rows[place] != kHole) continue;
    while (rows[last] == kHole) --last;
    moves.push_back({start(place), start(last)});
    std::swap(rows[place], rows[last]);
  }
  // A few slots at a time, so that rows of one block find each other's cache lines.
  constexpr std::int64_t kSlotsAtOnce = 64;
  parallel_ranges(moves.empty() ? 0 : slots, kSlotsAtOnce,
                  [&](std::int64_t begin, std::int64_t end) {
                    for (const auto [to, from] : moves) {
                      for (std::int64_t at = begin * width; at < end * width; at += width) {
                        to[at] = from[at];
                      }
                    }
                  });
  while (std::ssize(blocks) > ceil_div(live, width)) {
    pool.give_back(blocks.back());
    blocks.pop_back();
  }
  rows.resize(blocks.size() * width);
}

}  // namespace sparseline::cpu
