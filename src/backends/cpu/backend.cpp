#include <fmt/format.h>

#include "backends/cpu/batch.hpp"
#include "core/numbers.hpp"
#include "core/parallel.hpp"
#include "device/processor.hpp"

namespace sparseline {
namespace {

class CpuBackend final : public Backend {
 public:
  [[nodiscard]] std::string device_name() const override {
    const int threads = thread_count();
    return fmt::format("{}, {}, {} thread{}", device::processor_name(), model_.kernels.name,
                       threads, threads == 1 ? "" : "s");
  }

  void plan(std::span<const Layer> layers) override {
    for (auto& layer : model_.planner.plan(layers)) model_.layers.push_back(std::move(layer));
  }

  [[nodiscard]] std::vector<plan::StepSummary> steps(std::int64_t rows) const override {
    // A core does two vector FMAs a clock at best, which is one edge for a whole block of rows.
    constexpr double kClocksPerTiledWeight = 1.2;
    constexpr double kClocksPerLooseEdge = 3;
    const int block_rows = model_.kernels.block_rows;
    const auto rounds = static_cast<double>(ceil_div(ceil_div(rows, block_rows), thread_count()));
    const double clock = device::processor_clock();
    std::vector<plan::StepSummary> steps;
    for (const plan::LayerPlan& layer : model_.layers) {
      const auto tiled = static_cast<double>(layer.blocks.size() * plan::kTile * plan::kTile);
      const auto loose = static_cast<double>(layer.loose.nonzeros());
      const char* family = layer.tiles() > 0 ? "tiles and loose outputs" : "loose outputs";
      if (layer.all_tiled()) family = "tiles";
      steps.push_back(
          {static_cast<int>(steps.size()), 1,
           fmt::format("{}, {} rows a block, FMA", family, block_rows),
           4 * (static_cast<double>(rows * (layer.inputs + layer.outputs)) + tiled + 2 * loose),
           rounds * (kClocksPerTiledWeight * tiled + kClocksPerLooseEdge * loose) / clock});
    }
    return steps;
  }

  [[nodiscard]] std::unique_ptr<Batch> make_batch(int first_droppable) const override {
    return cpu::make_batch(model_, first_droppable);
  }

 private:
  cpu::Model model_;
};

}  // namespace

std::unique_ptr<Backend> make_cpu_backend() { return std::make_unique<CpuBackend>(); }

}  // namespace sparseline
