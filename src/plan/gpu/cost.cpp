#include "plan/gpu/cost.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "core/numbers.hpp"
#include "plan/gpu/unstructured_cost.hpp"

namespace sparseline::plan::gpu {
namespace {

// Fitted on an H100 with tools/kernel_sweep. Other cards scale them by their own limits.
constexpr double kMemoryEfficiency = 0.78;
constexpr double kL2BytesPerClock = 27;      // Per multiprocessor, while all are reading.
constexpr double kPortBytesPerClock = 25;    // For one multiprocessor alone.
constexpr double kRemoteBytesPerClock = 11;  // From the shared memory of a cluster.
constexpr double kSharedBytesPerClock = 66;
constexpr double kRecordClocks = 95;  // Of a scheduler, for each record
constexpr double kPlaneClocks = 55;   // and for each of its planes.
constexpr double kBarrierClocks = 300;
constexpr double kClusterBarrierClocks = 800;
constexpr double kBlockSeconds = 2e-6;
constexpr double kLaunchSeconds = 3e-6;
constexpr double kRoundTripSeconds = 45e-6;
constexpr double kGatheredMisses = 0.82;  // The share of gathered lines that L1 does not have.
constexpr double kPushedInputClocks = 500;
constexpr double kSliceShareOfL2 = 0.65;  // For the outputs; the inputs leave as they are read.
constexpr double kStreamedBytesPerClock = 15;  // Read and written through L2.
constexpr int kSchedulers = 4;

double real(std::int64_t count) { return static_cast<double>(count); }

double memory_seconds(double bytes, const Limits& limits) {
  return bytes / (kMemoryEfficiency * limits.memory_bandwidth);
}

double l2_seconds(double bytes, const Limits& limits) {
  return bytes / (kL2BytesPerClock * limits.multiprocessors * limits.clock);
}

std::int64_t strips(std::int64_t rows, const Target& target) {
  return ceil_div(rows, choose_lane_words(rows, target) * kPlaneColumns * target.rows_per_word());
}

double record_clocks(int planes, const Target& target) {
  return (kRecordClocks + kPlaneClocks * planes) * (target.half ? 0.65 : 1);
}

Cost gathered_cost(std::int64_t edges, std::int64_t rows, const Target& target) {
  const double lines = real(edges) * real(round_up(rows, 8)) * target.element_bytes();
  return {real(edges) * sizeof(Edge),
          kLaunchSeconds + kGatheredMisses * l2_seconds(lines, target.limits)};
}

Cost staged_cost(std::int64_t edges, std::int64_t groups, double lines, std::int64_t rows,
                 const Target& target) {
  const Limits& limits = target.limits;
  const std::int64_t blocks = groups * ceil_div(rows, kStageLineBytes / target.element_bytes());
  const double clocks = kStageLineBytes / real(groups) *
                        (real(edges) / kSharedBytesPerClock + lines / kPortBytesPerClock);
  const double waves = real(ceil_div(blocks, limits.multiprocessors));
  return {real(edges) * sizeof(Edge),
          kLaunchSeconds + waves * (kBlockSeconds + clocks / limits.clock)};
}

struct LooseChoice {
  int quads;  ///< 0 for the gathered kernel.
  double seconds;
};

LooseChoice best_loose(const SparseMatrix& loose, const Target& target) {
  LooseChoice best{0, target.choices.loose == LooseKernel::staged
                          ? std::numeric_limits<double>::infinity()
                          : gathered_cost(loose.nonzeros(), target.rows, target).seconds};
  for (const int quads : kStagedQuads) {
    const std::int64_t groups = ceil_div(loose.rows(), kStagedWarps * quads * kQuad);
    // The distinct inputs of a group, if its edges fall at random.
    const double inputs = real(loose.columns());
    const double lines =
        real(groups) * inputs * -std::expm1(-real(loose.nonzeros()) / real(groups) / inputs);
    const double seconds =
        staged_cost(loose.nonzeros(), groups, lines, target.rows, target).seconds;
    if (seconds < best.seconds) best = {quads, seconds};
  }
  return best;
}

Cost layer_cost(const StreamedStep& step, std::int64_t slots_moved, std::int64_t rows,
                const Target& target) {
  Cost loose;
  if (const auto* stages = std::get_if<Stages>(&step.loose)) {
    loose = staged_cost(step.loose_edges, stages->groups, real(stages->lines), rows, target);
  } else if (step.loose_outputs > 0) {
    loose = gathered_cost(step.loose_edges, rows, target);
  }
  const Cost tiles = streamed_cost(step.record_count, slots_moved, rows, target);
  return {tiles.bytes + loose.bytes, step.runs.count > 0 ? tiles.seconds + loose.seconds
                                                         : std::max(tiles.seconds, loose.seconds)};
}

}  // namespace

Cost on_chip_cost(const OnChipShape& shape, int planes, int layers, std::int64_t rows,
                  const Target& target) {
  const Limits& limits = target.limits;
  if (on_chip_bytes(shape.slots, planes) > limits.shared_bytes) {
    return {0, std::numeric_limits<double>::infinity()};
  }
  const std::int64_t blocks =
      shape.parts * ceil_div(rows, planes * kPlaneColumns * target.rows_per_word());
  // A cluster lies within one group of multiprocessors, which leaves some of them over.
  const int at_once = shape.cluster && shape.parts > 2
                          ? std::max(1, limits.multiprocessors / shape.parts - 1) * shape.parts
                          : limits.multiprocessors;
  const double records = shape.records * shape.warps;
  const double weights = records * record_bytes(target.half);
  const double held = 4.0 * shape.slots * planes * kPlaneColumns;
  const double remote = shape.cluster ? held * (shape.parts - 1) / shape.parts : 0;
  const auto wave_seconds = [&](std::int64_t active) {
    const double clocks =
        records * record_clocks(planes, target) / kSchedulers + remote / kRemoteBytesPerClock;
    const double layer =
        std::max(clocks / limits.clock, l2_seconds(real(active) * weights, limits)) +
        (shape.cluster ? kClusterBarrierClocks : kBarrierClocks) / limits.clock;
    return kBlockSeconds + layers * layer + 2 * held / kL2BytesPerClock / limits.clock;
  };
  const double last_wave = blocks % at_once == 0 ? 0 : wave_seconds(blocks % at_once);
  return {shape.parts * (2 * real(rows) * shape.slots * target.element_bytes() + layers * weights),
          kLaunchSeconds + real(blocks / at_once) * wave_seconds(at_once) + last_wave};
}

int choose_planes(const OnChipShape& shape, int layers, std::int64_t rows, const Target& target) {
  const auto seconds = [&](int planes) {
    return on_chip_cost(shape, planes, layers, rows, target).seconds;
  };
  if (target.choices.planes && std::isfinite(seconds(*target.choices.planes))) {
    return *target.choices.planes;
  }
  int best = 1;
  for (int planes = 2; planes <= kMostPlanes; ++planes) {
    if (seconds(planes) < seconds(best)) best = planes;
  }
  return best;
}

Cost on_chip_cost(const OnChipShape& shape, int layers, std::int64_t rows, const Target& target) {
  return on_chip_cost(shape, choose_planes(shape, layers, rows, target), layers, rows, target);
}

int cone_warps(const Target& target) { return target.choices.cone_warps.value_or(kOnChipWarps); }

int cone_slots(const Target& target) {
  const int round = cone_warps(target) * kTile;
  const int fitting = target.limits.shared_bytes * cone_warps(target) / kOnChipWarps /
                      on_chip_bytes(1, kMostPlanes);
  return target.choices.cone_slots.value_or(
      std::min(fitting, std::max(1, fitting / round) * round + kTile));
}

Cost streamed_cost(std::int64_t records, std::int64_t slots_moved, std::int64_t rows,
                   const Target& target) {
  const Limits& limits = target.limits;
  const std::int64_t slice = choose_slice_rows(slots_moved / 2, rows, target);
  const double slices = real(ceil_div(rows, slice));
  const double weights = real(records) * record_bytes(target.half);
  const double lines = real(rows) * real(slots_moved) * target.element_bytes();
  const double bytes = lines + slices * weights;
  const double moving =
      stays_in_l2(slots_moved / 2, slice, target)
          ? bytes / (kStreamedBytesPerClock * limits.multiprocessors * limits.clock)
          : memory_seconds(bytes, limits);
  const double clocks = real(records * strips(rows, target)) *
                        record_clocks(choose_lane_words(rows, target), target) / kSchedulers /
                        limits.multiprocessors;
  return {lines + weights, slices * kLaunchSeconds + std::max(moving, clocks / limits.clock)};
}

Cost step_cost(const Step& step, std::int64_t rows, const Target& target) {
  if (const auto* on_chip = std::get_if<OnChipStep>(&step.kernel)) {
    return on_chip_cost(on_chip->shape, step.layers(), rows, target);
  }
  const LayerSize size{step.widths[0], step.widths[1], step.edges};
  if (const auto* resident = std::get_if<ResidentStep>(&step.kernel)) {
    return choose_grid(size, resident->shape, rows, target).cost;
  }
  if (const auto* dense = std::get_if<DenseStep>(&step.kernel)) {
    return dense_cost(size, dense->split, rows, target);
  }
  return layer_cost(std::get<StreamedStep>(step.kernel), size.inputs + size.outputs, rows, target);
}

double streamed_seconds(const LayerPlan& layer, const Target& target) {
  const std::int64_t slots = layer.inputs + layer.outputs;
  const double tiles = streamed_cost(std::ssize(layer.blocks), slots, target.rows, target).seconds;
  if (layer.all_tiled()) return tiles;
  // Loose outputs need their rows in lines, which neither the caller nor most other steps keep.
  const double layouts =
      2 * (kLaunchSeconds +
           memory_seconds(real(target.rows * slots * target.element_bytes()), target.limits));
  return (layer.tiles() > 0 ? tiles : 0) + layouts + best_loose(layer.loose, target).seconds;
}

int choose_run_tiles(const LayerPlan& layer, const Target& target) {
  // A run gathers one panel more than it has tiles, but short runs keep more warps busy.
  const std::int64_t blocks_per_tile = ceil_div(std::ssize(layer.blocks), layer.tiles());
  return target.choices.run_tiles.value_or(
      static_cast<int>(ceil_div<std::int64_t>(16 / target.rows_per_word(), blocks_per_tile)));
}

const Runs& choose_runs(const StreamedStep& step, std::int64_t rows, const Target& target) {
  const std::int64_t warps = strips(rows, target) * step.runs.count;
  const bool starved = target.choices.single_tiles.value_or(
      warps < std::int64_t{kSchedulers} * target.limits.multiprocessors);
  return starved && step.single_tiles.count > 0 ? step.single_tiles : step.runs;
}

int choose_lane_words(std::int64_t rows, const Target& target) {
  return target.choices.lane_words.value_or(rows > std::int64_t{16} * target.rows_per_word() ? 4
                                                                                             : 2);
}

int choose_pitch(std::int64_t rows, const Target& target) {
  const std::uint64_t line = kStageLineBytes / target.element_bytes();
  return target.choices.pitch.value_or(
      static_cast<int>(std::clamp(std::bit_ceil<std::uint64_t>(rows), line, 8 * line)));
}

double most_slice_bytes(const Target& target) { return kSliceShareOfL2 * target.limits.l2_bytes; }

bool stays_in_l2(std::int64_t width, std::int64_t rows, const Target& target) {
  return real(rows * width * target.element_bytes()) <= most_slice_bytes(target);
}

std::int64_t choose_slice_rows(std::int64_t width, std::int64_t rows, const Target& target) {
  rows = std::max<std::int64_t>(rows, 1);
  const std::int64_t pitch = choose_pitch(rows, target);
  const auto fitting =
      static_cast<std::int64_t>(most_slice_bytes(target) / real(width * target.element_bytes())) /
      pitch * pitch;
  const std::int64_t most = target.choices.slice_rows.value_or(fitting);
  return most > 0 && most < rows ? round_up(ceil_div(rows, ceil_div(rows, most)), pitch) : rows;
}

int stage_inputs(const Target& target) {
  constexpr int kMost = 768;  // More would leave L1 too small for the edges in flight.
  return std::min(kMost, target.limits.shared_bytes / 2 / kStageLineBytes - 1);
}

int choose_staged_quads(const SparseMatrix& loose, const Target& target) {
  if (target.choices.loose == LooseKernel::gathered) return 0;
  return target.choices.quads.value_or(best_loose(loose, target).quads);
}

bool choose_push(const Step& step, const SparseMatrix& input, const Target& target) {
  const auto* layer = std::get_if<StreamedStep>(&step.kernel);
  if (layer == nullptr || !layer->pushed) return false;
  const Limits& limits = target.limits;
  const double fan_out = real(layer->loose_edges) / step.widths[0];
  const int warps =
      std::min(32, limits.shared_bytes / (4 * step.widths[1])) * limits.multiprocessors;
  const double pushing =
      std::max(l2_seconds(real(input.nonzeros()) * fan_out * sizeof(Edge), limits),
               real(input.nonzeros()) * std::ceil(fan_out / kWarp) * kPushedInputClocks /
                   limits.clock / real(std::min<std::int64_t>(warps, input.rows())));
  const auto passes = [&](int count, int width) {
    return memory_seconds(count * real(input.rows()) * width * target.element_bytes(), limits);
  };
  return target.choices.push.value_or(pushing + passes(3, step.widths[1]) <
                                      passes(3, step.widths[0]) +
                                          step_cost(step, input.rows(), target).seconds);
}

double merge_seconds(std::int32_t width, std::int64_t rows, const Target& target) {
  return kRoundTripSeconds +
         memory_seconds(real(rows) * width * target.element_bytes(), target.limits);
}

}  // namespace sparseline::plan::gpu
