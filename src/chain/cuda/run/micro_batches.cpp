#include "chain/cuda/run/micro_batches.hpp"

#include <algorithm>

namespace sparseline::cuda {

Activations MicroBatches::from_row(Activations lines, std::int64_t row) const {
  lines.data = static_cast<std::byte*>(lines.data) + row * lines.width * target_.element_bytes();
  return lines;
}

Operands MicroBatches::part_of(Operands whole, std::int64_t first, std::int64_t rows) const {
  whole.rows.bound = static_cast<std::int32_t>(std::min(rows, whole.rows.bound - first));
  whole.rows.marks += first;
  whole.out = from_row(whole.out, first);
  if (whole.rows.gather != nullptr) {
    whole.rows.gather += first;
  } else {
    whole.in = from_row(whole.in, first);
  }
  return whole;
}

void MicroBatches::run(std::span<const LoadedStep> steps, const Operands& whole,
                       std::int64_t at_once, const Launch& launch) {
  const std::int64_t rows = round_up(at_once, 1 << std::max(whole.in.shift, whole.out.shift));
  const auto between = [&](std::size_t step) {
    const std::int32_t width = steps[step].step.widths.back();
    return Activations{buffers_[step % 2].reserve(rows * width * target_.element_bytes()), width,
                       whole.out.shift};
  };
  // A buffer must not grow while it is in use.
  for (std::size_t step = 0; step + 1 < steps.size(); ++step) between(step);
  for (std::int64_t first = 0; first < whole.rows.bound; first += rows) {
    for (std::size_t step = 0; step < steps.size(); ++step) {
      Operands part = part_of(whole, first, rows);
      if (step > 0) {
        part.in = between(step - 1);
        part.rows.gather = nullptr;
      }
      if (step + 1 < steps.size()) part.out = between(step);
      launch({stream_.get(), target_}, steps[step], part);
    }
  }
}

void MicroBatches::run_in_halves(std::span<const LoadedStep> steps, Operands whole,
                                 const Launch& launch) {
  const std::int64_t half = round_up(ceil_div(whole.rows.bound, 2), 1 << whole.in.shift);
  meeting_.record(stream_);
  meeting_.hold(second_stream_);
  for (const LoadedStep& step : steps) {
    launch({stream_.get(), target_}, step, part_of(whole, 0, half));
    if (half < whole.rows.bound)
      launch({second_stream_.get(), target_}, step, part_of(whole, half, half));
    std::swap(whole.in, whole.out);
  }
  meeting_.record(second_stream_);
  meeting_.hold(stream_);
}

}  // namespace sparseline::cuda
