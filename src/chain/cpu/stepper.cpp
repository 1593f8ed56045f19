#include "chain/cpu/stepper.hpp"

#include <algorithm>
#include <atomic>
#include <numeric>

#include "core/interrupt.hpp"

namespace sparseline::cpu {

void RowMajorScratch::reserve(const Model& model, std::int64_t rows) {
  if (std::ssize(values) >= rows * model.row_major_slots) return;
  values.resize(rows * model.row_major_slots);
  counting.resize(std::max(rows, model.widest));
  std::iota(counting.begin(), counting.end(), 0);
}

std::span<const std::uint64_t> Stepper::run(const Step& step, const RowBlocks& chunk) {
  poll_interrupt();
  std::fill_n(live_.begin(), chunk.blocks.size(), 0);
  step.outline.layout == Layout::blocked ? run_blocked(*step.kernel, chunk)
                                         : run_row_major(*step.kernel, chunk);
  return std::span(live_).first(chunk.blocks.size());
}

void Stepper::note_live(std::int64_t block, std::uint64_t rows) {
  const std::atomic_ref seen(live_[block]);
  if ((rows & ~seen.load(std::memory_order_relaxed)) != 0)
    seen.fetch_or(rows, std::memory_order_relaxed);
}

void Stepper::run_blocked(const Kernel& kernel, const RowBlocks& chunk) {
  const std::int64_t blocks = std::ssize(chunk.blocks);
  // One block at a time needs a single spare, which stays in the cache.
  const std::int64_t together = team_ || kernel.outline.heavy_parts ? blocks : 1;
  if (together > spares_) {
    pool_.take(std::span(spare_).subspan(spares_, together - spares_));
    spares_ = together;
  }
  const std::int64_t at_once = kernel.outline.blocks_at_once;
  const std::int64_t turns = ceil_div(together, at_once);
  for (std::int64_t first = 0; first < blocks; first += together) {
    for_each(std::ssize(kernel.outline.parts) * turns, [&](std::int64_t task) {
      const std::int64_t block = task % turns * at_once;
      const std::int64_t count = std::min(at_once, together - block);
      std::array<std::uint64_t, kMostBlocksAtOnce> live{};
      kernel.launch_together(task / turns,
                             {chunk.blocks.subspan(first + block, count),
                              std::span(spare_).subspan(block, count), chunk.width, live});
      for (std::int64_t i = 0; i < count; ++i) note_live(first + block + i, live[i]);
    });
    std::swap_ranges(spare_.begin(), spare_.begin() + together, chunk.blocks.begin() + first);
  }
}

/// The inputs leave the blocks first, so the outputs can go straight back into them.
void Stepper::run_row_major(const Kernel& kernel, const RowBlocks& chunk) {
  const Outline& outline = kernel.outline;
  const std::int64_t blocks = std::ssize(chunk.blocks);
  const std::int64_t rows = blocks * chunk.width;
  const std::span counting(scratch_.counting);
  const RowBlocks by_place{chunk.width, chunk.blocks, counting.first(rows)};
  const Rows<float> in{scratch_.values.data(), outline.inputs};
  const Rows<float> out{in.data + rows * in.width, outline.outputs};
  for_each(blocks, [&](std::int64_t block) {
    export_rows(by_place.block(block), {counting.first(in.width)}, in);
  });
  for_each(std::ssize(outline.parts), [&](std::int64_t i) {
    const Part& part = outline.parts[i];
    kernel.launch(i, {{in.data, in.width}, out, rows});
    for (std::int64_t block = 0; block < blocks; ++block) {
      import_rows(Rows<const float>{out.data, out.width},
                  {counting.first(out.width), part.first_slot, part.end_slot},
                  by_place.block(block));
      note_live(block, nonzero_rows(chunk.blocks[block], chunk.width, part));
    }
  });
}

}  // namespace sparseline::cpu
