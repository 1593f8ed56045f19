#include <fmt/format.h>

#include "backends/cpu/arena.hpp"
#include "backends/cpu/batch.hpp"
#include "backends/cpu/step_feed.hpp"
#include "core/parallel.hpp"
#include "device/blas.hpp"
#include "device/processor.hpp"
#include "plan/cpu/cost.hpp"
#include "plan/cpu/schedule.hpp"
#include "plan/gpu/summary.hpp"
#include "plan/space.hpp"

namespace sparseline {
namespace {

/// At the peak of planning a layer.
constexpr double kPlanningBytesPerEdge = 48;

class CpuBackend final : public Backend {
 public:
  CpuBackend(const EngineOptions& options, const plan::Choices& choices) {
    model_.target = {choices,
                     model_.kernels.block_rows,
                     thread_count(),
                     device::cache_bytes(1),
                     device::cache_bytes(2),
                     options.rows};
    model_.target.l3_bytes = device::cache_bytes(3);
  }

  [[nodiscard]] std::string device_name() const override {
    const int threads = model_.target.threads;
    return fmt::format("{}, {}, {} thread{}", device::processor_name(), model_.kernels.name,
                       threads, threads == 1 ? "" : "s");
  }

  [[nodiscard]] double free_bytes() const override { return device::available_memory(); }

  /// Nothing is copied beside the work, so one window has the room of both.
  void plan(std::span<const Layer> layers, const Allowance& allowance) override {
    model_.window_edges = 2 * allowance.window / kPlanningBytesPerEdge;
    while (!layers.empty()) {
      const auto range = plan::first_range(layers, model_.window_edges);
      for (cpu::Step& step : plan_range(range)) keep(std::move(step), allowance);
      layers = layers.subspan(range.size());
    }
  }

  [[nodiscard]] double bytes_for(std::int64_t rows, const Cargo& cargo) const override {
    const std::int64_t width = model_.kernels.block_rows;
    const std::int64_t blocks = ceil_div(rows, width);
    // Blocks that a layer writes to, and free ones on the threads' shelves.
    const std::int64_t spare = std::min(blocks, cpu::kMostChunkBlocks + 8 * model_.target.threads) +
                               std::min<std::int64_t>(blocks, 16 * model_.target.threads);
    const std::int64_t floats =
        width * ((blocks + spare) * model_.widest +
                 std::min(blocks, cpu::kMostChunkBlocks) * model_.blas_slots);
    const double window_edges =
        model_.is_resident() ? 0 : std::max(model_.window_edges, most_edges_);
    return weight_bytes_ + kPlanningBytesPerEdge * window_edges +
           static_cast<double>(cpu::Arena::most_resident_bytes(floats)) +
           static_cast<double>(rows) * (16 + cargo.parked);
  }

  [[nodiscard]] Crossing crossing(int layer) const override {
    return {layer, model_.steps[layer - 1].layer.outputs};
  }

  [[nodiscard]] std::vector<plan::StepSummary> steps(std::int64_t rows) const override {
    const plan::cpu::Target target = target_for(rows);
    std::vector<plan::StepSummary> summaries;
    for (const cpu::Step& step : model_.steps) {
      summaries.push_back(summarize(step, static_cast<int>(summaries.size()), rows, target));
    }
    return summaries;
  }

  [[nodiscard]] std::vector<plan::Candidate> candidates(std::span<const Layer> layers,
                                                        std::int64_t rows) const override {
    plan::cpu::Target target = target_for(rows);
    target.has_blas = device::blas_is_installed();
    return plan::candidates_for(layers, target);
  }

  [[nodiscard]] std::unique_ptr<Batch> make_batch(int first_droppable,
                                                  int /*worker*/) const override {
    return cpu::make_batch(model_, first_droppable);
  }

 private:
  std::vector<cpu::Step> plan_range(std::span<const Layer> layers) {
    const auto first = static_cast<int>(model_.layers.size());
    model_.layers.insert(model_.layers.end(), layers.begin(), layers.end());
    auto plans = model_.planner.plan(layers);
    plan::cpu::Target& target = model_.target;
    for (int number = first; const plan::LayerPlan& layer : plans) {
      model_.widest =
          std::max({model_.widest, std::int64_t{layer.inputs}, std::int64_t{layer.outputs}});
      most_edges_ = std::max(most_edges_, static_cast<double>(layer.edges));
      // OpenBLAS takes long to load, so it is looked for only once a layer has a use for it.
      if (plan::cpu::choose_method(layer, target.for_layer(number++)) != plan::Method::blas)
        continue;
      target.has_blas = device::blas_is_installed();
      if (!target.has_blas) continue;
      model_.blas_slots = std::max<std::int64_t>(model_.blas_slots, layer.inputs + layer.outputs);
    }
    return cpu::pack_steps(std::move(plans), first, target);
  }

  void keep(cpu::Step step, const Allowance& allowance) {
    if (model_.is_resident() && weight_bytes_ + step.weight_bytes <= allowance.resident) {
      weight_bytes_ += step.weight_bytes;
      ++model_.resident;
    } else {
      cpu::drop_weights(step);
    }
    model_.steps.push_back(std::move(step));
  }

  [[nodiscard]] plan::cpu::Target target_for(std::int64_t rows) const {
    plan::cpu::Target target = model_.target;
    target.rows = rows;
    target.clock = device::processor_clock();
    return target;
  }

  cpu::Model model_;
  double weight_bytes_ = 0;
  double most_edges_ = 0;  ///< In a layer.
};

}  // namespace

std::unique_ptr<Backend> make_cpu_backend(const EngineOptions& options,
                                          const plan::Choices& choices) {
  return std::make_unique<CpuBackend>(options, choices);
}

}  // namespace sparseline
