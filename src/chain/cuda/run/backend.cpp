#include <fmt/format.h>

#include <cstring>
#include <filesystem>
#include <map>
#include <set>

#include "chain/cuda/run/batch.hpp"
#include "chain/cuda/schedule.hpp"
#include "chain/planner.hpp"
#include "core/fail.hpp"
#include "core/parallel.hpp"
#include "device/cuda_staging.hpp"

namespace sparseline {
namespace {

using cuda::Step;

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

std::size_t image_bytes(std::span<const Step> steps) {
  std::size_t bytes = 0;
  for (const Step& step : steps) bytes += step.image.size();
  return bytes;
}

/// The first steps, as far as their images fit.
std::span<const Step> steps_within(std::span<const Step> steps, double bytes) {
  return {steps.begin(), std::ranges::find_if(steps, [&](const Step& step) {
            return (bytes -= static_cast<double>(step.image.size())) < 0;
          })};
}

/// Adds steps whose images lie one after another from there.
void add_steps(std::span<const Step> steps, const std::byte* images, cuda::Model& model) {
  for (const Step& step : steps) {
    model.steps.push_back({step, images});
    model.steps.back().step.image = {};
    if (step.kernel) step.kernel->prepare();
    images += step.image.size();
  }
}

/// The copies that put the steps' images one after another.
std::vector<device::Staging::Copy> lay_out(std::span<const Step> steps, std::byte* images) {
  std::vector<device::Staging::Copy> copies;
  for (const Step& step : steps) {
    for (const auto& piece : step.image.pieces()) {
      copies.push_back({images + piece.offset, piece.bytes.data(), piece.bytes.size()});
    }
    images += step.image.size();
  }
  return copies;
}

class CudaBackend final : public Backend {
 public:
  CudaBackend(cuda::Request request, std::span<const int> gpus)
      : request_(std::move(request)), models_(std::max<std::size_t>(1, gpus.size())) {
    for (cuda::Model& model : models_) model.target = request_.target;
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
    request_.step_bytes = allowance.shard;
    const int first_layer = model_.steps.empty() ? 0 : model_.steps.back().step.end_layer();
    planned_ = schedule(planner_.plan(layers), first_layer, request_);
  }

  void upload() override {
    const std::vector<Step> planned = std::exchange(planned_, {});
    const auto staying =
        steps_within(planned, model_.shards.empty() ? allowance_.preloaded - preloaded_bytes_ : -1);
    const auto passing = std::span(planned).subspan(staying.size());
    preloaded_bytes_ += static_cast<double>(image_bytes(staying));
    for (const Step& step : planned) widest_ = std::max(widest_, std::ranges::max(step.widths));
    std::byte* on_host = nullptr;
    if (!passing.empty()) {
      on_host = static_cast<std::byte*>(
          host_images_.emplace_back(device::allocate_pinned(image_bytes(passing))).get());
      const auto copies = lay_out(passing, on_host);
      parallel_for(std::ssize(copies), [&](std::int64_t i) {
        std::memcpy(copies[i].to, copies[i].from, copies[i].bytes);
      });
    }
    for (cuda::Model& model : models_) {
      const device::OnGpu there(model.gpu);
      const device::Stream stream;
      std::byte* const images = model.images.emplace_back(image_bytes(staying)).get();
      stagings_[model.gpu].upload(stream, lay_out(staying, images));
      add_steps(staying, images, model);
      add_shards(passing, on_host, model);
      upload_boundaries(model, stream);
      stream.wait();
    }
  }

  [[nodiscard]] double bytes_for(std::int64_t rows, const RowOverhead& overhead) const override {
    constexpr double kListBytes = 64;
    const auto padded = static_cast<double>(round_up(rows, block_rows_for(rows, model_.target)));
    // Rows leave in fp32 whatever the precision, from either of the two buffers.
    const double lines = 4 * padded * widest_;
    const double micro_batches = 2 * std::min(lines, room_in_l2(model_.target.limits));
    const double masks = model_.steps.front().step.masked.empty() ? 0 : lines / 16;
    return masks + preloaded_bytes_ + 2 * static_cast<double>(model_.shard_bytes) + 12.0 * widest_ +
           2 * lines + micro_batches + static_cast<double>(model_.workspace_bytes(rows)) +
           static_cast<double>(rows) * (kListBytes + overhead.sent);
  }

  [[nodiscard]] RebatchPoint rebatch_point(int layer) const override {
    layer = std::max(layer, static_cast<int>(model_.steps.front().step.masked.size()));
    const Step& step = std::ranges::find_if(model_.steps, [&](const cuda::LoadedStep& loaded) {
                         return loaded.step.end_layer() >= layer;
                       })->step;
    if (step.on_chip && step.on_chip->is_cones()) layer = step.end_layer();
    return {layer, step.widths[layer - step.first_layer]};
  }

  [[nodiscard]] std::shared_ptr<void> pin(std::span<const std::byte> memory) const override {
    return device::pin(memory);
  }

  [[nodiscard]] std::vector<StepSummary> steps(std::int64_t rows) const override {
    std::vector<StepSummary> summaries;
    for (const auto& loaded : model_.steps) {
      summaries.push_back(loaded.step.summary(rows));
    }
    return summaries;
  }

  [[nodiscard]] std::vector<Candidate> candidates(std::span<const Layer> layers,
                                                  std::int64_t rows) const override {
    return cuda::candidates_for(
        layers, {.target = request_.target, .rows = std::max<std::int64_t>(1, rows)});
  }

  [[nodiscard]] std::unique_ptr<Batch> make_batch(int first_droppable, int worker) const override {
    const device::OnGpu there(models_[worker].gpu);
    return cuda::make_batch(models_[worker], first_droppable);
  }

 private:
  void add_shards(std::span<const Step> steps, const std::byte* images, cuda::Model& model) const {
    add_steps(steps, images, model);
    while (!steps.empty()) {
      const auto own =
          steps.first(std::max<std::size_t>(1, steps_within(steps, allowance_.shard).size()));
      const std::size_t bytes = image_bytes(own);
      model.shards.push_back({own.front().first_layer, own.back().end_layer(), {images, bytes}});
      model.shard_bytes = std::max(model.shard_bytes, bytes);
      images += bytes;
      steps = steps.subspan(own.size());
    }
  }

  void upload_boundaries(cuda::Model& model, const device::Stream& stream) const {
    const auto upload_one = [&](const Numbering& numbering, const Step& step,
                                cuda::Boundary& boundary) {
      boundary.neurons = static_cast<std::int32_t>(numbering.slot_of.size());
      stream.upload(boundary.slot_of, numbering.slot_of);
      boundary.in_place = step.is(Layout::row_major) && model.target.element == ElementType::fp32 &&
                          numbering.is_identity();
    };
    upload_one(planner_.inputs(), model.steps.front().step, model.inputs);
    upload_one(planner_.outputs(), model.steps.back().step, model.outputs);
    stream.upload(model.input_in_slot, planner_.inputs().neurons());
  }

  cuda::Request request_;
  Planner planner_{cuda::kTilingRules};
  std::vector<Step> planned_;
  Allowance allowance_;
  double preloaded_bytes_ = 0;
  std::int32_t widest_ = 0;
  std::vector<device::Memory> host_images_;
  std::map<int, device::Staging> stagings_;  ///< By GPU.
  std::vector<cuda::Model> models_;          ///< One for each worker, with the same plan.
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

std::unique_ptr<Backend> make_cuda_backend(const EngineOptions& options, const Choices& choices,
                                           std::span<const int> gpus) {
  use_gpus(gpus);
  return std::make_unique<CudaBackend>(cuda::Request::of(cuda::Limits::here(), options, choices),
                                       gpus);
}

}  // namespace sparseline
