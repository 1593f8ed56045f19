#include <fmt/format.h>

#include "bench/baseline.hpp"
#include "bench/benchmark.hpp"
#include "bench/cases.hpp"
#include "chain/backend.hpp"
#include "cli/bench_summary.hpp"
#include "cli/workload.hpp"
#include "cluster/ranks.hpp"
#include "core/fail.hpp"
#include "core/hash.hpp"
#include "core/limits.hpp"
#include "core/parallel.hpp"
#include "core/warning.hpp"
#include "output/image.hpp"
#include "output/layout.hpp"
#include "report/provenance.hpp"
#include "report/rates.hpp"

namespace sparseline::cli {
namespace {

struct BenchOptions {
  std::optional<std::string> network;
  std::string input;
  ReadOptions read;
  std::vector<std::string> cases{"1024x120"};
  Device device = Device::automatic;
  std::vector<int> threads{0};
  std::vector<Precision> precisions{Precision::fp32};
  bool merge = false;
  bool strict_fp32 = false;
  std::int64_t memory = 0;
  Choices choices;
  std::vector<std::string> baselines{"all"};
  std::optional<std::string> mnist;
  std::optional<std::string> expect;
  std::optional<std::string> csv;
  std::optional<std::string> report;
  bool json = false;
};

std::vector<std::string> select_baselines(const std::vector<std::string>& asked, Device device) {
  std::vector<std::string> known{"all", "none"};
  std::vector<std::string> selected;
  for (const bench::Baseline& baseline : bench::all_baselines()) {
    if (baseline.device != device) continue;
    known.emplace_back(baseline.name);
    if (std::ranges::count(asked, "all") + std::ranges::count(asked, baseline.name) > 0) {
      selected.emplace_back(baseline.name);
    }
  }
  for (const std::string& name : asked) {
    if (std::ranges::count(known, name) == 0) {
      fail("--baselines: {} is not one of {} on the device {}", name, fmt::join(known, "|"),
           name_of(device_names(), device));
    }
  }
  return selected;
}

bench::Settings settings_of(const BenchOptions& options, cluster::Ranks& ranks) {
  const Device device = device_to_time(options.device);
  const std::uint64_t own = hash_of(command_line(), static_cast<int>(device));
  if (ranks.all_gather(own).front() != own)
    fail("all ranks need the same arguments and the same kind of device");
  if (device == Device::cuda && ranks.size() > 1) use_nth_gpu(ranks.local_rank());
  if (options.expect && !options.mnist && !options.network)
    fail("--expect needs --mnist: synthetic inputs have no official answer");
  return {device,
          options.choices,
          options.precisions,
          options.merge,
          options.memory,
          select_baselines(options.baselines, device),
          options.strict_fp32,
          options.network.has_value()};
}

/// The rates, any scaling, and below them the doubts and where the figures come from.
Drawing draw_report(const Json& document, std::span<const report::Measurement> measurements,
                    std::span<const std::string> doubts) {
  std::vector<Drawing> charts;
  for (const Chart& chart : report::scaling_charts(measurements)) charts.push_back(draw(chart));
  std::vector<Drawing> parts{draw(report::rate_bars(measurements))};
  if (!charts.empty()) parts.push_back(gallery(charts, ""));
  const double width = parts.back().width;
  parts.push_back(caption_of(doubts, width));
  report::Facts facts = report::setting_facts(document);
  for (const Json& one : document["cases"]) {
    for (const auto& fact : report::file_facts(one["files"])) {
      if (std::ranges::count(facts, fact) == 0) facts.push_back(fact);
    }
  }
  parts.push_back(small_print(facts, width));
  return tiled(parts, 1);
}

/// One `bench`, on one of its ranks. Only the first reads inputs, prints and writes.
class BenchCommand {
 public:
  /// The outputs are opened first, so that a wrong path costs no measurement.
  explicit BenchCommand(const BenchOptions& options)
      : options_(options),
        settings_(settings_of(options, ranks_)),
        format_(image_format_of(options.report.value_or(""))) {
    if (!ranks_.leads()) return;
    if (options.network) files_.add_network(*options.network);
    if (options.network) files_.add_input(options.input);
    files_.add_input(options.mnist);
    files_.add_input(options.expect);
    files_.open(options.csv, csv_);
    files_.open(options.report, chart_);
  }

  void time_files(const std::string& network) {
    const measure::Stopwatch loading;
    const Network whole = read_network(network, options_.read);
    // An ending is applied when the outputs are fetched, which is no part of the inference.
    bench::Job job{Network({whole.layers().begin(), whole.layers().end()})};
    if (ranks_.leads()) job.input = read_input(options_.input, whole.inputs(), options_.read);
    const std::filesystem::path path = std::filesystem::absolute(network).lexically_normal();
    Json report = start_case((path.has_filename() ? path : path.parent_path()).filename(), "file",
                             loading.seconds());
    if (ranks_.leads()) report["files"] = identify_workload(network, options_.input);
    expect(job, report);
    time_on_each_thread_count(job, report);
  }

  void time_generated_cases() {
    const auto cases = bench::parse_cases(options_.cases, 0);
    bench::Inputs inputs(ranks_.leads() ? options_.mnist.value_or("") : "", options_.read.rows);
    for (const bench::Case& which : cases) {
      const measure::Stopwatch loading;
      bench::Job job{build_network(which)};
      if (ranks_.leads()) job.input = inputs.make(which);
      const bool from_mnist = inputs.from_mnist(which);
      Json report = start_case(which.name, from_mnist ? "mnist" : "synthetic", loading.seconds());
      if (from_mnist) report["files"]["mnist"] = report::identify(options_.mnist.value_or(""));
      if (from_mnist && which.net.form == generate::Form::challenge) expect(job, report);
      time_on_each_thread_count(job, report);
    }
  }

  /// Returns whether every answer was right.
  bool deliver() {
    if (!ranks_.leads()) return true;
    const auto measurements =
        report::read_measurements(document_.dump(-1, ' ', false, Json::error_handler_t::replace));
    const Findings findings = report::findings_of(measurements);
    if (csv_) csv_->write(as_csv(findings));
    if (chart_)
      chart_->write(as_image(draw_report(document_, measurements, findings.notes), format_));
    io::commit_together({&csv_, &chart_});
    if (options_.json) print_json(document_);
    for (const std::string& note : findings.notes) warn(note);
    return right_;
  }

 private:
  static Json start_case(const std::string& name, const char* inputs, double load_seconds) {
    return {{"case", name},
            {"inputs", inputs},
            {"files", Json::object()},
            {"seconds", {{"load", load_seconds}}}};
  }

  void expect(bench::Job& job, Json& report) const {
    if (!options_.expect || !ranks_.leads()) return;
    const auto path = bench::find_expected(*options_.expect, job.network);
    for (const auto& output : {options_.csv, options_.report}) {
      if (output && io::destination_of(*output) == io::destination_of(path))
        fail("{}: holds the expected rows, and would be overwritten", *output);
    }
    job.expected = read_expected(path, options_.read);
    report["files"]["expect"] = report::identify(path);
  }

  void time_on_each_thread_count(const bench::Job& job, const Json& start) {
    for (bool first = true; const int threads : options_.threads) {
      const ThreadLimit limit(ranks_.threads(threads));
      if (options_.json && ranks_.leads())
        fmt::print(stderr, "timing {}\n", printable(start["case"].get<std::string>()));
      Json report = start;
      time_job(job, settings_, report);
      for (const Json& engine : report["engines"]) right_ = right_ && engine.value("right", true);
      if (!options_.json && ranks_.leads()) {
        if (!document_.contains("cases")) print_facts(report::setting_facts(document_));
        if (std::exchange(first, false)) print_facts(report::file_facts(report["files"]));
        print_case(report);
      }
      document_["cases"].push_back(std::move(report));
    }
  }

  static void print_facts(const report::Facts& facts) {
    for (const auto& [label, text] : facts) print_field(label, printable(text));
  }

  cluster::Ranks& ranks_ = cluster::world();
  const BenchOptions& options_;
  bench::Settings settings_;
  ImageFormat format_;
  NamedFiles files_;
  std::optional<io::OutputFile> csv_;
  std::optional<io::OutputFile> chart_;
  Json document_ = report::provenance(command_line());
  bool right_ = true;
};

void run_bench(const BenchOptions& options) {
  cluster::warn_of_lone_tasks();
  const ThreadLimit loading(cluster::world().threads(std::ranges::max(options.threads)));
  BenchCommand command(options);
  options.network ? command.time_files(*options.network) : command.time_generated_cases();
  if (!command.deliver()) throw CLI::RuntimeError(kUnexpectedResult);
}

void add_file_arguments(CLI::App& command, BenchOptions& options) {
  auto* const network = command.add_option(
      "NETWORK", options.network, "As for run. Without it, the cases are generated in memory");
  network->needs(command.add_option("INPUT", options.input, "As for run"));
  const auto others = std::ssize(command.get_options());
  add_read_options(command, options.read);
  add_divisor_option(command, options.read);
  const auto all = command.get_options();
  for (CLI::Option* const option : std::span(all).subspan(others)) option->needs(network);
}

}  // namespace

void add_bench(CLI::App& app) {
  const auto [command, options] =
      add_command(app, "bench", "Time Sparseline beside the baselines, and check every answer",
                  "bench neuron1024.tar.gz sparse-images-1024.tsv.gz --layers 120 --expect "
                  "neuron1024-l120-categories.tsv --csv results.csv",
                  run_bench);
  add_file_arguments(*command, *options);
  command
      ->add_option(
          "--case", options->cases,
          "NEURONSxLAYERS[-shuffled|-unsaturated|-random|-faninN], or challenge for all twelve")
      ->delimiter(',')
      ->excludes("NETWORK")
      ->capture_default_str();
  add_device_option(*command, options->device);
  command->add_option("--threads", options->threads, "CPU threads; a list times each")
      ->delimiter(',')
      ->transform(count(1, kMostThreads));
  command->add_option("--precision", options->precisions, "A list times each")
      ->delimiter(',')
      ->transform(one_of(precision_names()))
      ->type_name("NAME");
  command->add_flag("--merge-duplicates", options->merge, "Also time each precision with merging");
  add_memory_option(*command, options->memory)
      ->description("Also time each precision within these bytes, such as 2G");
  add_strict_flag(*command, options->strict_fp32);
  add_portable_flag(*command, options->choices.portable);
  add_bench_report_option(*command, options->report);
  command
      ->add_option("--baselines", options->baselines,
                   "all, none, or a list of graphblas, cusparse, cublas")
      ->delimiter(',')
      ->transform(CLI::detail::to_lower)
      ->capture_default_str();
  command
      ->add_option("--mnist", options->mnist,
                   "Rebuild the challenge's inputs from MNIST's training images")
      ->excludes("NETWORK")
      ->type_name("FILE");
  command
      ->add_option("--expect", options->expect,
                   "The right row numbers, or a folder of neuron{N}[-l{L}]-categories.tsv files")
      ->type_name("FILE|FOLDER");
  command->add_option("--csv", options->csv, "Write a row for each case and engine")
      ->type_name("FILE");
  command->add_option("--rows", options->read.rows, "The number of inputs")
      ->transform(count(1, kMaxRows));
  add_bench_layers(*command);
  add_bench_plot(*command);
}

}  // namespace sparseline::cli
