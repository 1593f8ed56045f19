#include <fmt/format.h>

#include <filesystem>
#include <set>

#include "backends/cuda/batch.hpp"
#include "core/fail.hpp"
#include "device/cublas.hpp"
#include "plan/gpu/cost.hpp"
#include "plan/gpu/schedule.hpp"
#include "plan/gpu/summary.hpp"
#include "plan/planner.hpp"
#include "plan/space.hpp"

namespace sparseline {
namespace {

namespace gpu = plan::gpu;

gpu::Limits limits_of_gpu() {
  using device::gpu_attribute;
  const int major = gpu_attribute(cudaDevAttrComputeCapabilityMajor);
  const bool hopper = major == 9;
  // The cards for data centres have tensor cores eight times as fast as their FMA; others' match
  // it.
  const bool data_centre =
      major <= 10 && (major > 8 || gpu_attribute(cudaDevAttrComputeCapabilityMinor) == 0);
  const int fma_lanes = major == 8 && data_centre ? 64 : 128;
  const double transfers = 2e3 * gpu_attribute(cudaDevAttrMemoryClockRate);
  return {.multiprocessors = gpu_attribute(cudaDevAttrMultiProcessorCount),
          .shared_bytes = gpu_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin),
          .largest_cluster = hopper ? 16 : 1,
          .overlaps_launches = hopper,
          .l2_bytes = static_cast<double>(gpu_attribute(cudaDevAttrL2CacheSize)),
          .memory_bandwidth = transfers * gpu_attribute(cudaDevAttrGlobalMemoryBusWidth) / 8,
          .clock = 1e3 * gpu_attribute(cudaDevAttrClockRate),
          .fma_lanes = fma_lanes,
          .tf32_lanes = data_centre ? 8 * fma_lanes : fma_lanes};
}

/// It is made current before anything is asked of it, so that no other is started or judged.
void use_gpu(int gpu) {
  const int count = device::gpu_count();
  if (count > 0 && gpu >= count)
    fail<SystemError>("there is no GPU {}: this machine shows {}, from 0", gpu, count);
  if (count > 0) device::check(cudaSetDevice(gpu));
  device::require_gpu();
}

/// The first stays current. Workers share one plan, so their GPUs must be alike.
void use_gpus(std::span<const int> gpus) {
  if (gpus.empty()) device::require_gpu();
  std::set<std::string> models;
  for (const int gpu : gpus) {
    use_gpu(gpu);
    models.insert(device::gpu_name());
  }
  if (gpus.size() > 1) use_gpu(gpus.front());
  if (models.size() > 1)
    fail("the GPUs must be of one model, but are {}", fmt::join(models, " and "));
}

std::size_t image_bytes(std::span<const gpu::Step> steps) {
  std::size_t bytes = 0;
  for (const gpu::Step& step : steps) bytes += step.image.size();
  return bytes;
}

/// The first steps, as far as their images fit.
std::span<const gpu::Step> steps_within(std::span<const gpu::Step> steps, double bytes) {
  return {steps.begin(), std::ranges::find_if(steps, [&](const gpu::Step& step) {
            return (bytes -= static_cast<double>(step.image.size())) < 0;
          })};
}

/// Adds steps whose images lie one after another from there.
void add_steps(std::span<const gpu::Step> steps, const std::byte* images, cuda::Model& model) {
  for (const gpu::Step& step : steps) {
    model.steps.push_back({{step.first_layer, step.widths, step.edges, step.kernel, {}}, images});
    images += step.image.size();
  }
}

/// Calls copy(to, from, bytes) to put the steps' images one after another.
void lay_out(std::span<const gpu::Step> steps, std::byte* images, const auto& copy) {
  for (const gpu::Step& step : steps) {
    for (const auto& piece : step.image.pieces()) {
      copy(images + piece.offset, piece.bytes.data(), piece.bytes.size());
    }
    images += step.image.size();
  }
}

class CudaBackend final : public Backend {
 public:
  CudaBackend(const gpu::Target& target, std::span<const int> gpus)
      : models_(std::max<std::size_t>(1, gpus.size())) {
    model_.target = target;
    for (std::size_t i = 0; i < gpus.size(); ++i) models_[i].gpu = gpus[i];
  }

  [[nodiscard]] std::string device_name() const override { return device::gpu_name(); }

  [[nodiscard]] std::string software() const override {
    int driver = 0;
    device::check(cudaDriverGetVersion(&driver));
    return fmt::format("CUDA {}.{}, with a driver for {}.{}", CUDART_VERSION / 1000,
                       CUDART_VERSION % 1000 / 10, driver / 1000, driver % 1000 / 10);
  }

  [[nodiscard]] double free_bytes() const override {
    double least = INFINITY;
    for (const cuda::Model& model : models_) {
      const device::OnGpu there(model.gpu);
      least = std::min(least, static_cast<double>(device::free_gpu_bytes()));
    }
    return least;
  }

  void plan(std::span<const Layer> layers, const Allowance& allowance) override {
    allowance_ = allowance;
    model_.target.step_bytes = allowance.window;
    const int first_layer = model_.steps.empty() ? 0 : model_.steps.back().step.end_layer();
    const auto plans = planner_.plan(layers);
    planned_ = gpu::schedule(plans, first_layer, model_.target);
    // cuBLAS takes long to load, so it is looked for only once a layer has a use for it.
    const auto is_dense = [](const gpu::Step& step) {
      return std::holds_alternative<gpu::DenseStep>(step.kernel);
    };
    if (std::ranges::none_of(planned_, is_dense)) return;
    model_.uses_blas = model_.target.limits.has_blas = device::Cublas::is_installed();
    if (!model_.uses_blas) planned_ = gpu::schedule(plans, first_layer, model_.target);
  }

  void upload() override {
    const std::vector<gpu::Step> planned = std::exchange(planned_, {});
    const auto staying =
        steps_within(planned, model_.windows.empty() ? allowance_.resident - resident_bytes_ : -1);
    const auto passing = std::span(planned).subspan(staying.size());
    resident_bytes_ += static_cast<double>(image_bytes(staying));
    for (const gpu::Step& step : planned)
      widest_ = std::max(widest_, std::ranges::max(step.widths));
    std::byte* on_host = nullptr;
    if (!passing.empty()) {
      on_host = static_cast<std::byte*>(
          host_images_.emplace_back(device::allocate_pinned(image_bytes(passing))).get());
      lay_out(passing, on_host, [](std::byte* to, const std::byte* from, std::size_t bytes) {
        std::copy_n(from, bytes, to);
      });
    }
    for (cuda::Model& model : models_) {
      const device::OnGpu there(model.gpu);
      const device::Stream stream;
      model.target = model_.target;
      model.uses_blas = model_.uses_blas;
      std::byte* const images = model.images.emplace_back(image_bytes(staying)).get();
      lay_out(staying, images, std::bind_front(&device::Stream::copy, &stream));
      add_steps(staying, images, model);
      add_windows(passing, on_host, model);
      upload_boundaries(model, stream);
      stream.wait();
    }
  }

  [[nodiscard]] double bytes_for(std::int64_t rows, const Cargo& cargo) const override {
    constexpr double kListBytes = 64;
    constexpr double kBlasWorkspace = 0x1p25;
    const auto padded = static_cast<double>(round_up(rows, gpu::choose_pitch(rows, model_.target)));
    // Rows leave in fp32 whatever the precision, from either of the two buffers.
    const double lines = 4 * padded * widest_;
    const double slices = 2 * std::min(lines, gpu::most_slice_bytes(model_.target));
    return resident_bytes_ + 2 * static_cast<double>(model_.window_bytes) + 12.0 * widest_ +
           2 * lines + slices + (model_.uses_blas ? 3 * lines + kBlasWorkspace : 0) +
           static_cast<double>(rows) * (kListBytes + cargo.sent);
  }

  [[nodiscard]] Crossing crossing(int layer) const override {
    const gpu::Step& step = std::ranges::find_if(model_.steps, [&](const cuda::LoadedStep& loaded) {
                              return loaded.step.end_layer() >= layer;
                            })->step;
    const auto* const on_chip = std::get_if<gpu::OnChipStep>(&step.kernel);
    if (on_chip != nullptr && on_chip->is_cones()) layer = step.end_layer();
    return {layer, step.widths[layer - step.first_layer]};
  }

  [[nodiscard]] std::shared_ptr<void> pin(std::span<const std::byte> memory) const override {
    return device::pin(memory);
  }

  [[nodiscard]] std::vector<plan::StepSummary> steps(std::int64_t rows) const override {
    std::vector<plan::StepSummary> summaries;
    for (const auto& loaded : model_.steps) {
      summaries.push_back(gpu::summarize(loaded.step, rows, model_.target));
    }
    return summaries;
  }

  [[nodiscard]] std::vector<plan::Candidate> candidates(std::span<const Layer> layers,
                                                        std::int64_t rows) const override {
    gpu::Target target{model_.target.limits, {}, model_.target.half, rows};
    target.limits.has_blas = device::Cublas::is_installed();
    return plan::candidates_for(layers, target);
  }

  [[nodiscard]] std::unique_ptr<Batch> make_batch(int first_droppable, int worker) const override {
    const device::OnGpu there(models_[worker].gpu);
    return cuda::make_batch(models_[worker], first_droppable);
  }

 private:
  void add_windows(std::span<const gpu::Step> steps, const std::byte* images,
                   cuda::Model& model) const {
    add_steps(steps, images, model);
    while (!steps.empty()) {
      const auto own =
          steps.first(std::max<std::size_t>(1, steps_within(steps, allowance_.window).size()));
      const std::size_t bytes = image_bytes(own);
      model.windows.push_back({own.front().first_layer, own.back().end_layer(), {images, bytes}});
      model.window_bytes = std::max(model.window_bytes, bytes);
      images += bytes;
      steps = steps.subspan(own.size());
    }
  }

  void upload_boundaries(cuda::Model& model, const device::Stream& stream) const {
    const auto upload_one = [&](const plan::Numbering& numbering, const gpu::Step& step,
                                cuda::Boundary& boundary) {
      boundary.neurons = static_cast<std::int32_t>(numbering.slot_of.size());
      stream.upload(boundary.slot_of, numbering.slot_of);
      boundary.in_place = step.takes_any_pitch() && !model.target.half && numbering.is_identity();
    };
    upload_one(planner_.inputs(), model.steps.front().step, model.inputs);
    upload_one(planner_.outputs(), model.steps.back().step, model.outputs);
    stream.upload(model.input_in_slot, planner_.inputs().neurons());
  }

  plan::Planner planner_{gpu::kTilingRules};
  std::vector<gpu::Step> planned_;
  Allowance allowance_;
  double resident_bytes_ = 0;
  std::int32_t widest_ = 0;
  std::vector<device::Memory> host_images_;
  std::vector<cuda::Model> models_;  ///< One for each worker, with the same plan.
  cuda::Model& model_ = models_.front();
};

}  // namespace

bool has_cuda_driver() {
  std::error_code absent;
  // Asking CUDA would start the driver. The second is how WSL has its GPU.
  return std::filesystem::exists("/dev/nvidiactl", absent) ||
         std::filesystem::exists("/dev/dxg", absent);
}

std::optional<std::string> why_no_cuda() { return device::why_no_gpu(); }

void use_nth_gpu(int number) { use_gpu(number % std::max(1, device::gpu_count())); }

std::unique_ptr<Backend> make_cuda_backend(const EngineOptions& options,
                                           const plan::Choices& choices,
                                           std::span<const int> gpus) {
  use_gpus(gpus);
  const gpu::Limits limits = limits_of_gpu();
  return std::make_unique<CudaBackend>(
      gpu::Target{choices.portable ? limits.portable() : limits, choices,
                  options.precision == Precision::fp16, std::max<std::int64_t>(1, options.rows)},
      gpus);
}

}  // namespace sparseline
