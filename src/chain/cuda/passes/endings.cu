#include "chain/cuda/passes/passes.hpp"
#include "kernels/cuda/stretch.cuh"

namespace sparseline::cuda {
namespace {

__global__ void sigmoid_values(const Activations lines, int rows) {
  for_stretch(
      rows, lines.width,
      [&](std::int64_t row, int slot) { return *address<Fp32>(lines, row, slot); },
      [&](std::int64_t row, int slot, float value) {
        *address<Fp32>(lines, row, slot) = 1 / (1 + expf(-value));
      });
}

/// A warp takes a row.
__global__ void softmax_rows(const Activations lines, int rows, bool logarithm) {
  if (thread_in_grid() / kWarp >= rows) return;
  float* const row = address<Fp32>(lines, thread_in_grid() / kWarp, 0);
  float peak = -INFINITY;
  for (int i = lane_id(); i < lines.width; i += kWarp) peak = fmaxf(peak, row[i]);
  for (int other = 1; other < kWarp; other *= 2) {
    peak = fmaxf(peak, __shfl_xor_sync(kAllLanes, peak, other));
  }
  float total = 0;
  for (int i = lane_id(); i < lines.width; i += kWarp) total += expf(row[i] - peak);
  for (int other = 1; other < kWarp; other *= 2) {
    total += __shfl_xor_sync(kAllLanes, total, other);
  }
  for (int i = lane_id(); i < lines.width; i += kWarp) {
    row[i] = logarithm ? row[i] - peak - logf(total) : expf(row[i] - peak) / total;
  }
}

}  // namespace

void end_rows(const Queue& queue, Ending ending, const Activations& lines, std::int32_t rows) {
  if (ending == Ending::sigmoid) {
    launch(queue, stretch_grid(rows, lines.width), sigmoid_values, lines, rows);
  } else if (ending != Ending::none) {
    launch(queue, stretch_grid(rows, 1), softmax_rows, lines, rows, ending == Ending::log_softmax);
  }
}

}  // namespace sparseline::cuda
