#include "bench/benchmark.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "bench/baseline.hpp"
#include "bench/ceilings.hpp"
#include "bench/verify.hpp"
#include "chain/runner.hpp"
#include "cluster/crew.hpp"
#include "cluster/lockstep.hpp"
#include "core/fail.hpp"
#include "core/hash.hpp"
#include "core/parallel.hpp"
#include "device/blas.hpp"

namespace sparseline::bench {
namespace {

using Json = nlohmann::ordered_json;

/// By this layer the challenge's rows have stopped dying, so forms can be compared from here on.
constexpr int kTailStart = 30;

constexpr std::int64_t kSampledRows = 16;

/// The libraries' maximum and selection lose a NaN, which Sparseline keeps.
void require_finite(const SparseMatrix& input) {
  if (!std::ranges::all_of(input.values(), [](float value) { return std::isfinite(value); }))
    fail<SystemError>("the input has a NaN or an infinity");
}

/// Every rank makes the same calls to the runners and the baselines. Only the first has their
/// results, and judges them.
class Benchmark {
 public:
  Benchmark(const Job& job, const Settings& settings)
      : settings_(settings),
        network_(job.network),
        input_(job.input),
        expected_(job.expected),
        rows_(ranks_.all_gather(input_.rows()).front()) {
    if (rows_ < ranks_.size()) fail("the input has {} rows, but each rank needs one", rows_);
    crew_.require_alike(network_, {});
    share_ = ranks_.size() > 1 ? crew_.deal(input_) : input_;
  }

  void run(Json& report) {
    for (const Precision precision : settings_.precisions) run_sparseline(precision, report);
    report["live_row_layers"] = std::reduce(live_.begin(), live_.end());
    const measure::CoreWatch cores;
    Json& ceiling = report["ceiling"] = measure_ceiling();
    if (ceiling.contains("seconds") && cores.lost_cores())
      ceiling["doubt"] = name_of(lab::Doubt::busy);
    if (settings_.device != Device::cuda) measure::let_threads_settle();
    for (const Baseline& baseline : all_baselines()) {
      if (std::ranges::count(settings_.baselines, baseline.name) > 0) {
        report["engines"].push_back(run_baseline(baseline));
      }
    }
  }

 private:
  /// The sum of cost(weights) over the rows that were alive in those layers.
  template <class Cost>
  [[nodiscard]] double over_live_rows(std::span<const std::int64_t> live, int first, int end,
                                      Cost cost) const {
    double sum = 0;
    for (int i = first; i < end; ++i) {
      sum += static_cast<double>(live[i]) *
             static_cast<double>(std::invoke(cost, network_.layers()[i].weights));
    }
    return sum;
  }

  [[nodiscard]] double live_edges(std::span<const std::int64_t> live) const {
    return over_live_rows(live, 0, std::ssize(live), &SparseMatrix::nonzeros);
  }

  [[nodiscard]] Json timed(std::string name, const lab::Timed& timing, const Result& result) const {
    Json entry{{"name", std::move(name)},
               {"seconds", {{"inference", timing.median}}},
               {"quartiles", timing.quartiles},
               {"spread", timing.spread},
               {"repeats", timing.repeats},
               {"edges_per_second",
                static_cast<double>(rows_) * static_cast<double>(network_.edges()) / timing.median},
               {"categories", result.categories.size()}};
    if (timing.doubt != lab::Doubt::none) entry["doubt"] = name_of(timing.doubt);
    return entry;
  }

  std::unique_ptr<Runner> load(const EngineOptions& options) {
    static constexpr std::array kCalls{Calls::sparse};
    auto runner = std::make_unique<Runner>(network_, options, settings_.choices,
                                           std::span(kCalls).first(settings_.uses_tuning ? 1 : 0),
                                           Team{.peers = ranks_.size() > 1 ? &crew_ : nullptr});
    runner->upload(share_);
    return runner;
  }

  void run_sparseline(Precision precision, Json& report) {
    const bool half = precision == Precision::fp16;
    if (!std::exchange(has_answer_, true) && half && ranks_.leads()) {
      answer_ = Engine(network_, {settings_.device, Precision::fp32, 0, rows_}).run(input_);
    }
    EngineOptions options{settings_.device, precision, 0, rows_};
    options.strict_fp32 = settings_.strict_fp32 && !half;
    auto runner = load(options);
    const std::string name = half ? "sparseline fp16" : "sparseline";
    Result result;
    Json entry = time_runner(*runner, name, result);
    if (!half && runner->is_one_batch()) time_tail(*runner, entry);
    if (ranks_.leads()) half ? judge_half(result, entry) : judge(result, entry);
    report["engines"].push_back(entry);
    if (!half || live_.empty()) live_ = runner->live_rows();
    report["device"] = runner->device_name();
    if (const std::string software = runner->backend().software(); !software.empty())
      report["software"] = software;
    if (settings_.also_merged) {
      runner->set_merge_duplicates(true);
      // An upload fixes where ranks and slices pool their rows, which merging changes.
      if (!runner->is_one_batch()) runner->upload(share_);
      entry = time_again(*runner, name + " merged", result);
      entry["merged_rows"] = runner->merged_rows();
      report["engines"].push_back(entry);
    }
    if (settings_.memory > 0) {
      runner.reset();
      options.memory = settings_.memory;
      report["engines"].push_back(time_again(*load(options), name + " bounded", result));
    }
    if (!half) answer_ = std::move(result);
  }

  Json time_again(Runner& runner, std::string name, const Result& plain) const {
    Result result;
    Json entry = time_runner(runner, std::move(name), result);
    if (!ranks_.leads()) return entry;
    if (result.categories == plain.categories && hash_of(result.values) == hash_of(plain.values)) {
      entry.update({{"right", true}, {"check", "same bits"}});
    } else if (runner.options().memory > 0) {
      // A BLAS may round a row differently in another slice.
      add_verdict(compare(network_, input_, result, plain, runner.options().precision),
                  "the plain run's", entry);
    } else {
      entry.update({{"right", false}, {"check", "DIFFERS from the plain run"}});
    }
    return entry;
  }

  Json time_runner(Runner& runner, std::string name, Result& result) const {
    const auto timing = cluster::time_together(ranks_, [&] { runner.infer(); });
    result = runner.result();
    Json entry = timed(std::move(name), timing, result);
    entry["slices"] = runner.slices();
    entry["tuned"] = runner.is_tuned();
    entry["seconds"]["plan"] = runner.plan_seconds();
    entry["seconds"]["upload"] = runner.upload_seconds();
    if (const double edges = live_edges(runner.live_rows()); edges > 0)
      entry["seconds_per_live_edge"] = timing.median / edges;
    return entry;
  }

  void time_tail(Runner& runner, Json& entry) const {
    const auto live = runner.live_rows();
    if (std::ssize(live) <= kTailStart || live.back() == 0) return;
    double edges = 0;
    const measure::Timing timing = measure::repeat([&] {
      runner.infer(kTailStart);
      double seconds = edges = 0;
      for (const Segment& segment : runner.segments()) {
        if (segment.first_layer < kTailStart) continue;
        seconds += segment.seconds;
        edges +=
            over_live_rows(live, segment.first_layer, segment.end_layer, &SparseMatrix::nonzeros);
      }
      return seconds;
    });
    if (edges > 0) entry["tail_seconds_per_live_edge"] = timing.median / edges;
  }

  static void add_verdict(const Verdict& verdict, std::string_view trusted, Json& entry) {
    entry.update({{"differing", verdict.differing},
                  {"right", verdict.right},
                  {"check", verdict.describe(trusted)}});
  }

  void judge(const Result& result, Json& entry) const {
    if (expected_) {
      const Moved moved(result.categories, *expected_);
      entry["moved"] = moved.count();
      entry["right"] = moved.count() == 0;
      entry["check"] = moved.count() == 0 ? "expected rows" : moved.describe();
      return;
    }
    const SampleCheck sample =
        check_sample(network_, input_, result, kSampledRows, Precision::fp32);
    entry["right"] = sample.differing == 0;
    entry["check"] = fmt::format("{} of {} sampled rows match the reference",
                                 sample.rows - sample.differing, sample.rows);
  }

  /// Half precision is judged by fp32's values. It may move the categories that are unstable.
  void judge_half(const Result& result, Json& entry) const {
    const Verdict verdict = compare(network_, input_, result, answer_, Precision::fp16);
    const Moved moved(result.categories, expected_ ? *expected_ : answer_.categories);
    const char* const same = expected_ ? "expected rows" : "the rows of fp32";
    std::string check = moved.count() == 0 ? same : moved.describe();
    if (verdict.differing > 0) check += "; " + verdict.describe("fp32's");
    entry["moved"] = moved.count();
    entry["differing"] = verdict.differing;
    entry["right"] = verdict.right && (!expected_ || answer_.categories == *expected_);
    entry["check"] = check;
  }

  [[nodiscard]] Json measure_ceiling() const {
    try {
      if (ranks_.size() > 1) fail<SystemError>("it is measured only without mpirun");
      if (settings_.device == Device::cuda) {
        const double rate = gpu_copy_rate();
        const double values = over_live_rows(
            live_, 0, std::ssize(live_),
            [](const SparseMatrix& weights) { return weights.rows() + weights.columns(); });
        return {{"name", "streaming floor"},
                {"copy_bytes_per_second", rate},
                {"seconds", sizeof(float) * values / rate}};
      }
      const double rate = sgemm_rate();
      return {{"name", "live work at SGEMM's rate"},
              {"sgemm_flops_per_second", rate},
              {"blas_kernels", device::blas_kernels()},
              {"seconds", 2 * live_edges(live_) / rate}};
    } catch (const SystemError& error) {
      return {{"name", "ceiling"}, {"skipped", error.what()}};
    }
  }

  /// Each rank keeps its share of the rows to the end, as in the challenge's reference code.
  [[nodiscard]] Json run_baseline(const Baseline& baseline) {
    try {
      Prepared prepared;
      cluster::attempt_together(ranks_, [&] {
        require_finite(share_);
        prepared = baseline.prepare({network_, share_, settings_.strict_fp32});
      });
      Result result;
      bool warm = false;
      const auto timing = cluster::time_together(ranks_, [&] {
        // The warm-up also fetches the values to check.
        Result found;
        cluster::attempt_together(ranks_, [&] { found = prepared.infer(!warm); });
        crew_.collect(found);
        if (!std::exchange(warm, true)) result = std::move(found);
      });
      Json entry = timed(std::string(baseline.name), timing, result);
      if (ranks_.leads()) {
        add_verdict(compare(network_, input_, result, answer_, Precision::fp32), "Sparseline's",
                    entry);
      }
      if (!prepared.way.empty()) entry["way"] = prepared.way;
      for (const Trial& trial : prepared.trials) {
        entry["trials"].push_back(trial.skipped
                                      ? Json{{"way", trial.way}, {"skipped", *trial.skipped}}
                                      : Json{{"way", trial.way}, {"seconds", trial.seconds}});
      }
      return entry;
    } catch (const SystemError& error) {
      return {{"name", baseline.name}, {"skipped", error.what()}};
    }
  }

  cluster::Ranks& ranks_ = cluster::world();
  cluster::Crew crew_{ranks_};
  const Settings& settings_;
  const Network& network_;
  const SparseMatrix& input_;
  const std::optional<std::vector<std::int64_t>>& expected_;
  std::int64_t rows_;
  SparseMatrix share_;              ///< This rank's rows.
  std::vector<std::int64_t> live_;  ///< The rows that enter each layer.
  Result answer_;                   ///< Sparseline's, in fp32.
  bool has_answer_ = false;
};

}  // namespace

void time_job(const Job& job, const Settings& settings, Json& report) {
  const SparseMatrix& input = job.input;
  const std::uint64_t input_hash = hash_of(
      std::array{hash_of(input.offsets()), hash_of(input.indices()), hash_of(input.values())});
  report.update({{"rows", input.rows()},
                 {"layers", job.network.layers().size()},
                 {"edges", job.network.edges()},
                 {"network_hash", fmt::format("{:016x}", cluster::hash_of_network(job.network))},
                 {"input_hash", fmt::format("{:016x}", input_hash)},
                 {"ranks", cluster::world().size()},
                 {"threads", thread_count()},
                 {"strict_fp32", settings.strict_fp32}});
  Benchmark(job, settings).run(report);
}

}  // namespace sparseline::bench
