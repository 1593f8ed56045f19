#include "plan/gpu/summary.hpp"

#include <fmt/format.h>

#include "plan/gpu/cost.hpp"

namespace sparseline::plan::gpu {
namespace {

std::string describe(const Step& step, std::int64_t rows, const Target& target) {
  const int plane_rows = kPlaneColumns * target.rows_per_word();
  const char* const arithmetic = target.half ? "fp16 tensor cores" : "3 x TF32";
  if (const auto* on_chip = std::get_if<OnChipStep>(&step.kernel)) {
    const OnChipShape& shape = on_chip->shape;
    std::string family =
        shape.cluster ? fmt::format("on chip, cluster of {}", shape.parts) : "on chip";
    if (on_chip->is_cones()) family = fmt::format("{} cones on chip", shape.parts);
    return fmt::format("{}, {} rows a block, {}", family,
                       plane_rows * choose_planes(shape, step.layers(), rows, target), arithmetic);
  }
  if (const auto* resident = std::get_if<ResidentStep>(&step.kernel)) {
    const ResidentShape& shape = resident->shape;
    return fmt::format("resident, {} row{} and {} warps a block, {} window{}, pieces of {}, FMA",
                       shape.rows, shape.rows == 1 ? "" : "s", shape.warps, shape.windows,
                       shape.windows == 1 ? "" : "s", shape.longest);
  }
  if (const auto* dense = std::get_if<DenseStep>(&step.kernel)) {
    return fmt::format("dense by cuBLAS, {}", dense->split || target.half ? arithmetic : "FMA");
  }
  const auto& layer = std::get<StreamedStep>(step.kernel);
  std::vector<std::string> kernels;
  if (layer.runs.count > 0) {
    kernels.push_back(fmt::format("streamed tiles, {} rows a warp, {}",
                                  plane_rows * choose_lane_words(rows, target), arithmetic));
  }
  if (const auto* stages = std::get_if<Stages>(&layer.loose)) {
    kernels.push_back(
        fmt::format("staged, {} outputs a block, FMA", kStagedWarps * stages->quads * kQuad));
  } else if (layer.loose_outputs > 0) {
    kernels.emplace_back("gathered, FMA");
  }
  if (layer.pushed) kernels.emplace_back("pushed if the input is very sparse");
  return fmt::format("{}", fmt::join(kernels, "; "));
}

}  // namespace

StepSummary summarize(const Step& step, std::int64_t rows, const Target& target) {
  const Target own = target.for_layer(step.first_layer);
  const Cost cost = step_cost(step, rows, own);
  StepSummary summary{step.first_layer, step.layers(), describe(step, rows, own), cost.bytes,
                      cost.seconds};
  const auto* const streamed = std::get_if<StreamedStep>(&step.kernel);
  const auto* const dense = std::get_if<DenseStep>(&step.kernel);
  const bool tiles = streamed != nullptr && streamed->runs.count > 0;
  if (tiles || std::holds_alternative<OnChipStep>(step.kernel) ||
      (dense != nullptr && (dense->split || own.half))) {
    summary.arithmetic = own.half ? "FP16" : "TF32";
  }
  const bool sliced = tiles && choose_slice_rows(step.widths[0], rows, own) < rows;
  if (sliced || cost.bytes < 3 * own.limits.l2_bytes) summary.memory = "L2";
  return summary;
}

}  // namespace sparseline::plan::gpu
