#include "backends/cuda/batch.hpp"
#include "core/fail.hpp"
#include "plan/gpu/schedule.hpp"
#include "plan/planner.hpp"

namespace sparseline {
namespace {

namespace gpu = plan::gpu;

gpu::Limits limits_of_gpu() {
  using device::gpu_attribute;
  const bool hopper = gpu_attribute(cudaDevAttrComputeCapabilityMajor) == 9;
  const double transfers = 2e3 * gpu_attribute(cudaDevAttrMemoryClockRate);
  return {.multiprocessors = gpu_attribute(cudaDevAttrMultiProcessorCount),
          .shared_bytes = gpu_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin),
          .largest_cluster = hopper ? 16 : 1,
          .overlaps_launches = hopper,
          .l2_bytes = static_cast<double>(gpu_attribute(cudaDevAttrL2CacheSize)),
          .memory_bandwidth = transfers * gpu_attribute(cudaDevAttrGlobalMemoryBusWidth) / 8,
          .clock = 1e3 * gpu_attribute(cudaDevAttrClockRate)};
}

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(const gpu::Target& target) { model_.target = target; }

  [[nodiscard]] std::string device_name() const override { return device::gpu_name(); }

  void plan(std::span<const Layer> layers) override {
    const int first_layer = model_.steps.empty() ? 0 : model_.steps.back().step.end_layer();
    planned_ = gpu::schedule(planner_.plan(layers), first_layer, model_.target);
  }

  void upload() override {
    std::size_t bytes = 0;
    for (const gpu::Step& step : planned_) bytes += step.image.size();
    std::byte* image = ranges_.emplace_back(bytes).get();
    for (gpu::Step& step : planned_) {
      const gpu::Image host = std::exchange(step.image, {});
      for (const auto& piece : host.pieces()) {
        stream_.copy(image + piece.offset, piece.bytes.data(), piece.bytes.size());
      }
      model_.steps.push_back({std::move(step), image});
      image += host.size();
    }
    planned_.clear();
    stream_.upload(model_.input_slots, planner_.inputs().slot_of);
    stream_.upload(model_.output_slots, planner_.outputs().slot_of);
    model_.outputs = static_cast<std::int32_t>(planner_.outputs().slot_of.size());
    stream_.wait();
  }

  [[nodiscard]] std::vector<plan::StepSummary> steps(std::int64_t rows) const override {
    std::vector<plan::StepSummary> summaries;
    for (const auto& loaded : model_.steps) {
      summaries.push_back(gpu::summarize(loaded.step, rows, model_.target));
    }
    return summaries;
  }

  [[nodiscard]] std::unique_ptr<Batch> make_batch(int first_droppable) const override {
    return cuda::make_batch(model_, first_droppable);
  }

 private:
  device::Stream stream_;
  plan::Planner planner_{gpu::kTilingRules};
  std::vector<gpu::Step> planned_;
  std::vector<device::Buffer<std::byte>> ranges_;
  cuda::Model model_;
};

}  // namespace

std::optional<std::string> why_no_cuda() { return device::why_no_gpu(); }

std::unique_ptr<Backend> make_cuda_backend(const EngineOptions& options,
                                           const gpu::Choices& choices) {
  if (const auto cause = why_no_cuda()) fail<SystemError>("CUDA is not available: {}", *cause);
  const gpu::Limits limits = limits_of_gpu();
  return std::make_unique<CudaBackend>(gpu::Target{choices.portable ? limits.portable() : limits,
                                                   choices, options.precision == Precision::fp16,
                                                   std::max<std::int64_t>(1, options.rows)});
}

}  // namespace sparseline
