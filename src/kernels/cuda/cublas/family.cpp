#include <algorithm>
#include <cmath>

#include "core/matrix_tools.hpp"
#include "kernels/cuda/cublas/cublas.hpp"

namespace sparseline::cuda::cublas {
namespace {

constexpr double kCallSeconds = 3e-6;
constexpr double kPassSeconds = 2e-6;
constexpr double kFmaEfficiency = 0.77;
constexpr double kTensorEfficiency = 0.9;

/// With no arrays yet, which is enough for cost().
Dense dense_for(const Problem& problem, bool tf32x3) {
  Dense dense;
  dense.target = problem.target;
  dense.inputs = problem.pattern.inputs;
  dense.outputs = problem.pattern.outputs;
  dense.gathers_rows = dense.tf32x3 = tf32x3;
  dense.by_output = tf32x3 || problem.target.element == ElementType::fp16;
  return dense;
}

bool allows_tf32(const Target& target) {
  return target.element == ElementType::fp32 && !target.strict_fp32;
}

Dense choose_dense(const Problem& problem) {
  const auto seconds = [&](bool tf32x3) {
    return dense_for(problem, tf32x3).cost(problem.rows).seconds;
  };
  const auto pinned = problem.settings.find("cublas.tf32x3");
  return dense_for(problem, allows_tf32(problem.target) &&
                                (pinned ? *pinned != 0 : seconds(true) < seconds(false)));
}

std::optional<double> estimate(const Problem& problem) {
  if (!problem.target.is_fp32_or_fp16()) return std::nullopt;
  return choose_dense(problem).cost(problem.rows).seconds;
}

std::vector<Settings> candidates(const Problem& problem) {
  SettingsGrid grid("family=cublas");
  if (allows_tf32(problem.target)) grid.by("cublas.tf32x3", {0, 1});
  return grid.points();
}

std::vector<float> split_weights(std::span<const float> weights, std::int64_t inputs) {
  std::vector<float> parts(3 * weights.size());
  for (std::int64_t i = 0; i < std::ssize(weights); ++i) {
    const std::int64_t first = i / inputs * 3 * inputs + i % inputs;
    const float upper = nearest_tf32(weights[i]);
    parts[first] = parts[first + 2 * inputs] = upper;
    parts[first + inputs] = nearest_tf32(weights[i] - upper);
  }
  return parts;
}

Packed pack(const Problem& problem, const LayerPlan& layer) {
  const auto dense = std::make_shared<Dense>(choose_dense(problem));
  Image image;
  dense->epilogue = layer.epilogue;
  dense->bare = layer.epilogue.low == -INFINITY && layer.epilogue.high == INFINITY &&
                std::ranges::count(layer.bias, 0) == layer.outputs;
  dense->bias = image.add(layer.bias);
  std::vector<float> weights =
      to_dense(dense->by_output ? layer.all_edges() : transposed(layer.all_edges()));
  if (problem.target.element == ElementType::fp16) {
    std::vector<std::uint16_t> halves(weights.size());
    std::ranges::transform(weights, halves.begin(), to_half);
    dense->weights = {image.add(std::move(halves)).bytes};
  } else {
    if (dense->tf32x3) weights = split_weights(weights, layer.inputs);
    dense->weights = {image.add(std::move(weights)).bytes};
  }
  return {dense, std::move(image)};
}

bool has_library() {
  if constexpr (kHasCuda) return is_installed();
  return false;
}

}  // namespace

double plain_seconds(const Problem& problem) {
  return dense_for(problem, false).cost(problem.rows).seconds;
}

void Dense::launch(const Call& call) const {
  if constexpr (kHasCuda) enqueue(*this, call);
}

void Dense::prepare() const {
  if constexpr (kHasCuda) start_library();
}

/// After the library's come the split rows, or the fp32 sums of an fp16 layer.
std::size_t Dense::workspace_bytes(std::int64_t rows) const {
  const std::int64_t sums = target.element == ElementType::fp16 ? outputs : 0;
  return kLibraryBytes + sizeof(float) * rows * (tf32x3 ? 3 * inputs : sums);
}

Cost Dense::cost(std::int64_t rows) const {
  const Limits& limits = target.limits;
  const double copies = tf32x3 ? 3 : 1;
  const double cells = copies * inputs * outputs;
  const double read = real(rows * inputs * target.element_bytes());
  const double written = real(rows * outputs * target.element_bytes());
  const bool tensor = by_output;
  const double lanes = tensor ? kTensorEfficiency * limits.tf32_lanes * target.rows_per_word()
                              : kFmaEfficiency * limits.fma_lanes;
  // The library works in tiles of rows, and of outputs that may be too few for the device.
  const double padded = real(rows == 1 ? 1 : round_up(rows, tensor ? 64 : 32));
  const double tiles = padded * outputs / (tensor ? 8192 : 4096);
  const double filled = std::clamp(tiles / limits.multiprocessors, 0.5, 1.0);
  const double bytes = cells * target.element_bytes() + copies * read + written;
  const double product =
      std::hypot(streaming_seconds(bytes, limits),
                 padded * cells / lanes / filled / limits.multiprocessors / limits.clock);
  const double splitting = tf32x3 ? kPassSeconds + streaming_seconds(4 * read, limits) : 0;
  const double finishing = kPassSeconds + streaming_seconds(2 * written, limits);
  return {bytes, kCallSeconds + splitting + product + finishing};
}

Description Dense::describe(std::int64_t /*rows*/) const {
  if (target.element == ElementType::fp16) return {"dense by cuBLAS, fp16 tensor cores", "FP16"};
  return tf32x3 ? Description{"dense by cuBLAS, 3 x TF32", "TF32"}
                : Description{"dense by cuBLAS, FMA"};
}

Family family() {
  return {"cublas", Layout::row_major, {"cublas.tf32x3"}, estimate, candidates, pack, has_library};
}

}  // namespace sparseline::cuda::cublas
