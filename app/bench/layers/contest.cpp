#include "bench/layers/contest.hpp"

#include <algorithm>
#include <cmath>

#include "bench/layers/cold.hpp"
#include "bench/layers/typed.hpp"
#include "bench/verify.hpp"
#include "chain/runner.hpp"
#include "core/element.hpp"
#include "core/matrix_tools.hpp"
#include "device/processor.hpp"
#include "generate/random.hpp"
#include "kernels/cpu/target.hpp"
#include "sparseline/error.hpp"

namespace sparseline::bench {

Contest::Contest(const SparseMatrix& weights, int rows, Device device, ElementType type)
    : network_({Layer{exact_in(type, weights)}}), device_(device), input_(rows * weights.rows()) {
  generate::Random random(0, generate::Purpose::inputs, rows);
  for (float& value : input_) value = random.between(0.01, 1);
  make_exact_in(type, input_, weights.rows());
  const SparseMatrix& exact = network_.layers()[0].weights;
  arena_ = device == Device::cuda ? make_gpu_arena(exact, input_)
                                  : make_cpu_arena_in(type, exact, input_);
}

/// Every value must have been written, and some rows are compared with the reference. For bf16 that
/// gets the same rounded factors, so that cancellation does not count as an error.
bool Contest::is_right(const Way& way, bool bf16) {
  constexpr std::int64_t kCheckedRows = 5;
  const double tolerance = bf16 || size_of(arena_->problem().type) == 2 ? 2e-2 : 1e-4;
  const auto rounded = [bf16](float value) { return bf16 ? from_bf16(to_bf16(value)) : value; };
  const std::vector<float> output = arena_->output_of(way);
  const std::int64_t rows = arena_->problem().rows;
  const std::int64_t width = network_.outputs();
  Engine reference(Network({Layer{with_values(network_.layers()[0].weights, rounded)}}),
                   {.device = Device::reference});
  std::vector<float> input(network_.inputs());
  std::vector<float> expected(width);
  for (std::int64_t i = 0; i < std::min(rows, kCheckedRows); ++i) {
    const std::int64_t row = rows <= kCheckedRows ? i : i * (rows - 1) / (kCheckedRows - 1);
    std::ranges::transform(std::span(input_).subspan(row * input.size(), input.size()),
                           input.begin(), rounded);
    reference.run(input, expected);
    if (!agree(std::span(output).subspan(row * width, width), expected, tolerance)) return false;
  }
  return std::ranges::none_of(output, [](float value) { return std::isnan(value); });
}

Way Contest::fastest(std::vector<Way> ways) const {
  // Whatever else a CPU is doing must not cost a library its best way.
  const bool on_cpu = device_ == Device::cpu;
  const measure::Budget glance{
      .least_repeats = 2, .least_seconds = on_cpu ? 0.03 : 0.003, .most_seconds = 0.01};
  std::vector<double> seconds;
  for (const Way& way : ways) {
    const measure::Timing timing = arena_->time(way, glance);
    seconds.push_back(on_cpu ? timing.least : timing.median);
  }
  return std::move(ways[std::ranges::min_element(seconds) - seconds.begin()]);
}

std::vector<Entrant> Contest::run(const Choices& choices, bool with_libraries, bool strict_fp32) {
  const LayerProblem& problem = arena_->problem();
  Runner runner(network_, {.device = device_, .rows = problem.rows, .strict_fp32 = strict_fp32},
                choices);
  const StepSummary step = runner.backend().steps(problem.rows).front();
  device_name_ = runner.device_name();
  predicted_seconds_ = step.seconds;
  DenseCall call{problem.input, problem.output, problem.rows};
  if (device_ == Device::cuda) call.stream = problem.stream;
  Way own{step.kernel, [&] { runner.run_dense(call); }};
  if (!with_libraries) return race(std::move(own), {});
  return race(std::move(own), [&](const Library& library) {
    std::vector<Way> ways = library.ways(problem);
    if (strict_fp32) std::erase_if(ways, std::mem_fn(&Way::tf32));
    return ways;
  });
}

std::vector<Entrant> Contest::run_linear(const LinearRules& rules, bool with_libraries) {
  LayerProblem problem = arena_->problem();
  problem.cold = rules.cold;
  const cpu::Target target = cpu::Target::here();
  device_name_ = device::describe_processor(target.instruction_set, target.threads);
  LinearWay own = linear_way(problem, rules.hint, rules.settings);
  if (!with_libraries) return race(std::move(own.way), {});
  std::vector<Entrant> entrants =
      race(std::move(own.way), [&](const Library& library) { return library.ways(problem); });
  entrants[0].bytes = own.bytes;
  return entrants;
}

std::vector<Entrant> Contest::race(Way own,
                                   const std::function<std::vector<Way>(const Library&)>& offered) {
  std::vector<Entrant> entrants{{"sparseline"}};
  std::vector<Way> ways{std::move(own)};
  for (const Library& library : offered ? arena_->libraries() : std::vector<Library>()) {
    entrants.push_back({library.name, library.bf16});
    try {
      ways.push_back(fastest(offered(library)));
    } catch (const SystemError& error) {
      entrants.back().skipped = error.what();
      ways.emplace_back();
    }
  }

  // A CPU's speed drifts, so the entrants take turns, and each keeps its middle round.
  const int rounds = device_ == Device::cuda ? 1 : 3;
  const measure::Budget round_budget{.least_seconds = device_ == Device::cuda ? 0.005 : 0.02,
                                     .most_seconds = 0.1,
                                     .watch_cores = device_ != Device::cuda};
  std::vector<std::vector<measure::Timing>> timings(ways.size());
  for (int round = 0; round < rounds; ++round) {
    for (std::size_t i = 0; i < ways.size(); ++i) {
      if (!entrants[i].skipped) timings[i].push_back(arena_->time(ways[i], round_budget));
    }
  }
  for (std::size_t i = 0; i < ways.size(); ++i) {
    if (entrants[i].skipped) continue;
    std::ranges::sort(timings[i], {}, &measure::Timing::median);
    entrants[i].way = ways[i].name;
    entrants[i].timing = timings[i][rounds / 2];
    entrants[i].right = is_right(ways[i], entrants[i].bf16);
  }
  return entrants;
}

}  // namespace sparseline::bench
