#include <fstream>

#include "cli/progress.hpp"
#include "cli/workload.hpp"
#include "core/fail.hpp"
#include "core/parallel.hpp"
#include "core/warning.hpp"
#include "io/fields.hpp"
#include "output/sheet.hpp"
#include "tune/tuner.hpp"

namespace sparseline::cli {
namespace {

struct TuneOptions : Workload {
  tune::TuneSettings settings;
  bool dense = false;
  std::optional<std::string> log;
  bool json = false;
};

/// As `lab sweep` reads it. Every trial of a group lists the same settings.
std::string log_record(const tune::Trial& trial) {
  std::map<std::string, std::string> values;
  const auto add = [&](const std::string& settings, bool own) {
    for (const std::string_view word : io::split_words(settings)) {
      const std::size_t equals = word.find('=');
      values[std::string(word.substr(0, equals))] = own ? word.substr(equals + 1) : "auto";
    }
  };
  for (const std::string& candidate : trial.search.candidates) add(candidate, false);
  add(trial.settings, true);
  std::string record;
  for (const auto& [name, value] : values) record += fmt::format("  {} = {}\n", name, value);
  return record +
         fmt::format("layers {0}: {1:.9f} s (1 calls), avg: {2:.6f} ms, proportion: 100.00%\n\n",
                     trial.search.group.name(), trial.seconds.value_or(0),
                     1e3 * trial.seconds.value_or(0));
}

void print_outcome(const tune::Outcome& outcome, bool json) {
  constexpr auto kText = Column::Style::text;
  Sheet groups{"groups",
               {{"layers", "layers", kText},
                {"rows", "live rows"},
                {"tried", "tried"},
                {"left", "left"},
                {"best", "best", kText}}};
  std::int64_t all_left = 0;
  for (const auto& [group, candidates, trials] : outcome.searches) {
    const std::int64_t left = std::ranges::count_if(
        candidates,
        [&tried = trials.tried](const std::string& one) { return !tried.contains(one); });
    all_left += left;
    groups.rows.push_back({group.name(), group.rows, std::ssize(trials.tried), left,
                           trials.best.empty() ? "the cost model's choice" : trials.best});
  }
  if (json) {
    Json report{{"device_name", outcome.device_name},
                {"untuned_seconds", outcome.untuned_seconds},
                {"tuned_seconds", outcome.tuned_seconds},
                {"in_use", outcome.in_use},
                {"verdict", outcome.verdict},
                {"cache", outcome.file}};
    if (outcome.doubt != lab::Doubt::none) report["doubt"] = name_of(outcome.doubt);
    report["groups"] = as_rows(groups);
    print_json(report);
    return;
  }
  print_field("device", outcome.device_name);
  print_field("untuned", with_unit(outcome.untuned_seconds, "s"));
  print_field("tuned", with_unit(outcome.tuned_seconds, "s"));
  print_field("verdict", outcome.verdict);
  if (all_left > 0 && outcome.doubt == lab::Doubt::none)
    print_field("", "the time ran out; run it again to go on");
  print_field("cache", outcome.file.string());
  fmt::print("\n{}", as_table(groups));
}

void run_tune(const TuneOptions& options) {
  if (std::isnan(options.settings.seconds) || options.settings.seconds <= 0)
    fail("--seconds must be above 0");
  const ThreadLimit limit(options.engine.threads);
  NamedFiles files = options.files();
  if (options.log) files.add_output(*options.log);
  const Network network = read_network(options.network, options.read);
  const SparseMatrix input = read_input(options.input, network.inputs(), options.read);
  if (input.rows() == 0) fail("{}: has no rows to tune on", options.input);
  // A search goes on where it stopped, and so does its log.
  std::ofstream log;
  if (options.log) log.open(*options.log, std::ios::app);
  if (options.log && !log) fail("{}: cannot be written: {}", *options.log, last_error());

  EngineOptions engine = options.engine;
  engine.rows = input.rows();
  engine.device = device_to_time(engine.device);
  tune::TuneSettings settings = options.settings;
  settings.portable = options.choices.portable;
  settings.calls = options.dense ? Calls::dense : Calls::sparse;
  const auto outcome = [&] {
    Progress progress;
    progress.show(0, "timing the untuned plan");
    return tune::tune(network, input, engine, settings, [&](const tune::Trial& trial) {
      progress.show(trial.share_done, trial.settings);
      if (options.log && trial.seconds && !(log << log_record(trial) << std::flush))
        fail<SystemError>("{}: writing failed: {}", *options.log, last_error());
    });
  }();
  print_outcome(outcome, options.json);
  if (outcome.doubt != lab::Doubt::none) warn("the times are " + warning_of(outcome.doubt));
}

}  // namespace

void add_tune(CLI::App& app) {
  const auto [command, options] =
      add_command(app, "tune", "Find the fastest kernels for a network and an input on this device",
                  "tune pruned.onnx images.npy --seconds 30", run_tune);
  add_workload_options(*command, *options);
  add_device_option(*command, options->engine.device);
  command->add_option("--seconds", options->settings.seconds, "The time budget")
      ->capture_default_str();
  command->add_flag("--exhaustive", options->settings.exhaustive,
                    "Time every candidate, with no budget");
  command->add_flag("--fresh", options->settings.fresh, "Start again, in place of going on");
  command->add_flag("--dense", options->dense, "Tune the library's calls on dense rows, not `run`");
  command->add_option("--log", options->log, "Add each trial to this file, for `lab sweep`")
      ->type_name("FILE");
}

}  // namespace sparseline::cli
