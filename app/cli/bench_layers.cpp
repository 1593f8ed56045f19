#include <fmt/format.h>

#include <cmath>
#include <set>

#include "bench/layers/cases.hpp"
#include "bench/layers/compact_contest.hpp"
#include "bench/layers/contest.hpp"
#include "bench/layers/typed.hpp"
#include "cli/bench_summary.hpp"
#include "cli/command.hpp"
#include "core/element.hpp"
#include "core/fail.hpp"
#include "core/parallel.hpp"
#include "core/warning.hpp"
#include "lab/experiments/doubt.hpp"
#include "output/image.hpp"
#include "report/comparison.hpp"

namespace sparseline::cli {
namespace {

struct LayerBenchOptions {
  std::vector<std::string> layers{"random"};
  std::vector<int> rows{1, 16, 256, 4096};
  Device device = Device::automatic;
  int threads = 0;
  Choices choices;
  bool strict_fp32 = false;
  std::string dtype = "fp32";
  bool cold = false;
  bool keep_dense = false;
  int hint = 0;
  std::optional<std::string> report;
  bool json = false;
};

Json contest_report(const std::string& name, const SparseMatrix& weights, int rows,
                    const std::vector<bench::Entrant>& entrants) {
  const auto cells = static_cast<double>(weights.rows() * weights.columns());
  Json report{{"layer", name},
              {"inputs", weights.rows()},
              {"outputs", weights.columns()},
              {"zeros", 1 - static_cast<double>(weights.nonzeros()) / cells},
              {"rows", rows},
              {"speedup", nullptr},
              {"bf16_speedup", nullptr}};
  lab::Doubt doubt = lab::Doubt::none;
  for (const bench::Entrant& entrant : entrants) {
    if (entrant.skipped) {
      report["engines"].push_back({{"name", entrant.name}, {"skipped", *entrant.skipped}});
      continue;
    }
    report["engines"].push_back({{"name", entrant.name},
                                 {"way", entrant.way},
                                 {"seconds", entrant.timing.median},
                                 {"spread", entrant.timing.spread},
                                 {"right", entrant.right}});
    doubt = std::max(doubt, lab::judged(entrant.timing, entrant.timing.lost_cores).doubt);
    if (entrant.bytes) report["engines"].back()["bytes"] = *entrant.bytes;
    if (entrant.bandwidth_share)
      report["engines"].back()["bandwidth_share"] = *entrant.bandwidth_share;
    if (&entrant == entrants.data()) continue;
    const double ratio = entrant.timing.median / entrants[0].timing.median;
    Json& speedup = report[entrant.bf16 ? "bf16_speedup" : "speedup"];
    if (speedup.is_null() || ratio < speedup) speedup = ratio;
  }
  if (doubt != lab::Doubt::none) report["doubt"] = name_of(doubt);
  return report;
}

void print_contest(const Json& report, int weight_bytes, bool with_header, bool with_bf16) {
  const auto line = [&](const auto& layer, const auto& zeros, const auto& rows, const auto& times,
                        const auto& speedup, const auto& bf16_speedup, const auto& kernel) {
    fmt::print("{:<40}{:>6}{:>6}{:>12}{:>9}{}  {}\n", layer, zeros, rows, fmt::join(times, ""),
               speedup, with_bf16 ? fmt::format("{:>9}", bf16_speedup) : "", kernel);
  };
  const auto ratio = [&](const char* key) {
    return report[key].is_null() ? "-" : fmt::format("{:.2f}", report[key].get<double>());
  };
  std::vector<std::string> names;
  std::vector<std::string> times;
  for (const Json& engine : report["engines"]) {
    names.push_back(engine["name"]);
    if (engine.contains("skipped")) {
      times.emplace_back("-");
    } else {
      times.push_back(engine["right"] ? with_unit(engine["seconds"], "s") : "WRONG");
    }
  }
  if (const Json& own = report["engines"][0]; own.contains("bytes")) {
    const double dense_bytes =
        weight_bytes * report["inputs"].get<double>() * report["outputs"].get<double>();
    names.insert(names.end(), {"of bytes", "bandwidth"});
    times.push_back(fmt::format("{:.3f}", own["bytes"].get<double>() / dense_bytes));
    times.push_back(own.contains("bandwidth_share")
                        ? fmt::format("{:.0f}%", 100 * own["bandwidth_share"].get<double>())
                        : "-");
  }
  if (with_header) line("layer", "zeros", "rows", names, "speedup", "vs bf16", "kernel");
  line(report["layer"].get<std::string>(),
       fmt::format("{:.0f}%", 100 * report["zeros"].get<double>()), report["rows"].get<int>(),
       times, ratio("speedup"), ratio("bf16_speedup"),
       report["engines"][0]["way"].get<std::string>() + doubt_in(report));
  std::fflush(stdout);
}

/// The least speedup of all, and the geometric mean of those where pruning ought to pay.
Json summary_of(const Json& reports) {
  constexpr double kLeastZeros = 0.895;
  constexpr int kLeastRows = 256;
  Json summary{{"least_speedup", nullptr}, {"mean_speedup", nullptr}};
  double logs = 0;
  int count = 0;
  for (const Json& report : reports) {
    const Json& speedup = report["speedup"];
    if (speedup.is_null()) continue;
    if (summary["least_speedup"].is_null() || speedup < summary["least_speedup"]) {
      summary["least_speedup"] = speedup;
    }
    if (report["zeros"] < kLeastZeros || report["rows"] < kLeastRows) continue;
    logs += std::log(speedup.get<double>());
    summary["mean_speedup"] = std::exp(logs / ++count);
  }
  return summary;
}

void print_layer_summary(const Json& document) {
  std::set<std::string> notes;
  for (const Json& report : document["cases"]) {
    for (const Json& engine : report["engines"]) {
      if (!engine.contains("skipped")) continue;
      notes.insert(fmt::format("{}: {}", engine["name"].get<std::string>(),
                               engine["skipped"].get<std::string>()));
    }
  }
  fmt::print("\n");
  print_field("device", document["device"].get<std::string>());
  for (const std::string& note : notes) print_field("skipped", note);
  if (const Json& least = document["least_speedup"]; !least.is_null()) {
    print_field("speedup", fmt::format("at least {:.2f} over the faster library in {}",
                                       least.get<double>(), document["dtype"].get<std::string>()));
  }
  if (const Json& mean = document["mean_speedup"]; !mean.is_null()) {
    print_field("", fmt::format("{:.2f} as a geometric mean, from 90% zeros and 256 rows up",
                                mean.get<double>()));
  }
}

/// Only for 16 bits on a GPU. Throws if the options do not go together.
std::optional<bench::CompactRules> compact_rules(const LayerBenchOptions& options, ElementType type,
                                                 Device device) {
  if (options.strict_fp32 && type != ElementType::fp32)
    fail("--strict-fp32 cannot go with --dtype {}", options.dtype);
  if (options.hint != 0 && type == ElementType::fp32 && !options.cold)
    fail("--hint needs --cold, or another --dtype than fp32");
  if (device == Device::cuda && size_of(type) == 2) {
    return bench::CompactRules{type, options.cold, options.keep_dense, options.choices.portable,
                               options.hint};
  }
  if (options.keep_dense) fail("--keep-dense needs --dtype bf16 or fp16, and the device cuda");
  if (options.cold && device == Device::cuda) fail("on a GPU, --cold needs --dtype bf16 or fp16");
  return std::nullopt;
}

void run_layer_bench(const LayerBenchOptions& options) {
  const ThreadLimit limit(options.threads);
  NamedFiles files;
  for (const std::string& layer : options.layers) files.add_input(layer);
  std::optional<io::OutputFile> chart;
  const ImageFormat format = image_format_of(options.report.value_or(""));
  files.open(options.report, chart);
  const ElementType type = bench::type_named(options.dtype);
  if (type == ElementType::int8 && options.device == Device::cuda)
    fail("--dtype int8 needs the device cpu");
  const Device device = device_to_time(
      type == ElementType::int8 && options.device == Device::automatic ? Device::cpu
                                                                       : options.device);
  const auto rules = compact_rules(options, type, device);
  Json document{{"device", nullptr},
                {"dtype", options.dtype},
                {"cold", options.cold},
                {"hint", options.hint == 0 ? Json() : Json(options.hint)},
                {"cases", Json::array()}};
  bool right = true;
  for (const bench::LayerCase& which : bench::parse_layer_cases(options.layers)) {
    if (options.json) fmt::print(stderr, "timing {}\n", which.name);
    const SparseMatrix weights = which.weights();
    const auto compact = rules ? bench::make_compact_contest(weights, *rules) : nullptr;
    for (const int rows : options.rows) {
      std::vector<bench::Entrant> entrants;
      if (compact) {
        entrants = compact->run(rows);
        document["device"] = compact->device_name();
      } else {
        bench::Contest contest(weights, rows, device, type);
        entrants = options.cold || type != ElementType::fp32
                       ? contest.run_linear({options.cold, options.hint}, true)
                       : contest.run(options.choices, true, options.strict_fp32);
        document["device"] = contest.device_name();
      }
      right = right && std::ranges::all_of(entrants, &bench::Entrant::right);
      document["cases"].push_back(contest_report(which.name, weights, rows, entrants));
      if (options.json) continue;
      print_contest(document["cases"].back(), size_of(type), document["cases"].size() == 1,
                    std::ranges::any_of(entrants, &bench::Entrant::bf16));
    }
  }
  document.update(summary_of(document["cases"]));
  options.json ? print_json(document) : print_layer_summary(document);
  for (const std::string& note : report::doubts_in(document)) warn(note);
  if (chart) {
    chart->write(as_image(report::draw_comparison(document), format));
    chart->commit();
  }
  if (!right) throw CLI::RuntimeError(kUnexpectedResult);
}

}  // namespace

void add_bench_layers(CLI::App& bench) {
  const auto [command, options] = add_command(
      bench, "layers", "Time single pruned layers beside the dense and sparse libraries",
      "bench layers 4096x4096@90 layer.smtx --rows 1,256", run_layer_bench);
  command
      ->add_option("LAYER", options->layers,
                   "INPUTSxOUTPUTS@ZEROS% or @2:4, the sets random and llama, a file of "
                   "[outputs][inputs] or a folder of them")
      ->capture_default_str();
  command->add_option("--rows", options->rows, "A list times each")
      ->delimiter(',')
      ->transform(count(1, 1 << 20))
      ->capture_default_str();
  command
      ->add_option("--dtype", options->dtype,
                   "Of the weights, the input and the output. With int8, those two are fp32")
      ->check(CLI::IsMember({"fp32", "bf16", "fp16", "int8"}))
      ->capture_default_str();
  command->add_flag("--cold", options->cold,
                    "Take turns with enough copies of the weights to overflow the cache");
  command->add_flag("--keep-dense", options->keep_dense,
                    "Let Sparseline hold dense 16-bit weights too");
  command->add_option("--hint", options->hint, "Pack Sparseline's Linear for this many rows")
      ->type_name("ROWS")
      ->transform(count(1, 1 << 20));
  add_device_option(*command, options->device);
  add_threads_option(*command, options->threads);
  add_strict_flag(*command, options->strict_fp32);
  add_portable_flag(*command, options->choices.portable);
  add_bench_report_option(*command, options->report);
}

}  // namespace sparseline::cli
