// A matrix with a record for each tile, in any Format.

#include <fmt/format.h>

#include "kernels/cuda/compact/pack.hpp"

namespace sparseline::cuda::compact {
namespace {

/// `compact.shape`, `compact.warps` and `compact.cluster_bits` pin the schedule for few rows.
/// `compact.wide` says whether to take the one for many, which `compact.chunks` and
/// `compact.splits` pin.
class Tiled final : public Packing {
 public:
  /// With no arrays yet, which is enough for an estimate.
  Tiled(const Format& format, const Source& source, double mean_vectors, int longest)
      : format_(format),
        limits_(source.target.limits),
        workload_{source.tiling,
                  mean_vectors,
                  longest,
                  format.footprint(longest),
                  format.clocks(mean_vectors),
                  format.sparse_products},
        pins_(source.settings) {}

  void store(Records records, Image& image) {
    firsts_ = image.add(std::move(records.firsts));
    vectors_ = image.add(std::move(records.vectors));
  }

  void multiply(const Place& place, const Batch& batch) const override {
    const Weights weights = weights_in(place.image);
    if (const auto wide = wide_schedule(batch.rows)) {
      format_.launches->multiply_wide(place.queue, {batch, weights, workload_.tiling}, *wide,
                                      place.workspace);
      return;
    }
    for (int first = 0; first < batch.rows; first += kLaunchRows) {
      const Batch some = batch.part(first, kLaunchRows);
      format_.launches->multiply(place.queue, {some, weights, workload_.tiling},
                                 schedule(some.rows));
    }
  }

  void expand(const Place& place, int first_strip, int strips, Rows<Bits> dense) const override {
    const int strip_tiles = workload_.tiling.strip_tiles();
    Weights weights = weights_in(place.image);
    weights.firsts += std::int64_t{first_strip} * strip_tiles;
    format_.launches->expand(place.queue, {weights, strips * strip_tiles, strip_tiles, dense},
                             workload_.footprint);
  }

  void unpack(const std::byte* image, Rows<Bits> dense) const override {
    compact::unpack(format_, workload_.tiling, weights_in(image), dense);
  }

  [[nodiscard]] double seconds(std::int64_t rows) const override {
    const auto wide = wide_schedule(rows);
    return wide ? seconds_of(*wide, workload_, limits_) : narrow_seconds(rows);
  }

  [[nodiscard]] std::size_t workspace_bytes(std::int64_t rows) const override {
    return may_be_wide(rows) ? wide_workspace_bytes(workload_.tiling, rows, limits_) : 0;
  }

  [[nodiscard]] Description describe(std::int64_t rows) const override {
    if (const auto wide = wide_schedule(rows)) {
      return {fmt::format("{}, wgmma, {} rows x {} outputs, split-K over {} blocks{}", format_.name,
                          wide->rows(), wide->outputs(), wide->splits,
                          wide->splits > 1 && wide->unsplit > 0 ? " in the last wave" : ""),
              "FP16"};
    }
    const Schedule chosen = schedule(rows);
    const WarpShape& shape = kWarpShapes[chosen.shape];
    return {fmt::format("{}, {} rows x {} outputs, split-K over {} x {} warps", format_.name,
                        shape.rows(), shape.outputs(), chosen.cluster(), chosen.warps),
            "FP16"};
  }

 private:
  [[nodiscard]] Weights weights_in(const std::byte* image) const {
    return {firsts_.in(image), vectors_.in(image)};
  }

  [[nodiscard]] Schedule schedule(std::int64_t rows) const {
    return choose_schedule(workload_, static_cast<int>(std::min<std::int64_t>(rows, kLaunchRows)),
                           limits_, pins_);
  }

  [[nodiscard]] double narrow_seconds(std::int64_t rows) const {
    const auto one_launch = [&](std::int64_t own) {
      return seconds_of(schedule(own), workload_, limits_);
    };
    const std::int64_t before_last = (rows - 1) / kLaunchRows;
    const double last = one_launch(rows - before_last * kLaunchRows);
    return before_last == 0 ? last : real(before_last) * one_launch(kLaunchRows) + last;
  }

  [[nodiscard]] bool may_be_wide(std::int64_t rows) const {
    return has_bulk_copies(limits_) && pins_.wide.value_or(rows > kChunkRows / 2 ? 1 : 0) != 0;
  }

  [[nodiscard]] std::optional<WideSchedule> wide_schedule(std::int64_t rows) const {
    if (!may_be_wide(rows)) return std::nullopt;
    const WideSchedule wide = choose_wide_schedule(workload_, rows, limits_, pins_);
    if (!pins_.wide && narrow_seconds(rows) < seconds_of(wide, workload_, limits_))
      return std::nullopt;
    return wide;
  }

  Format format_;
  Limits limits_;
  Workload workload_;
  Pins pins_;
  Offset<std::uint32_t> firsts_{};
  Offset<Vector> vectors_{};
};

}  // namespace

Family family_of(const Format& format) {
  const auto estimate = [format](const Source& source, std::int64_t rows) -> std::optional<double> {
    const auto vectors = sample_vectors(format, source.tiling, source.weights);
    if (!vectors) return std::nullopt;
    return Tiled(format, source, *vectors, static_cast<int>(*vectors)).seconds(rows);
  };
  const auto pack_tiles = [format](const Source& source, Image& image) -> std::unique_ptr<Packing> {
    auto records = pack(format, source.tiling, source.weights);
    if (!records) return nullptr;
    const double mean_vectors = real(records->vectors.size()) / real(source.tiling.tiles());
    auto tiled = std::make_unique<Tiled>(format, source, mean_vectors, records->longest);
    tiled->store(std::move(*records), image);
    return tiled;
  };
  return {format.name, estimate, pack_tiles};
}

}  // namespace sparseline::cuda::compact
