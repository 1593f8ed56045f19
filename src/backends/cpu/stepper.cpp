#include "backends/cpu/stepper.hpp"

#include <algorithm>
#include <atomic>
#include <numeric>

#include "backends/cpu/layout.hpp"
#include "core/interrupt.hpp"
#include "device/blas.hpp"

namespace sparseline::cpu {

void multiply_by_blas(const Step& step, const Part& part, int rows, const float* in, float* out) {
  const int inputs = step.layer.inputs;
  device::blas_multiply({rows,
                         part.end_slot - part.first_slot,
                         inputs,
                         {in, inputs},
                         {&step.dense[std::int64_t{part.first_slot} * inputs], inputs, true},
                         out + part.first_slot,
                         step.layer.outputs});
}

void BlasScratch::reserve(const Model& model, std::int64_t rows) {
  if (std::ssize(values) >= rows * model.blas_slots) return;
  values.resize(rows * model.blas_slots);
  counting.resize(std::max(rows, model.widest));
  std::iota(counting.begin(), counting.end(), 0);
}

std::span<const std::uint64_t> Stepper::run(const Step& step, const RowBlocks& chunk) {
  poll_interrupt();
  const Kernel kernel = model_.kernels.for_width(chunk.width);
  const std::int64_t blocks = std::ssize(chunk.blocks);
  // One block at a time needs a single spare, which stays in the cache.
  const std::int64_t together = team_ || step.heavy_parts ? blocks : 1;
  if (together > spares_) {
    pool_.take(std::span(spare_).subspan(spares_, together - spares_));
    spares_ = together;
  }
  if (step.method == plan::Method::blas) sum_by_blas(step, chunk);
  std::fill_n(live_.begin(), blocks, 0);
  for (std::int64_t first = 0; first < blocks; first += together) {
    for_each(std::ssize(step.parts) * together, [&](std::int64_t task) {
      const std::int64_t block = task % together;
      const std::uint64_t live =
          kernel(step, step.parts[task / together], chunk.blocks[first + block], spare_[block]);
      const std::atomic_ref seen(live_[first + block]);
      if ((live & ~seen.load(std::memory_order_relaxed)) != 0)
        seen.fetch_or(live, std::memory_order_relaxed);
    });
    std::swap_ranges(spare_.begin(), spare_.begin() + together, chunk.blocks.begin() + first);
  }
  return std::span(live_).first(blocks);
}

/// Each thread calls the BLAS for its own part, so that two pools of threads never compete.
void Stepper::sum_by_blas(const Step& step, const RowBlocks& chunk) {
  const device::BlasThreads serial(1);
  const std::int64_t blocks = std::ssize(chunk.blocks);
  const auto rows = static_cast<int>(blocks * chunk.width);
  const std::span counting(scratch_.counting);
  const auto places = counting.first(rows);  // Each place is its own plain row.
  const RowBlocks in{chunk.width, chunk.blocks, places};
  const RowBlocks out{chunk.width, std::span(spare_).first(blocks), places};
  float* const plain_in = scratch_.values.data();
  float* const plain_out = plain_in + std::int64_t{rows} * step.layer.inputs;
  for_each(blocks, [&](std::int64_t block) {
    export_rows(in.slice(block, block + 1),
                {counting.first(step.layer.inputs), 0, step.layer.inputs}, plain_in);
  });
  for_each(std::ssize(step.parts), [&](std::int64_t i) {
    const Part& part = step.parts[i];
    multiply_by_blas(step, part, rows, plain_in, plain_out);
    for (std::int64_t block = 0; block < blocks; ++block) {
      import_rows(plain_out, {counting.first(step.layer.outputs), part.first_slot, part.end_slot},
                  out.slice(block, block + 1));
    }
  });
}

}  // namespace sparseline::cpu
