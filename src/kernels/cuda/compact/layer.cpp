#include "kernels/cuda/compact/layer.hpp"

#include <fmt/format.h>

#include <cmath>
#include <limits>

#include "core/fail.hpp"
#include "kernels/cuda/cublas/cublas.hpp"

namespace sparseline::cuda::compact {
namespace {

// Smaller parts would stay in the L2 cache, but each costs two launches and a ragged last wave.
constexpr std::int64_t kPartBytes = std::int64_t{128} << 20U;
constexpr std::int64_t kPartStrips = 512;

double dense_bytes(const Tiling& tiling) {
  return real(sizeof(Bits)) * tiling.outputs * tiling.inputs;
}

double library_seconds(const Layer& layer, std::int64_t rows) {
  if (layer.dense) return layer.dense_seconds(rows);
  return layer.dense_seconds(rows) + kLaunchSeconds +
         memory_seconds(real(layer.packed_bytes) + dense_bytes(layer.tiling), layer.target.limits);
}

bool has_library() {
  if constexpr (kHasCuda) return cublas::is_installed();
  return false;
}

/// The packing's time goes in steps, so it is followed until cuBLAS has won twice running.
std::int64_t most_direct_rows(const Layer& layer) {
  // With more, the blocks that run at once share too few inputs in the L2 cache.
  constexpr std::int64_t kVeryMany = 4096;
  // A dense copy is kept so that no call is slower than dense, so it gets the near ties.
  const double margin = layer.dense ? 1.05 : 1;
  std::int64_t last_won = 0;
  int losses = 0;
  for (std::int64_t rows = 1; rows <= kVeryMany; rows += std::clamp<std::int64_t>(rows, 1, 64)) {
    if (margin * layer.packing->seconds(rows) < library_seconds(layer, rows)) {
      last_won = rows;
      losses = 0;
    } else if (++losses == (layer.dense ? 1 : 2)) {
      break;
    }
  }
  return last_won;
}

int strips_of_a_part(const Tiling& tiling) {
  const std::int64_t strip_bytes = std::int64_t{tiling.strip_tiles()} * kTileWeights * sizeof(Bits);
  const int parts =
      ceil_div(tiling.strips(), std::clamp<std::int64_t>(kPartBytes / strip_bytes, 1, kPartStrips));
  return ceil_div(tiling.strips(), parts);
}

std::vector<Bits> padded_copy(const Source& source, int stride) {
  std::vector<Bits> copy(static_cast<std::size_t>(source.tiling.outputs) * stride);
  for (std::int64_t output = 0; output < source.tiling.outputs; ++output) {
    std::copy_n(source.weights[output], source.tiling.inputs, &copy[output * stride]);
  }
  return copy;
}

Packed assemble(const Family& family, const Source& source, std::unique_ptr<Packing> packing,
                Image image) {
  const auto layer = std::make_shared<Layer>();
  layer->target = source.target;
  layer->target.limits.overlaps_launches &= source.settings.find("compact.overlap") != 0;
  layer->family = family.name;
  layer->packing = std::move(packing);
  layer->tiling = source.tiling;
  layer->packed_bytes = image.size();
  layer->part_strips =
      source.settings.find("compact.part_strips").value_or(strips_of_a_part(source.tiling));
  layer->epilogue = source.epilogue;
  if (std::ranges::count(source.bias, 0) < std::ssize(source.bias)) {
    layer->bias = image.add(std::vector(source.bias.begin(), source.bias.end()));
  }
  layer->direct_rows = std::numeric_limits<std::int64_t>::max();
  if (has_library()) {
    if (source.keep_dense) layer->dense = image.add(padded_copy(source, layer->padded_inputs()));
    const auto pinned = source.settings.find("compact.direct_rows");
    layer->direct_rows = pinned ? *pinned : most_direct_rows(*layer);
  }
  return {layer, std::move(image)};
}

}  // namespace

Packed pack_layer(std::span<const Family> families, const Source& source) {
  // With many rows the formats hardly differ, so the few rows that may also come decide.
  const std::int64_t rows = std::min<std::int64_t>(source.rows, 32);
  std::vector<std::pair<double, const Family*>> ranking;
  for (const Family& family : families) {
    const auto seconds = family.estimate(source, rows);
    if (seconds)
      ranking.emplace_back(source.settings.allows(family.name) ? *seconds : INFINITY, &family);
  }
  std::ranges::sort(ranking);
  for (const auto& [seconds, family] : ranking) {
    Image image;
    auto packing = family->pack(source, image);
    if (packing) return assemble(*family, source, std::move(packing), std::move(image));
  }
  fail("no format takes a layer of {} inputs and {} outputs", source.tiling.inputs,
       source.tiling.outputs);
}

void Layer::launch(const Call& call) const {
  if constexpr (kHasCuda) enqueue(*this, call);
}

void Layer::prepare() const {
  if constexpr (kHasCuda) {
    if (has_library()) cublas::start_library();
  }
}

double Layer::dense_seconds(std::int64_t rows) const {
  constexpr double kEfficiency = 0.8;
  constexpr double kLeastSeconds = 4e-6;
  const Limits& limits = target.limits;
  const double bytes = dense_bytes(tiling);
  const double products = bytes / sizeof(Bits) * real(rows);
  const double rate = kEfficiency * 2 * limits.tf32_lanes * limits.multiprocessors * limits.clock;
  return kLaunchSeconds +
         std::max({kLeastSeconds, bytes / (0.87 * limits.memory_bandwidth), products / rate});
}

bool Layer::is_bare() const {
  return !bias && epilogue.low == -INFINITY && epilogue.high == INFINITY;
}

Layer::Workspace Layer::workspace(std::int64_t rows) const {
  const std::size_t library = round_up(sizeof(Bits) * rows * padded_inputs(), kWorkspaceAlignment);
  const std::size_t direct = library + packing->workspace_bytes(std::min(rows, direct_rows));
  if (rows <= direct_rows) return {library, library, library, direct};
  const std::size_t part = library + cublas::kLibraryBytes;
  const std::size_t sums =
      part + (dense ? 0 : sizeof(Bits) * kTileWeights * part_strips * tiling.strip_tiles());
  const std::size_t sum_rows = is_bare() ? 0 : std::min<std::int64_t>(rows, kSumRows);
  return {library, part, sums,
          std::max(direct, sums + sizeof(float) * sum_rows * part_strips * kTileOutputs)};
}

std::size_t Layer::workspace_bytes(std::int64_t rows) const { return workspace(rows).end; }

Cost Layer::cost(std::int64_t rows) const {
  return {real(packed_bytes) + real(sizeof(Bits) * rows) * (tiling.inputs + tiling.outputs),
          rows <= direct_rows ? packing->seconds(rows) : library_seconds(*this, rows)};
}

Description Layer::describe(std::int64_t rows) const {
  if (rows <= direct_rows) return packing->describe(rows);
  return {dense ? "the dense copy, by cuBLAS" : fmt::format("{}, expanded for cuBLAS", family),
          "FP16"};
}

}  // namespace sparseline::cuda::compact
