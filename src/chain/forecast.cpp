#include "chain/forecast.hpp"

#include <cmath>
#include <map>

#include "chain/cpu/model.hpp"
#include "chain/cuda/fused/fused.hpp"
#include "chain/cuda/schedule.hpp"
#include "chain/planner.hpp"
#include "kernels/cpu/sharing.hpp"
#include "pattern/structure.hpp"
#include "select/select.hpp"

namespace sparseline {
namespace {

double seconds_on_cpu(const Pattern& pattern, std::int64_t rows, const cpu::Target& target,
                      bool cold = false) {
  const cpu::Problem problem{pattern, rows, target, {}, true, cold};
  return cpu::with_sharing(choose(problem).seconds, problem);
}

double seconds_on_gpu(const Pattern& pattern, std::int64_t rows, const cuda::Target& target = {},
                      bool may_fuse = false) {
  const cuda::Problem problem{pattern, rows, target, {}, true};
  const auto [family, seconds] = choose(problem);
  const auto fused =
      may_fuse && family->name == "resident" ? way_to_fuse(problem, seconds) : std::nullopt;
  return fused ? fused->seconds : seconds;
}

/// The measured time over the estimate, on the layers that the profile's rates were taken on.
struct Calibration {
  double cpu = 1;
  double cpu_tiles = 1;
  double gpu = 1;

  Calibration(const TripCosts& costs, const cpu::Target& target) {
    if (!costs.measured) return;
    constexpr std::int64_t kRows = TripCosts::kRows;
    const Pattern loose = regular_pattern(TripCosts::kSide, TripCosts::kSide / 10, false);
    const Pattern tiled = regular_pattern(TripCosts::kTiledSide, 2 * kTile, true);
    const double rate = costs.cpu_products_per_second;
    cpu = real(loose.edges * kRows) / rate / seconds_on_cpu(loose, kRows, target);
    cpu_tiles = real(tiled.edges * kRows) / (rate * costs.cpu_tile_gain) /
                seconds_on_cpu(tiled, kRows, target);
    gpu = real(loose.edges * kRows) / costs.gpu_products_per_second / seconds_on_gpu(loose, kRows);
  }
};

struct Machine {
  cpu::Target cpu;
  cuda::Target gpu;
  bool cold;
  Calibration scale;
};

/// Stands for all the layers of one shape and about one number of edges.
class Sample {
 public:
  /// `layers` are the first of them and those that follow.
  explicit Sample(std::span<const Layer> layers)
      : may_fuse_(layers.size() > 1 && !layers.front().activation) {
    constexpr std::size_t kMostLayers = 8;  // Enough to see what fusing them gains.
    constexpr double kMostEdges = 0x1p21;
    if (looks_tiled(layers.front().weights)) {
      plans_ =
          Planner(cuda::kTilingRules)
              .plan(first_range(layers.first(std::min(kMostLayers, layers.size())), kMostEdges));
    }
    pattern_ =
        plans_.empty() ? loose_pattern_of(layers.front().weights) : pattern_of(plans_.front());
  }

  /// For one layer.
  const Forecast& at(std::int64_t rows, const Machine& machine) {
    const Calibration& scale = machine.scale;
    const auto [place, fresh] = by_rows_.try_emplace(rows);
    if (!fresh) return place->second;
    const cuda::Request whole_layers{.target = machine.gpu,
                                     .choices = {.settings = Settings("on_chip.cone_depth=0")},
                                     .rows = rows,
                                     .hypothetical = true};
    // The host cannot launch as fast as the shortest kernels run.
    const double gpu =
        plans_.empty()
            ? std::max(cuda::kLaunchSeconds, seconds_on_gpu(pattern_, rows, machine.gpu, may_fuse_))
            : seconds_per_layer(plans_, whole_layers);
    const double cpu = seconds_on_cpu(pattern_, rows, machine.cpu, machine.cold);
    return place->second = {cpu * (pattern_.all_tiled() ? scale.cpu_tiles : scale.cpu),
                            gpu * scale.gpu};
  }

 private:
  bool may_fuse_;
  std::vector<LayerPlan> plans_;  ///< None for layers with no tiles, which need no planning.
  Pattern pattern_;
  std::map<std::int64_t, Forecast> by_rows_;
};

}  // namespace

bool Forecast::is_worth_a_trial() const {
  constexpr double kError = 2.5;
  constexpr double kMostSeconds = 0.1;
  const auto [least, most] = std::minmax(cpu_seconds, gpu_seconds);
  return most < std::min(kError * least, kMostSeconds);
}

Forecast forecast_layers(const Network& network, std::span<const double> live, int threads,
                         const TripCosts& costs, bool strict_fp32) {
  cpu::Target target = cpu::Target::here();
  target.threads = threads;
  const auto layers = network.layers();
  const Machine machine{
      target, {.strict_fp32 = strict_fp32}, cpu::are_cold(layers, target), {costs, target}};
  std::map<std::tuple<std::int64_t, std::int64_t, long>, Sample> samples;
  Forecast times{0, 0};
  for (std::size_t i = 0; i < layers.size(); ++i) {
    const SparseMatrix& weights = layers[i].weights;
    const std::tuple kind(weights.rows(), weights.columns(),
                          std::lround(8 * std::log2(weights.nonzeros() + 1)));
    const auto rows = std::max<std::int64_t>(1, std::llround(live[std::min(i, live.size() - 1)]));
    const Forecast& own =
        samples.try_emplace(kind, layers.subspan(i)).first->second.at(rows, machine);
    times.cpu_seconds += own.cpu_seconds;
    times.gpu_seconds += own.gpu_seconds;
  }
  return times;
}

}  // namespace sparseline
