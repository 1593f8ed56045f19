#include <set>

#include "cli/lab.hpp"
#include "cli/progress.hpp"
#include "core/fail.hpp"
#include "core/parallel.hpp"
#include "io/fields.hpp"
#include "lab/experiments/workbench.hpp"
#include "lab/offload/present.hpp"
#include "lab/offload/profile.hpp"
#include "lab/offload/track.hpp"
#include "output/text.hpp"

namespace sparseline::cli {
namespace {

using lab::Mode;
using lab::Routine;

struct OffloadOptions : LabOptions {
  lab::RaceSettings settings;
  std::string folder = "CSV_Results";
  bool no_cpu = false;
  bool no_gpu = false;
  bool no_save = false;
  int threads = 0;
  std::vector<std::string> modes{"once", "always"};
  std::vector<std::string> kernels{"sgemm", "dgemm", "sgemv", "dgemv"};
  std::vector<std::string> shapes{"all"};
};

/// Those of `known` that are asked for, in their own order.
template <class T>
std::vector<T> picked(std::string_view flag, const std::vector<std::string>& asked,
                      const std::vector<T>& known, const auto& names_for) {
  std::set<std::string> unknown;
  for (const std::string& name : asked) unknown.insert(io::lower_case(name));
  const std::set<std::string> wanted = unknown;
  std::vector<std::string> choices;
  std::vector<T> chosen;
  for (const T& one : known) {
    const std::vector<std::string> names = names_for(one);
    choices.push_back(names.front());
    bool is_wanted = wanted.contains("all");
    for (const std::string& name : names) {
      is_wanted = is_wanted || wanted.contains(io::lower_case(name));
      unknown.erase(io::lower_case(name));
    }
    if (is_wanted) chosen.push_back(one);
  }
  unknown.erase("all");
  if (!unknown.empty())
    fail("{}: {} is not one of all|{}", flag, *unknown.begin(), fmt::join(choices, "|"));
  return chosen;
}

std::vector<std::pair<Routine, lab::Shape>> races_asked(const OffloadOptions& options) {
  using Names = std::vector<std::string>;
  const auto routines = picked<Routine>(
      "--kernels", options.kernels,
      {Routine::sgemm, Routine::dgemm, Routine::sgemv, Routine::dgemv, Routine::spmm},
      [](Routine routine) { return Names{std::string(lab::name_of(routine))}; });
  const auto shapes = picked<lab::Shape>(
      "--shapes", options.shapes, {lab::all_shapes().begin(), lab::all_shapes().end()},
      [](const lab::Shape& shape) {
        const bool square = shape.holds({2, 2, 2}) || shape.holds({2, 2, 0});
        return square ? Names{std::string(shape.name), "square"} : Names{std::string(shape.name)};
      });
  std::vector<std::pair<Routine, lab::Shape>> races;
  for (const Routine routine : routines) {
    for (const lab::Shape& shape : shapes) {
      if (shape.is_gemv() == (routine == Routine::sgemv || routine == Routine::dgemv))
        races.emplace_back(routine, shape);
    }
  }
  if (races.empty()) fail("none of those kernels has one of those shapes");
  return races;
}

void check_offload(const OffloadOptions& options) {
  const lab::RaceSettings& settings = options.settings;
  if (settings.start > settings.limit)
    fail("the start, {}, is above the limit, {}", settings.start, settings.limit);
  if (std::isnan(settings.sparsity) || settings.sparsity < 0 || settings.sparsity >= 1)
    fail("--sparsity is the share of zeros, from 0 to below 1, such as 0.9");
  if (options.no_cpu && options.no_gpu) fail("--no_cpu and --no_gpu leave nothing to measure");
}

std::unique_ptr<lab::Side> gpu_if_any(const OffloadOptions& options, Findings& findings) {
  try {
    return options.no_gpu ? nullptr : lab::make_gpu_side();
  } catch (const SystemError& error) {
    if (options.no_cpu) throw;
    findings.notes.push_back(fmt::format("only the CPU was measured. {}", error.what()));
    return nullptr;
  }
}

std::vector<lab::Race> run_races(lab::Track& track, const OffloadOptions& options,
                                 Findings& findings) {
  const auto asked = races_asked(options);
  for (const auto& [routine, shape] : asked) track.require(routine, shape);
  std::error_code left_to_the_files;
  std::filesystem::create_directories(options.folder, left_to_the_files);
  constexpr auto kText = Column::Style::text;
  Sheet sheet{"sweeps",
              {{"kernel", "kernel", kText},
               {"shape", "shape", kText},
               {"sizes", "sizes"},
               {"seconds", "took", Column::Style::seconds}}};
  for (const Mode mode : lab::kModes) {
    const std::string_view key = names_of(mode).key;
    sheet.columns.push_back(
        {fmt::format("best_{}_gflops", key), fmt::format("{}, best GFLOP/s", key)});
  }
  std::vector<lab::Race> races;
  Progress progress;
  for (const auto& [routine, shape] : asked) {
    progress.show(static_cast<double>(races.size()) / static_cast<double>(asked.size()),
                  fmt::format("{} {}", lab::name_of(routine), shape.name));
    const measure::Stopwatch watch;
    const lab::Race& race = races.emplace_back(track.run(routine, shape, options.folder));
    auto& row = sheet.rows.emplace_back(
        std::vector<Cell>{race.kernel, race.shape, std::ssize(race.heats), watch.seconds()});
    for (const Mode mode : lab::kModes) {
      double best = NAN;
      for (const auto& [size, heat] : race.heats) best = std::fmax(best, heat.rate(mode));
      row.emplace_back(best);
    }
  }
  findings.sheets.push_back(std::move(sheet));
  return races;
}

void run_offload(const OffloadOptions& options) {
  check_offload(options);
  const ThreadLimit limit(options.threads);
  auto modes =
      picked<Mode>("--modes", options.modes, {lab::kGpuModes.begin(), lab::kGpuModes.end()},
                   [](Mode mode) { return std::vector{std::string(names_of(mode).key)}; });
  NamedFiles files;
  for (const auto& [routine, shape] : races_asked(options))
    files.add_input(lab::race_file(routine, shape, options.folder));
  LabOutput output(options, files);
  Findings findings;
  const auto cpu = options.no_cpu ? nullptr : lab::make_cpu_side();
  const measure::Stopwatch starting;
  const auto gpu = gpu_if_any(options, findings);
  const double start_seconds = starting.seconds();
  if (!gpu) modes.clear();
  if (cpu) modes.insert(modes.begin(), Mode::cpu);
  if (cpu) findings.facts.emplace_back("cpu", cpu->name());
  if (gpu) findings.facts.emplace_back("gpu", gpu->name());
  findings.facts.emplace_back("folder", options.folder);

  lab::Track track(options.settings, modes, cpu.get(), gpu.get());
  const measure::CoreWatch cores;
  const auto races = run_races(track, options, findings);
  const bool busy = cores.lost_cores();
  if (busy) {
    findings.facts.emplace_back("doubt", name_of(lab::Doubt::busy));
    findings.notes.push_back("all rates: " + warning_of(lab::Doubt::busy));
  }
  add_thresholds(races, options.settings.rule, findings);
  if (cpu && gpu && !options.no_save) {
    try {
      if (busy) fail("the machine was busy");
      lab::save_offload_profile(gpu->name(), lab::measure_trip_costs(start_seconds),
                                findings.sheets.back());
      const std::string path = offload_profile_path(thread_count());
      findings.facts.emplace_back("profile", path);
      findings.table = fmt::format("{}\nThe machine profile is {}\n", findings.table.value_or(""),
                                   printable(path));
    } catch (const lab::WrongResult&) {
      throw;
    } catch (const Error& error) {
      findings.notes.push_back(fmt::format("the machine profile was not saved: {}", error.what()));
    }
  }
  output.draw(charts_of(races, options.settings.rule), findings.notes);
  output.deliver(findings);
}

}  // namespace

void add_lab_offload(CLI::App& lab) {
  constexpr std::int64_t kLargest = 1 << 22;
  const auto [command, options] =
      add_command(lab, "offload", "Measure the size from which the GPU is worth the trip",
                  "lab offload -d 2048 --search --svg offload.svg", run_offload);
  lab::RaceSettings& settings = options->settings;
  command->option_defaults()->always_capture_default();
  command->add_option("-i,--iterations", settings.iterations, "Calls in one measurement")
      ->transform(count(1, 1 << 30));
  command->add_option("-s,--start_dimension", settings.start, "The first step of each sweep")
      ->transform(count(1, kLargest));
  command->add_option("-d,--dimension_limit", settings.limit, "The largest dimension")
      ->transform(count(1, kLargest));
  command->add_option("-o,--output_dir", options->folder, "The folder for the CSV files");
  command->add_option("--modes", options->modes, "once, always, unified, or all")->delimiter(',');
  command
      ->add_option("--kernels", options->kernels,
                   "Some of these, spmm (sparse times dense), or all")
      ->delimiter(',');
  command->add_option("--shapes", options->shapes, "square, or names as in the CSV files")
      ->delimiter(',');
  command->add_option("--sparsity", settings.sparsity, "The share of zeros for spmm");
  command->option_defaults()->always_capture_default(false);
  command->add_flag("--no_cpu", options->no_cpu, "Leave out the CPU");
  command->add_flag("--no_gpu", options->no_gpu, "Leave out the GPU");
  command->add_flag("--search", settings.search,
                    "Measure only the sizes that decide the threshold");
  add_rule_option(*command, settings.rule);
  add_threads_option(*command, options->threads);
  command->add_flag("--no-save", options->no_save, "Leave the machine profile as it is");
  add_output_options(*command, *options);
  add_chart_options(*command, *options);
}

}  // namespace sparseline::cli
