#include <fmt/format.h>

#include <future>
#include <numeric>

#include "bench/verify.hpp"
#include "chain/placement.hpp"
#include "chain/runner.hpp"
#include "cli/run_summary.hpp"
#include "cli/workload.hpp"
#include "cluster/crew.hpp"
#include "core/fail.hpp"
#include "core/limits.hpp"
#include "core/parallel.hpp"
#include "core/warning.hpp"
#include "io/categories.hpp"
#include "io/early_npz.hpp"
#include "io/labels.hpp"
#include "io/matrix_file.hpp"
#include "measure/timer.hpp"
#include "report/page.hpp"
#include "report/profile.hpp"
#include "report/provenance.hpp"

namespace sparseline::cli {
namespace {

struct RunOptions : Workload {
  std::optional<std::string> expect;
  std::optional<std::int64_t> check;
  std::optional<std::string> categories;
  std::optional<std::string> output;
  std::optional<std::string> labels;
  std::optional<std::string> report;
  std::vector<int> gpus;
  bool top = false;
  bool json = false;

  [[nodiscard]] bool classifies() const { return top || labels; }
  [[nodiscard]] bool needs_values() const { return output || check || classifies(); }
};

struct Answers {
  std::vector<std::int64_t> categories;
  SparseMatrix outputs;  ///< Only if they are needed.
};

/// Opened before the run, so that a wrong path costs no time, and put in place together.
class RunFiles {
 public:
  explicit RunFiles(const RunOptions& options) {
    NamedFiles files = options.files();
    files.add_input(options.expect);
    files.add_input(options.labels);
    files.open(options.categories, categories_);
    if (options.output) write_output_ = io::matrix_writer(*options.output);
    files.open(options.output, output_);
    files.open(options.report, page_);
  }

  void write_page(std::string_view html) {
    if (page_) page_->write(html);
  }

  void write(const Answers& answers) {
    if (categories_) io::write_categories(*categories_, answers.categories);
    if (output_) write_output_(*output_, answers.outputs);
    io::commit_together({&output_, &categories_, &page_});
  }

 private:
  std::optional<io::OutputFile> categories_;
  std::optional<io::OutputFile> output_;
  std::optional<io::OutputFile> page_;
  io::MatrixWriter write_output_ = nullptr;
};

/// A layer with no edges is valid, but more often a download that failed.
void warn_of_empty_layers(const Network& network) {
  const auto layers = network.layers();
  const auto empty = std::ranges::find_if(
      layers, [](const Layer& layer) { return layer.weights.nonzeros() == 0; });
  if (empty != layers.end()) {
    warn(fmt::format("layer {} has no edges", empty - layers.begin() + 1));
  }
}

std::vector<std::int32_t> labels_of(const RunOptions& options, const Network& network,
                                    std::int64_t all_rows) {
  if (!options.labels) return {};
  const std::int64_t rows = options.read.rows.value_or(all_rows);
  auto labels = io::read_labels(*options.labels, network.outputs());
  const auto count = std::ssize(labels);
  const std::string mismatch = fmt::format("{}: has {} labels, but the input has {} rows",
                                           *options.labels, count, count < rows ? rows : all_rows);
  if (options.read.rows ? count < rows : count != rows) throw InputError(mismatch);
  if (count != rows && count != all_rows && labels.front() == 0)
    warn(mismatch + "; if its first line is the header 0 that pandas writes, remove it");
  labels.resize(rows);
  return labels;
}

void report_classes(const RunOptions& options, const std::vector<std::int32_t>& classes,
                    const std::vector<std::int32_t>& labels, Json& report) {
  if (options.labels) {
    const auto correct = std::transform_reduce(labels.begin(), labels.end(), classes.begin(),
                                               std::int64_t{0}, std::plus{}, std::equal_to{});
    report["correct"] = correct;
    report["accuracy"] = static_cast<double>(correct) / static_cast<double>(labels.size());
  }
  if (!options.top) return;
  Json& listed = report["top_classes"] = Json::array();
  for (const std::int32_t top : classes)
    listed.push_back(top == bench::kNoClass ? Json() : Json(top));
}

/// Adds the verdicts that were asked for, and returns whether all passed.
bool judge(const RunOptions& options, const Network& network, const SparseMatrix& input,
           const Answers& answers, std::span<const std::int64_t> expected, Json& report) {
  bool passed = true;
  if (options.expect) {
    const bench::Moved moved(answers.categories, expected);
    passed = moved.count() == 0;
    report["expect"] = {
        {"passed", passed},
        {"moved", moved.count()},
        {"detail", passed ? "the row numbers are the expected ones" : moved.describe()}};
  }
  if (options.check) {
    const auto [rows, differing] = bench::check_sample(network, input, answers.outputs,
                                                       *options.check, options.engine.precision);
    passed = passed && differing == 0;
    report["check"] = {{"passed", differing == 0},
                       {"rows", rows},
                       {"differing", differing},
                       {"detail", fmt::format("{} of {} sampled rows match the reference",
                                              rows - differing, rows)}};
  }
  return passed;
}

/// What only the first rank reads.
struct Questions {
  std::vector<std::int64_t> expected;
  SparseMatrix input;
  std::vector<std::int32_t> labels;
};

Questions read_questions(const RunOptions& options, const Network& network, io::EarlyNpz& npz) {
  Questions questions;
  if (options.expect) questions.expected = read_expected(*options.expect, options.read);
  const SparseMatrix all =
      io::read_whole_input(options.input, network.inputs(), options.read, npz.take());
  questions.input = io::rows_asked_for(all, options.input, options.read);
  questions.labels = labels_of(options, network, all.rows());
  return questions;
}

/// The rows to plan for while the input is still being read, or 0. Only a GPU's plan can come
/// first: `auto` looks at the input, and the CPU's memory budget is what the input leaves.
std::int64_t rows_ahead(const RunOptions& options, const Network& network,
                        const io::EarlyNpz& npz) {
  if (options.engine.device != Device::cuda) return 0;
  const std::int64_t rows = npz.rows_of(network.inputs()).value_or(0);
  return std::min(rows, options.read.rows.value_or(rows));
}

/// A rank takes one GPU by its number on the machine: of those named, or of all.
Team team_of(const RunOptions& options, Device device, cluster::Crew& crew) {
  const cluster::Ranks& ranks = cluster::world();
  if (ranks.size() == 1) return {options.gpus};
  if (!options.gpus.empty())
    return {{options.gpus[ranks.local_rank() % options.gpus.size()]}, &crew};
  if (device == Device::cuda) use_nth_gpu(ranks.local_rank());
  return {{}, &crew};
}

/// CUDA takes about as long to start as a network does to load. A failure comes again when the GPU
/// is used.
std::future<void> start_gpu_early(const RunOptions& options) {
  if (options.engine.device != Device::cuda) return {};
  const int rank = cluster::world().local_rank();
  return std::async(std::launch::async, use_nth_gpu,
                    options.gpus.empty() ? rank : options.gpus[rank % options.gpus.size()]);
}

void run(const RunOptions& options) {
  cluster::Ranks& ranks = cluster::world();
  cluster::warn_of_lone_tasks();
  if (options.report && options.engine.device == Device::reference)
    fail("--report: the reference has no kernels to explain");
  const auto refuse_report = [&] {
    if (options.report)
      fail("--report explains one batch on one device, but these rows go in slices or to several");
  };
  if (ranks.size() > 1 || options.gpus.size() > 1) refuse_report();
  EngineOptions engine = options.engine;
  engine.threads = ranks.threads(engine.threads);
  const ThreadLimit limit(engine.threads);
  RunFiles files(ranks.leads() ? options : RunOptions{});
  [[maybe_unused]] const auto starting = start_gpu_early(options);
  const measure::Stopwatch loading;
  io::EarlyNpz npz(ranks.leads() ? options.input : "");
  const Network network = read_network(options.network, options.read);
  warn_of_empty_layers(network);
  cluster::Crew crew(ranks);
  crew.require_alike(network, {engine.merge_duplicates, options.needs_values(),
                               engine.precision == Precision::fp16, engine.strict_fp32});
  std::unique_ptr<Runner> planned;
  double planning = 0;
  const auto plan = [&] {
    planning = measure::seconds([&] {
      planned =
          std::make_unique<Runner>(network, engine, options.choices, std::array{Calls::sparse},
                                   team_of(options, engine.device, crew));
    });
  };
  engine.rows = ranks.all_gather(rows_ahead(options, network, npz)).front();
  if (engine.rows > 0) {
    engine.device = Device::cuda;  // The first rank's choice holds for all.
    plan();
  }
  Questions questions = ranks.leads() ? read_questions(options, network, npz) : Questions{};
  const SparseMatrix share = ranks.size() > 1 ? crew.deal(questions.input) : questions.input;
  const std::int64_t rows = engine.rows = ranks.all_gather(questions.input.rows()).front();
  if (!options.check) questions.input = {};
  const double load = loading.seconds() - planning;

  const Placement placement = ranks.leads() ? place_run(network, engine, share) : Placement{};
  engine.device = ranks.all_gather(placement.device).front();
  if (!planned) plan();
  Runner& runner = *planned;
  if (options.needs_values()) runner.keep_values();
  runner.upload(share);
  if (!runner.is_one_batch()) refuse_report();
  ranks.agree();
  Answers answers;
  const double inference = measure::seconds([&] { answers.categories = runner.infer(); });
  if (!ranks.leads()) return;
  if (options.needs_values()) answers.outputs = runner.sparse_result();

  Json report = run_report(runner, network, rows, load, inference);
  report["categories"] = answers.categories.size();
  if (!placement.reason.empty()) report["device_reason"] = placement.reason;
  if (!options.gpus.empty()) report["gpus"] = options.gpus;
  if (ranks.size() > 1) report.update({{"ranks", ranks.size()}, {"moved_rows", crew.moved_rows()}});
  const bool passed = judge(options, network, questions.input, answers, questions.expected, report);
  if (options.classifies())
    report_classes(options, bench::top_classes(answers.outputs), questions.labels, report);
  if (options.report) {
    const report::Profile profile = report::profile_run(runner, network);
    report["groups"] = report::as_json(profile);
    report.update(report::provenance(command_line()));
    report["files"] = identify_workload(options.network, options.input);
    if (options.expect) report["files"]["expect"] = report::identify(*options.expect);
    if (options.labels) report["files"]["labels"] = report::identify(*options.labels);
    files.write_page(report::page_of({report, profile, network, answers.categories, options.network,
                                      runner.backend().software()}));
  }
  files.write(answers);
  if (options.json) {
    print_json(report);
  } else {
    print_run(report, network);
  }
  if (!passed) throw CLI::RuntimeError(kUnexpectedResult);
}

}  // namespace

void add_run(CLI::App& app) {
  const auto [command, options] =
      add_command(app, "run", "Run a network on an input",
                  "run neuron1024.tar.gz sparse-images-1024.tsv.gz --layers 120 --expect "
                  "neuron1024-l120-categories.tsv",
                  run);
  add_workload_options(*command, *options);
  add_devices_option(*command, options->engine.device, options->gpus);
  add_memory_option(*command, options->engine.memory);
  command->add_flag("--merge-duplicates", options->engine.merge_duplicates,
                    "Compute bit-identical rows once");
  command->add_option("--expect", options->expect, "Compare the categories with these row numbers")
      ->type_name("FILE");
  command->add_option("--check", options->check, "Compare this many rows with the reference")
      ->transform(count(1, kMaxRows));
  command
      ->add_option("--categories", options->categories, "Write the categories, from 1, one a line")
      ->type_name("FILE");
  command
      ->add_option("--output", options->output,
                   "Write the last layer as .tsv, .csv, .mtx, .npy or .npz")
      ->type_name("FILE");
  command->add_option("--report", options->report, "Write a page that explains the run")
      ->type_name("FILE.html");
  command->add_flag("--top", options->top, "Print each row's top class, from 0");
  command->add_option("--labels", options->labels, "Print the accuracy against these classes")
      ->type_name("FILE");
}

}  // namespace sparseline::cli
