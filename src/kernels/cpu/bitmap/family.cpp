#include "core/element.hpp"
#include "kernels/cpu/bitmap/bitmap.hpp"
#include "kernels/cpu/cost.hpp"
#include "kernels/cpu/sharing.hpp"

namespace sparseline::cpu::bitmap {
namespace {

constexpr double kChunkClocks = 150;  // To transpose its bits, and to start on it.

/// Whether a chunk's inputs leave room in L1. With AVX-512 and 32 KiB, those of four blocks do not.
bool has_room_in_l1(int blocks, const Target& target) {
  return real(sizeof(float)) * kChunk * blocks * target.block_rows < target.l1_bytes;
}

/// Only AVX-512 expands in one instruction.
bool expands_all(const Target& target) {
  return target.block_rows == kMostBlockRows && has_room_in_l1(kMostBlocksAtOnce, target);
}

/// Over the count of the instructions for some blocks. The sums come from L2, and so do some of a
/// chunk's inputs where they fill L1.
double block_factor(int blocks, const Target& target) {
  if (expands_all(target)) return 1.1;
  return has_room_in_l1(blocks, target) ? 1.3 : 1.65;
}

/// To expand the weights of one input for a tile. Only AVX-512 has an instruction for it.
double input_clocks(const Target& target) {
  const double vectors = 2.0 * kTile / target.block_rows;
  const auto type = static_cast<int>(target.element);
  return vectors > 1 ? vectors * std::array{3.5, 5.5, 3.0}[type] : std::array{3.5, 4.5, 2.3}[type];
}

Cost cost_of(const Problem& problem) {
  const Pattern& pattern = problem.pattern;
  const Target& target = problem.target;
  const double chunks = real(ceil_div(pattern.inputs, kChunk)) * pattern.outputs / kTile;
  const auto blocks = static_cast<int>(
      std::clamp<std::int64_t>(ceil_div(problem.rows, target.block_rows), 1, kMostBlocksAtOnce));
  const double decoding = kChunk * input_clocks(target);
  const double multiplying =
      std::min(clocks_by_edges(real(pattern.edges) / chunks, blocks), clocks_as_dense(blocks));
  return bound_by_memory(
      {chunks * (kChunkClocks + decoding + block_factor(blocks, target) * multiplying) / blocks,
       chunks * decoding, chunks * sizeof(Bits) + real(pattern.edges) * size_of(target.element)},
      problem);
}

std::optional<double> estimate(const Problem& problem) {
  return seconds_of(cost_of(problem), problem);
}

std::vector<Settings> candidates(const Problem& problem) {
  if (problem.pattern.density() < kLeastDenseShare) return {};
  const int threads = problem.target.threads;
  return SettingsGrid("family=bitmap")
      .by("bitmap.parts", {SettingsGrid::kAuto, 1, threads, 4 * threads})
      .points();
}

std::shared_ptr<const Kernel> pack(const Problem& problem, LayerPlan layer) {
  constexpr std::int64_t kWeightsPerEdge = 8;  // Zeros take some time too.
  const SparseMatrix edges = layer.all_edges();
  const auto work_before = [&](std::int32_t slot) {
    return edges.offsets()[slot] + std::int64_t{slot} * layer.inputs / kWeightsPerEdge;
  };
  const int for_threads = parts_for_threads(work_before(layer.outputs), problem.target);
  const int parts =
      problem.settings.find("bitmap.parts")
          .value_or(round_up(ceil_div(layer.outputs, kGroupTiles * kTile), for_threads));
  const auto packed = std::make_shared<Packed>();
  packed->outline = outline_of(problem, "bitmap", Layout::blocked, cost_of(problem),
                               cut_parts(layer.outputs, parts, work_before, kMostRowTiles * kTile));
  packed->outline.heavy_parts = true;
  packed->outline.blocks_at_once = kMostBlocksAtOnce;
  packed->expands_all =
      problem.settings.find("bitmap.expand").value_or(expands_all(problem.target)) != 0;
  pack_edges(edges, problem.target.element, *packed);
  packed->layer = {.inputs = layer.inputs,
                   .outputs = layer.outputs,
                   .bias = std::move(layer.bias),
                   .epilogue = layer.epilogue};
  packed->function = best_function(problem.target.element);
  return packed;
}

}  // namespace

Family family() {
  return {"bitmap", Layout::blocked, {"bitmap.parts", "bitmap.expand"}, estimate, candidates, pack};
}

}  // namespace sparseline::cpu::bitmap
