#include <fmt/format.h>

#include "chain/cuda/schedule.hpp"
#include "chain/placement.hpp"
#include "chain/planner.hpp"
#include "chain/runner.hpp"
#include "challenge/constants.hpp"
#include "cli/command.hpp"
#include "core/fail.hpp"
#include "core/limits.hpp"
#include "output/image.hpp"
#include "output/layout.hpp"
#include "report/anatomy.hpp"
#include "report/pattern.hpp"

namespace sparseline::cli {
namespace {

struct InspectOptions {
  std::string network;
  ReadOptions read;
  bool plan = false;
  EngineOptions engine{.rows = kChallengeRows};
  Choices choices;
  std::optional<std::string> pattern;
  int layer = 1;
  std::vector<std::int64_t> window;
  bool json = false;
};

struct Outline {
  std::string device;
  std::vector<StepSummary> steps;
  bool tuned = false;
};

/// Planning is host code, so a machine with no GPU can still show what one would do.
Outline outline_without_gpu(const Network& network, const InspectOptions& options) {
  cuda::Request request = cuda::Request::of({}, options.engine, options.choices);
  request.hypothetical = true;
  Outline outline{"an H100 (this machine has no GPU)", {}};
  Planner planner(cuda::kTilingRules);
  for (const auto layers : ranges_of(network)) {
    const auto first = static_cast<int>(layers.data() - network.layers().data());
    for (const auto& step : schedule(planner.plan(layers), first, request)) {
      outline.steps.push_back(step.summary(request.rows));
    }
  }
  return outline;
}

Outline outline_plan(const Network& network, const InspectOptions& options) {
  EngineOptions engine = options.engine;
  engine.device = place_engine(network, engine).device;
  if (engine.device == Device::reference) fail("the reference has no plan");
  if (engine.device == Device::cuda && why_no_cuda()) return outline_without_gpu(network, options);
  const Runner runner(network, engine, options.choices, std::array{Calls::sparse, Calls::dense});
  return {runner.device_name(), runner.backend().steps(options.engine.rows), runner.is_tuned()};
}

/// Neighbours with the same choice share a line.
void print_steps(std::span<const StepSummary> steps) {
  fmt::print("\n{:<12}{:>10}{:>11}  {}\n", "layers", "bytes", "time", "kernel");
  for (auto step = steps.begin(); step != steps.end();) {
    StepSummary line = *step;
    for (++step; step != steps.end() && step->layers == 1 && step->kernel == line.kernel; ++step) {
      ++line.layers;
      line.bytes += step->bytes;
      line.seconds += step->seconds;
    }
    fmt::print("{:<12}{:>10}{:>11}  {}\n",
               fmt::format("{}-{}", line.first_layer + 1, line.first_layer + line.layers),
               with_unit(line.bytes, "B"), with_unit(line.seconds, "s"), line.kernel);
  }
}

void write_pattern(const Network& network, const InspectOptions& options, io::OutputFile& file) {
  constexpr int kCells = 256;
  if (options.layer > std::ssize(network.layers()))
    fail("--layer {}: the network has only {}", options.layer, network.layers().size());
  const SparseMatrix& weights = network.layers()[options.layer - 1].weights;
  std::optional<report::Window> window;
  if (!options.window.empty())
    window = {options.window[0] - 1, options.window[1] - 1, options.window[2]};
  if (window && (window->input >= weights.rows() || window->output >= weights.columns())) {
    fail("--window starts outside the layer's {} inputs and {} outputs", weights.rows(),
         weights.columns());
  }
  file.write(as_image(tiled(draw_pattern(network, options.layer - 1, window, kCells), 1),
                      image_format_of(options.pattern.value_or(""))));
  file.commit();
}

void print_inspection(const Network& network, const report::Anatomy& anatomy,
                      const Outline& outline, const InspectOptions& options) {
  const std::int64_t rows = options.engine.rows;
  print_field("network", describe(network));
  print_field(
      "memory",
      fmt::format("{} as read, about {} as planned, and at most {} for the activations of {} rows",
                  with_unit(anatomy.network_bytes, "B"), with_unit(anatomy.plan_bytes, "B"),
                  with_unit(anatomy.bytes_per_row * static_cast<double>(rows), "B"),
                  grouped(rows)));
  fmt::print("\n{}", as_table(anatomy.layers));
  if (!options.plan) return;
  fmt::print("\n");
  print_field("plan", fmt::format("for {}{}", outline.device, outline.tuned ? ", tuned" : ""));
  print_field("predicted", fmt::format("for {} live rows in every layer", grouped(rows)));
  print_steps(outline.steps);
}

void inspect(const InspectOptions& options) {
  NamedFiles files;
  files.add_network(options.network);
  std::optional<io::OutputFile> pattern;
  files.open(options.pattern, pattern);
  const Network network = read_network(options.network, options.read);
  if (pattern) write_pattern(network, options, *pattern);
  const report::Anatomy anatomy = report::dissect(network);
  const Outline outline = options.plan ? outline_plan(network, options) : Outline{};
  if (!options.json) {
    print_inspection(network, anatomy, outline, options);
    return;
  }
  Json report = network_fields(network);
  report["structure"] = as_rows(anatomy.layers);
  report["memory"] = {{"network_bytes", anatomy.network_bytes},
                      {"plan_bytes", anatomy.plan_bytes},
                      {"bytes_per_row", anatomy.bytes_per_row}};
  if (options.plan) {
    report["plan"] = {
        {"device_name", outline.device}, {"rows", options.engine.rows}, {"tuned", outline.tuned}};
  }
  for (const StepSummary& step : outline.steps) {
    report["plan"]["steps"].push_back({{"first_layer", step.first_layer + 1},
                                       {"layers", step.layers},
                                       {"kernel", step.kernel},
                                       {"predicted_bytes", step.bytes},
                                       {"predicted_seconds", step.seconds}});
  }
  print_json(report);
}

}  // namespace

void add_inspect(CLI::App& app) {
  const auto [command, options] =
      add_command(app, "inspect", "Describe a network, and how it would be run",
                  "inspect neuron1024.tar.gz --plan --device cuda --rows 1900", inspect);
  command->add_option("NETWORK", options->network, "As run takes it")->required();
  add_read_options(*command, options->read);
  command->add_flag("--plan", options->plan,
                    "List the kernels chosen, with predicted bytes and time");
  auto* const pattern =
      command->add_option("--pattern", options->pattern, "Draw a layer before and after reordering")
          ->type_name("FILE.svg");
  command->add_option("--layer", options->layer, "The layer to draw, from 1")
      ->transform(count(1, kMaxLayers))
      ->needs(pattern);
  command->add_option("--window", options->window, "Draw only a square, which starts there, from 1")
      ->type_name("INPUT,OUTPUT,SIZE")
      ->delimiter(',')
      ->expected(3)
      ->transform(count(1, kMaxWidth))
      ->needs(pattern);
  command->add_option("--rows", options->engine.rows, "The live rows to plan for")
      ->transform(count(1, kMaxRows))
      ->capture_default_str();
  add_device_option(*command, options->engine.device);
  command->add_option("--precision", options->engine.precision, "The precision to plan for")
      ->transform(one_of(precision_names()))
      ->type_name("NAME");
  add_strict_flag(*command, options->engine.strict_fp32);
  add_portable_flag(*command, options->choices.portable);
}

}  // namespace sparseline::cli
