// Every weight, zeros too, by OpenBLAS.

#include <cmath>

#include "core/matrix_tools.hpp"
#include "core/parallel.hpp"
#include "device/blas.hpp"
#include "kernels/cpu/cost.hpp"
#include "kernels/cpu/sharing.hpp"

namespace sparseline::cpu::openblas {
namespace {

constexpr double kWeightClocks = 1.02;
constexpr double kPackingClocks = 1;  // For each weight, in each call.
constexpr double kLineClocks = 12;
constexpr double kCallClocks = 6000;
constexpr std::int64_t kMostCallRows = 1024;

/// The library's own threads share their packing, but in shorter work they would fight with ours.
constexpr double kOwnThreadsClocks = 1e8;

struct Packed final : Kernel {
  std::vector<float> weights;  ///< [output][input], which the library reads faster for one row.
  std::vector<float> bias;
  Epilogue epilogue{};
  int block_rows = 0;

  /// Each thread calls the library for its own part, so that two pools of threads never compete.
  // NOLINTNEXTLINE(modernize-use-nodiscard)
  std::uint64_t launch(std::size_t part, const Operands& operands) const override {
    const Part own{outline.parts[part].first_slot,
                   std::min(outline.parts[part].end_slot, operands.out.width)};
    const device::BlasThreads serial(1);
    multiply(own, operands);
    bool live = false;
    for (std::int64_t row = 0; row < operands.rows; ++row) live = finish(own, operands.out, row);
    return live ? 1 : 0;
  }

  [[nodiscard]] bool launch_on_own_threads(const Operands& operands) const override {
    const double clocks = outline.cost.block_clocks * real(operands.rows) / block_rows;
    if (clocks < kOwnThreadsClocks * thread_count()) return false;
    const device::BlasThreads team(thread_count());
    const Part whole{0, operands.out.width};
    multiply(whole, operands);
    parallel_shares(operands.rows, [&](std::int64_t row) { finish(whole, operands.out, row); });
    return true;
  }

  void multiply(const Part& part, const Operands& operands) const {
    const auto& [in, out, rows] = operands;
    device::blas_multiply(
        {static_cast<int>(rows),
         part.end_slot - part.first_slot,
         in.width,
         {in.data, static_cast<int>(in.stride)},
         {&weights[std::int64_t{part.first_slot} * outline.inputs], outline.inputs, true},
         out.data + part.first_slot,
         static_cast<int>(out.stride)});
  }

  /// Turns a row's sums into outputs. Returns whether any is not zero.
  // NOLINTNEXTLINE(modernize-use-nodiscard)
  bool finish(const Part& part, const Rows<float>& out, std::int64_t row) const {
    const auto [low, high, bias_always] = epilogue;
    // A sum that must not get the bias equals this. No sum equals NaN.
    const float unbiased = bias_always ? NAN : 0;
    float* const sums = out.data + row * out.stride;
    int live = 0;
    for (std::int32_t slot = part.first_slot, end = part.end_slot; slot < end; ++slot) {
      const float own_bias = bias[slot];
      const float sum = sums[slot] + (sums[slot] == unbiased ? 0 : own_bias);
      const float raised = sum < low ? low : sum;
      sums[slot] = raised > high ? high : raised;
      live |= sums[slot] != 0 ? 1 : 0;
    }
    return live != 0;
  }
};

Cost cost_of(const Problem& problem) {
  const Pattern& pattern = problem.pattern;
  const Target& target = problem.target;
  const double blocks =
      real(ceil_div(std::clamp<std::int64_t>(problem.rows, 1, kMostCallRows), target.block_rows));
  const double lines = pattern.inputs * (2.0 + target.threads) + 2.0 * pattern.outputs;
  return bound_by_memory({pattern.cells() * (kWeightClocks + kPackingClocks / blocks) +
                              lines * kLineClocks + kCallClocks,
                          dense_row_clocks(problem) + kCallClocks, sizeof(float) * pattern.cells()},
                         problem);
}

std::optional<double> estimate(const Problem& problem) {
  if (problem.target.element != ElementType::fp32) return std::nullopt;
  return seconds_of(cost_of(problem), problem);
}

std::vector<Settings> candidates(const Problem& problem) {
  if (problem.pattern.density() < kLeastDenseShare) return {};
  return SettingsGrid("family=openblas").by("openblas.parts", {1, problem.target.threads}).points();
}

std::shared_ptr<const Kernel> pack(const Problem& problem, LayerPlan layer) {
  const auto packed = std::make_shared<Packed>();
  const int parts = problem.settings.find("openblas.parts")
                        .value_or(parts_for_threads(dense_work(problem.pattern), problem.target));
  packed->outline = outline_of(problem, "dense by OpenBLAS", Layout::row_major, cost_of(problem),
                               cut_parts(layer.outputs, parts, std::identity{}));
  packed->weights = to_dense(layer.all_edges());
  packed->bias = std::move(layer.bias);
  packed->epilogue = layer.epilogue;
  packed->block_rows = problem.target.block_rows;
  return packed;
}

}  // namespace

Family family() {
  return {"openblas", Layout::row_major,        {"openblas.parts"}, estimate, candidates,
          pack,       device::blas_is_installed};
}

}  // namespace sparseline::cpu::openblas
