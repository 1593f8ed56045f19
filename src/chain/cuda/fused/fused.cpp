#include "chain/cuda/fused/fused.hpp"

#include <cmath>

namespace sparseline::cuda {
namespace {

// Clocks of one multiprocessor, fitted on an H100.
constexpr double kProductClocks = 1.35 / kWarp;  // With padding and bank conflicts.
constexpr double kEdgeClocks = 1.5 / kWarp;
constexpr double kEdgeWaitClocks = 140;
constexpr double kOutputClocks = 0.07;
constexpr double kLayerClocks = 1500;

const resident::Resident& as_resident(const Kernel& kernel) {
  return dynamic_cast<const resident::Resident&>(kernel);
}

double fused_seconds(const resident::LayerSize& layer, int longest, int block_rows,
                     std::int64_t rows, const Limits& limits) {
  constexpr int kThreads = kFusedWarps * kWarp;
  const int widest = std::max(layer.inputs, layer.outputs);
  if (layer.outputs > kThreads * held_outputs(block_rows) ||
      resident::resident_bytes(widest, block_rows, kFusedWarps) > limits.shared_bytes) {
    return INFINITY;
  }
  const double summing = std::max(real(layer.edges) * (kProductClocks * block_rows + kEdgeClocks),
                                  kEdgeWaitClocks * (longest + real(layer.edges) / kThreads));
  const std::int64_t waves =
      ceil_div(std::max<std::int64_t>(1, rows), block_rows * limits.multiprocessors);
  return real(waves) * (summing + kOutputClocks * block_rows * layer.outputs + kLayerClocks) /
         limits.clock;
}

}  // namespace

std::optional<Candidate> way_to_fuse(const Problem& problem, double seconds) {
  const Pattern& pattern = problem.pattern;
  const resident::Config pinned(problem.settings);
  std::optional<Candidate> best;
  for (const int rows : kFusedRows) {
    const double own =
        fused_seconds({pattern.inputs, pattern.outputs, pattern.edges},
                      pattern.fan_ins.rbegin()->first, rows, problem.rows, problem.target.limits);
    if (pinned.rows.value_or(rows) != rows || own >= seconds) continue;
    Problem unsplit = problem;
    unsplit.settings.values["resident.rows"] = rows;
    unsplit.settings.values["resident.unsplit"] = 1;
    if (!resident::choose_shape(unsplit, resident::Config(unsplit.settings))) continue;
    best = {unsplit.settings, own};
    seconds = own;
  }
  return best;
}

Cost fused_cost(const Kernel& kernel, std::int64_t rows) {
  const auto& own = as_resident(kernel);
  constexpr int kEdgeBytes = sizeof(float) + sizeof(std::uint16_t);
  return {real(own.size.edges * kEdgeBytes),
          fused_seconds(own.size, own.shape.longest, own.shape.rows, rows, kernel.target.limits)};
}

int fused_rows(const Kernel& kernel) { return as_resident(kernel).shape.rows; }

bool FusedLayers::add(const Kernel& layer, const std::byte* image) {
  const auto& kernel = as_resident(layer);
  const resident::Shape& shape = kernel.shape;
  if (count_ == kMost || (count_ > 0 && shape.rows != block_rows_)) return false;
  if (count_ == 0) inputs_ = kernel.size.inputs;
  block_rows_ = shape.rows;
  layers_[count_++] = {
      kernel.first_packs.in(image), kernel.tasks.in(image), kernel.weights.in(image),
      kernel.inputs.in(image),      kernel.bias.in(image),  kernel.epilogue,
      kernel.size.outputs,          shape.warps * kWarp,    ceil_div(kernel.size.outputs, kWarp)};
  return true;
}

}  // namespace sparseline::cuda
