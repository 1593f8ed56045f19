#include "bench/vendor_trial.hpp"

#include <algorithm>
#include <cmath>

#include "bench/reorder.hpp"
#include "bench/verify.hpp"
#include "core/fail.hpp"
#include "core/meaning.hpp"
#include "core/parallel.hpp"
#include "generate/inputs.hpp"
#include "measure/timer.hpp"

namespace sparseline::bench {
namespace {

std::span<const Layer> first_layers(const Network& network, std::size_t most) {
  return network.layers().first(std::min(most, network.layers().size()));
}

VendorNetwork load_layers(const VendorWay& way, std::span<const Layer> layers) {
  VendorNetwork network{way.parts, {}, std::vector<VendorLayer>(layers.size())};
  std::vector<Reordered> orders(layers.size());
  parallel_for(std::ssize(layers), [&](std::int64_t i) {
    orders[i] = in_block_order(layers[i].weights);
    network.layers[i] = {way.load(std::exchange(orders[i].by_output, {})),
                         bias_of(layers[i], 0),
                         layers[i].clamp,
                         {}};
  });
  const device::Stream stream;
  stream.upload(network.place_of_input, orders.front().place_of_input);
  for (std::size_t i = 0; i < layers.size(); ++i) {
    std::vector<std::int32_t>& places = orders[i].output_at;
    if (i + 1 < layers.size()) {
      for (std::int32_t& place : places) place = orders[i + 1].place_of_input[place];
    }
    stream.upload(network.layers[i].next_place, places);
  }
  stream.wait();
  return network;
}

/// A library may use one TF32 product when asked for fp32. The challenge's saturated rows would
/// hide that, so these rows use every bit. A bias would cancel the sums and magnify their rounding.
void require_fp32(const VendorWay& way, const Network& network) {
  constexpr double kTolerance = 1e-5;
  std::vector<Layer> layers;
  for (const Layer& layer : first_layers(network, 2))
    layers.push_back({.weights = layer.weights, .clamp = layer.clamp});
  const SparseMatrix input = generate::random_input(static_cast<int>(network.inputs()), 32, 1, 0);
  const Result expected = Engine(Network(layers), {.device = Device::reference}).run(input);
  const Result found = VendorLoop(input).run(load_layers(way, layers), true);
  if (differing_rows(found, expected, kTolerance) > 0) {
    fail<SystemError>("it is less accurate than fp32");
  }
}

/// The first half of the trial's layers is enough for the challenge's rows to stop dying.
double forecast_seconds(const VendorWay& way, const Network& network, VendorLoop& loop) {
  constexpr std::size_t kTrialLayers = 48;
  constexpr int kMostRuns = 4;
  constexpr double kLongEnough = 0.3;
  const VendorNetwork loaded = load_layers(way, first_layers(network, kTrialLayers));
  const measure::Stopwatch watch;
  double least = INFINITY;
  for (int run = 0; run < kMostRuns && watch.seconds() < kLongEnough; ++run) {
    least = std::min(least, loop.forecast(loaded, network.layers().size()));
  }
  return least;
}

}  // namespace

Prepared prepare_fastest(std::vector<VendorWay> ways, const Task& task) {
  if (task.strict_fp32) std::erase_if(ways, [](const VendorWay& way) { return way.parts > 1; });
  const auto layers = task.network.layers();
  if (!std::ranges::all_of(layers, [&](const Layer& layer) {
        return is_like_the_challenge(layer) && layer.weights.columns() == task.network.inputs();
      })) {
    fail<SystemError>("it takes only layers of one width, with a ReLU and one bias of at most 0");
  }
  const auto free_bytes = static_cast<double>(device::free_gpu_bytes());
  std::shared_ptr<VendorLoop> loop;
  std::vector<Trial> trials;
  for (const VendorWay& way : ways) {
    Trial& trial = trials.emplace_back(Trial{way.name});
    const double needed = VendorLoop::bytes_for(task.input) +
                          (way.bytes_per_layer + 4 * static_cast<double>(task.network.inputs())) *
                              static_cast<double>(layers.size());
    try {
      if (needed > free_bytes) fail<SystemError>("it needs {:.0f} GB of GPU memory", needed / 1e9);
      require_fp32(way, task.network);
      if (!loop) loop = std::make_shared<VendorLoop>(task.input);
      trial.seconds = forecast_seconds(way, task.network, *loop);
    } catch (const SystemError& error) {
      trial.skipped = error.what();
    }
  }
  const auto best = std::ranges::min_element(trials, {}, &Trial::seconds);
  if (best->skipped) throw SystemError(*best->skipped);
  const auto loaded =
      std::make_shared<VendorNetwork>(load_layers(ways[best - trials.begin()], layers));
  return {[loop, loaded](bool with_values) { return loop->run(*loaded, with_values); }, best->way,
          trials};
}

}  // namespace sparseline::bench
