#include <fmt/format.h>

#include <cmath>
#include <limits>
#include <numeric>

#include "core/parallel.hpp"
#include "kernels/cuda/delta/format.hpp"

namespace sparseline::cuda::delta {
namespace {

using compact::Source;

constexpr std::array kGapWidths{2, 4, 8};
constexpr int kMostRuns = 1024;

/// More outputs than this for each multiprocessor are cut into more pieces.
constexpr int kUsualPieceOutputs = 1024;

/// The rows of one launch, for a call with this many.
int launch_rows(const Shape& shape, std::int64_t rows, const Limits& limits) {
  int chosen = 1;
  for (const int count : kRowCounts) {
    if (count < 2 * rows && shape.shared_bytes(count) <= limits.shared_bytes) chosen = count;
  }
  return chosen;
}

double seconds_of(const Shape& shape, std::int64_t rows, const Limits& limits) {
  // Fitted on an H100. Lanes meet in the banks of shared memory when they fetch their inputs.
  constexpr double kStartSeconds = 2.9e-6;
  const int at_once = launch_rows(shape, rows, limits);
  const double octet_clocks = std::max(1.0, 0.55 * at_once);
  const double octets = real(shape.octets());
  const double memory =
      octets * real(sizeof(Vector) + shape.gap_bits) / (0.92 * limits.memory_bandwidth);
  const double busy = octets * octet_clocks / (limits.multiprocessors * limits.clock);
  return real(ceil_div(rows, at_once)) * (kStartSeconds + std::max(memory, busy));
}

bool fits(const Shape& shape, const Limits& limits) {
  return std::max(shape.tiling.inputs, shape.most_outputs) <=
             std::numeric_limits<std::uint16_t>::max() &&
         shape.shared_bytes(1) <= limits.shared_bytes;
}

std::span<const Bits> weights_of(const Source& source, std::int64_t output) {
  return {source.weights[output], static_cast<std::size_t>(source.tiling.inputs)};
}

/// With the width that takes the least time on a sample of the outputs, unless `delta.gap_bits`
/// pins it.
Shape sampled_shape(const Source& source) {
  const int samples = std::min(64, source.tiling.outputs);
  std::vector<Shape> shapes;
  for (const int gap_bits : kGapWidths) {
    if (source.settings.find("delta.gap_bits").value_or(gap_bits) != gap_bits) continue;
    std::int64_t octets = 0;
    for (int i = 0; i < samples; ++i) {
      octets += octets_of(
          weights_of(source, static_cast<std::int64_t>(splitmix64(i) % source.tiling.outputs)),
          gap_bits);
    }
    const auto steps =
        static_cast<int>(ceil_div(octets * source.tiling.outputs / samples, kMostRuns));
    shapes.push_back({source.tiling, gap_bits, 1, kMostRuns, steps, 0});
  }
  return std::ranges::min(shapes, {}, [&](const Shape& shape) {
    return seconds_of(shape, source.rows, source.target.limits);
  });
}

class Packing final : public compact::Packing {
 public:
  Packing(Arrays arrays, const Limits& limits, Image& image)
      : shape_(arrays.shape),
        limits_(limits),
        values_(image.add(std::move(arrays.values))),
        codes_(image.add(std::move(arrays.codes))),
        starts_(image.add(std::move(arrays.starts))),
        first_outputs_(image.add(std::move(arrays.first_outputs))) {}

  void multiply(const compact::Place& place, const compact::Batch& batch) const override {
    const int at_once = launch_rows(shape_, batch.rows, limits_);
    for (int first = 0; first < batch.rows; first += at_once) {
      const compact::Batch some = batch.part(first, at_once);
      const int rows = launch_rows(shape_, some.rows, limits_);
      if constexpr (kHasCuda) delta::multiply(place.queue, weights_in(place.image), some, rows);
    }
  }

  void expand(const compact::Place& place, int first_strip, int strips,
              compact::Rows<Bits> dense) const override {
    if constexpr (kHasCuda) {
      delta::expand(place.queue, weights_in(place.image), first_strip * compact::kTileOutputs,
                    strips * compact::kTileOutputs, dense);
    }
  }

  void unpack(const std::byte* image, compact::Rows<Bits> dense) const override {
    decode(weights_in(image), dense);
  }

  [[nodiscard]] double seconds(std::int64_t rows) const override {
    return seconds_of(shape_, rows, limits_);
  }

  [[nodiscard]] Description describe(std::int64_t rows) const override {
    return {fmt::format("delta, gaps of {} bits, {} rows, {} x {} runs", shape_.gap_bits,
                        launch_rows(shape_, rows, limits_), shape_.pieces, shape_.runs)};
  }

 private:
  [[nodiscard]] Weights weights_in(const std::byte* image) const {
    return {shape_, values_.in(image), codes_.in(image), starts_.in(image),
            first_outputs_.in(image)};
  }

  Shape shape_;
  Limits limits_;
  Offset<Vector> values_;
  Offset<std::uint8_t> codes_;
  Offset<Start> starts_;
  Offset<int> first_outputs_;
};

std::optional<double> estimate(const Source& source, std::int64_t rows) {
  const Shape shape = sampled_shape(source);
  if (!fits(shape, source.target.limits)) return std::nullopt;
  return seconds_of(shape, rows, source.target.limits);
}

/// Half the threads start and end sooner, which counts where each would have little to do.
int runs_for(std::span<const int> octets, int pieces) {
  constexpr std::int64_t kFewSteps = 12;
  const std::int64_t all = std::reduce(octets.begin(), octets.end(), std::int64_t{0});
  return all < kFewSteps * pieces * kMostRuns ? kMostRuns / 2 : kMostRuns;
}

/// `delta.pieces` and `delta.runs` pin the most of each.
std::unique_ptr<compact::Packing> pack(const Source& source, Image& image) {
  const Limits& limits = source.target.limits;
  const int gap_bits = sampled_shape(source).gap_bits;
  std::vector<int> octets(source.tiling.outputs);
  parallel_ranges(source.tiling.outputs, 16, [&](std::int64_t begin, std::int64_t end) {
    for (auto output = begin; output < end; ++output)
      octets[output] = octets_of(weights_of(source, output), gap_bits);
  });
  const int pieces =
      round_up(ceil_div(source.tiling.outputs, kUsualPieceOutputs), limits.multiprocessors);
  const Cut made =
      cut(source.tiling, gap_bits, octets, source.settings.find("delta.pieces").value_or(pieces),
          source.settings.find("delta.runs").value_or(runs_for(octets, pieces)));
  if (!fits(made.shape, limits)) return nullptr;
  return std::make_unique<Packing>(encode(made, source.weights), limits, image);
}

}  // namespace

compact::Family family() { return {"delta", estimate, pack}; }

}  // namespace sparseline::cuda::delta
