#pragma once

// The cost model: predicted bytes and seconds for each kernel family, and the choices that follow.

#include <cstdint>
#include <span>

#include "plan/gpu/step.hpp"
#include "plan/layer_plan.hpp"

namespace sparseline::plan::gpu {

struct Cost {
  double bytes = 0;  ///< To and from the device's memory, counting each activation and weight once.
  double seconds = 0;
};

/// The time is infinite if the planes do not fit in shared memory.
Cost on_chip_cost(const OnChipShape& shape, int planes, int layers, std::int64_t rows,
                  const Target& target);

int choose_planes(const OnChipShape& shape, int layers, std::int64_t rows, const Target& target);

/// With the best number of planes.
Cost on_chip_cost(const OnChipShape& shape, int layers, std::int64_t rows, const Target& target);

int cone_warps(const Target& target);

/// The width at which every warp of a cone has the same number of tiles and the most planes fit,
/// with one more tile for the inputs.
int cone_slots(const Target& target);

/// The tiles of one layer, streamed.
Cost streamed_cost(std::int64_t records, std::int64_t slots_moved, std::int64_t rows,
                   const Target& target);

Cost step_cost(const Step& step, std::int64_t rows, const Target& target);

/// A whole layer by the streamed, staged and gathered kernels, at the target's rows.
double streamed_seconds(const LayerPlan& layer, const Target& target);

int choose_run_tiles(const LayerPlan& layer, const Target& target);

/// Both kinds of run give the same bits.
const Runs& choose_runs(const StreamedStep& step, std::int64_t rows, const Target& target);

int choose_lane_words(std::int64_t rows, const Target& target);

/// The rows that lie side by side for each slot between streamed layers.
int choose_pitch(std::int64_t rows, const Target& target);

/// Of one layer's outputs, if they are to stay in L2.
double most_slice_bytes(const Target& target);

/// Whether a streamed layer's outputs can wait in L2 for the next layer.
bool stays_in_l2(std::int64_t width, std::int64_t rows, const Target& target);

/// The rows to take through consecutive streamed layers at once, so that they stay in L2.
std::int64_t choose_slice_rows(std::int64_t width, std::int64_t rows, const Target& target);

int stage_inputs(const Target& target);

/// The staged kernel's quads per warp, or 0 if the gathered kernel is faster.
int choose_staged_quads(const SparseMatrix& loose, const Target& target);

/// Whether to walk the non-zeros of the input. Every loose kernel gives the same bits.
bool choose_push(const Step& step, const SparseMatrix& input, const Target& target);

/// One search for duplicate rows.
double merge_seconds(std::int32_t width, std::int64_t rows, const Target& target);

}  // namespace sparseline::plan::gpu
