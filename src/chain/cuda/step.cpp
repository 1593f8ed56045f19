#include "chain/cuda/step.hpp"

#include <fmt/core.h>

#include "chain/cuda/fused/fused.hpp"

namespace sparseline::cuda {
namespace {

/// Of a step with a kernel.
std::int64_t rows_at_once(const Step& step, std::int64_t rows) {
  return step.takes_micro_batches() ? step.config.micro_batch_rows(std::ranges::max(step.widths),
                                                                   rows, step.kernel->target)
                                    : std::max<std::int64_t>(1, rows);
}

}  // namespace

std::int64_t ChainConfig::micro_batch_rows(std::int64_t width, std::int64_t rows,
                                           const Target& target) const {
  rows = std::max<std::int64_t>(rows, 1);
  const std::int64_t block = block_rows_for(rows, target);
  const auto fitting =
      static_cast<std::int64_t>(room_in_l2(target.limits) / real(width * target.element_bytes())) /
      block * block;
  const std::int64_t most = micro_batch.value_or(fitting);
  return most > 0 && most < rows ? round_up(ceil_div(rows, ceil_div(rows, most)), block) : rows;
}

bool Step::fuses(std::int64_t rows) const {
  return can_fuse &&
         (config.fuse || fused_cost(*kernel, rows).seconds < kernel->cost(rows).seconds);
}

Cost Step::cost(std::int64_t rows) const {
  if (on_chip) return on_chip_cost(on_chip->shape, layers(), rows, on_chip->target);
  if (fuses(rows)) return fused_cost(*kernel, rows);
  const std::int64_t launches =
      std::max<std::int64_t>(1, ceil_div(rows, rows_at_once(*this, rows)));
  Cost cost{kernel->cost(rows).bytes,
            real(launches) * kernel->cost(ceil_div(rows, launches)).seconds};
  if (activation) {
    const Target& target = kernel->target;
    const double bytes = 2 * real(rows) * widths.back() * target.element_bytes();
    cost.bytes += bytes;
    cost.seconds += real(launches) * kLaunchSeconds + memory_seconds(bytes, target.limits);
  }
  return cost;
}

StepSummary Step::summary(std::int64_t rows) const {
  auto [text, arithmetic] = on_chip ? describe(*on_chip, layers(), rows) : kernel->describe(rows);
  const bool fused = fuses(rows);
  if (fused) text = fmt::format("fused, {} rows a block, FMA", fused_rows(*kernel));
  if (activation) text += ", then " + activation.name();
  if (pushed) text += "; pushed if the input is very sparse";
  if (!masked.empty())
    text += fmt::format("; masked to layer {} if the input is sparse", masked.size());
  const Limits& limits = on_chip ? on_chip->target.limits : kernel->target.limits;
  const auto [bytes, seconds] = cost(rows);
  const bool in_l2 = bytes < 3 * limits.l2_bytes || (kernel && rows_at_once(*this, rows) < rows);
  return {first_layer, layers(), text, bytes, seconds, arithmetic, in_l2 ? "L2" : "DRAM", fused};
}

}  // namespace sparseline::cuda
