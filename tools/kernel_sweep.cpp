// Times points of the kernel space, to fit the cost models or to see what lost.
//
//   kernel_sweep [MNIST] < FILE
//
// Each line of FILE is a case of `sparseline bench`, then any of the words fp16, cpu, merge,
// portable and strict, and settings such as family=resident or on_chip.cluster=4. A case such
// as 4096x4@0.1,0.01 gives the densities of weights and input.
//
// A line may also start with `layer`, a layer of `sparseline bench layers` and its rows. With
// `linear`, those and a --dtype, it times a Linear on the CPU, cold and packed for those rows. The
// word unhinted gives it the default packing, and libraries times those too.
//
// The word avx2 keeps Sparseline's kernels from AVX-512.
//
// With tune=SECONDS, it tunes for that long from a fresh start. With tune=all it is exhaustive.
// Each trial goes to standard error.

#include <fmt/format.h>
#include <hwy/targets.h>

#include <iostream>
#include <sstream>
#include <utility>

#include "bench/cases.hpp"
#include "bench/layers/cases.hpp"
#include "bench/layers/contest.hpp"
#include "bench/layers/typed.hpp"
#include "bench/verify.hpp"
#include "chain/runner.hpp"
#include "generate/inputs.hpp"
#include "measure/timer.hpp"
#include "sparseline/error.hpp"
#include "tune/tuner.hpp"

namespace sparseline {
namespace {

struct Point {
  EngineOptions options{.device = Device::cuda};
  Choices choices;
  std::string tuning;
  bool hinted = true;
  bool with_libraries = false;

  explicit Point(std::istream& words) {
    hwy::DisableTargets(0);
    std::string settings;
    for (std::string word; words >> word;) {
      if (word == "fp16") {
        options.precision = Precision::fp16;
      } else if (word == "cpu") {
        options.device = Device::cpu;
      } else if (word == "merge") {
        options.merge_duplicates = true;
      } else if (word == "strict") {
        options.strict_fp32 = true;
      } else if (word == "portable") {
        choices.portable = true;
      } else if (word == "unhinted") {
        hinted = false;
      } else if (word == "libraries") {
        with_libraries = true;
      } else if (word == "avx2") {
        hwy::DisableTargets(HWY_AVX2 - 1);  // The better a target, the lower its bit.
      } else if (word.starts_with("tune=")) {
        tuning = word.substr(word.find('=') + 1);
      } else {
        settings += word + ' ';
      }
    }
    choices.settings = Settings(settings);
  }
};

std::string tune_point(const Network& network, const SparseMatrix& input, Point point,
                       Calls calls) {
  const bool all = point.tuning == "all";
  point.options.rows = input.rows();
  const measure::Stopwatch watch;
  const tune::Outcome outcome =
      tune::tune(network, input, point.options,
                 {all ? 1 : std::stod(point.tuning), all, true, point.choices.portable, calls},
                 [](const tune::Trial& trial) {
                   fmt::print(stderr, "layers {}, {}: {:.2f} us\n", trial.search.group.name(),
                              trial.settings, 1e6 * trial.seconds.value_or(NAN));
                 });
  std::string line = fmt::format("untuned {:.2f} us, tuned {:.2f} us, {} after {:.1f} s",
                                 1e6 * outcome.untuned_seconds, 1e6 * outcome.tuned_seconds,
                                 outcome.in_use ? "used" : "unused", watch.seconds());
  for (const tune::Progression& search : outcome.searches) {
    line += fmt::format("; {}: {} of {} tried, {}", search.group.name(), search.trials.tried.size(),
                        search.candidates.size(), search.trials.best);
  }
  return line;
}

class Sweep {
 public:
  explicit Sweep(const char* mnist) : inputs_(mnist, std::nullopt) {}

  std::string time(const std::string& line) {
    std::istringstream words(line);
    std::string word;
    words >> word;
    if (word == "layer") return time_layer(words);
    if (word == "linear") return time_linear(words);
    if (word != name_) start_case(word);
    Point point(words);
    if (!point.tuning.empty()) return tune_point(network_, input_, point, Calls::sparse);
    point.options.rows = input_.rows();
    Runner runner(network_, point.options, point.choices);
    runner.upload(input_);
    const measure::Timing timing =
        measure::repeat([&] { return measure::seconds([&] { runner.infer(); }); },
                        {.least_seconds = 0.02, .most_seconds = 0.1});
    const auto& categories = runner.infer();
    if (!first_answer_) first_answer_ = categories;
    std::string segments;
    for (const Segment& segment : runner.segments()) {
      segments += fmt::format(" {}:{:.0f}", segment.end_layer, 1e6 * segment.seconds);
    }
    const Segment& last = runner.segments().back();
    const StepSummary tail = runner.backend().steps(last.rows).back();
    return fmt::format(
        "{:.3f} ms, {} rows, {} moved; us to layer{}; last {:.2f} us a layer, predicted {:.2f} "
        "({})",
        1e3 * timing.median, categories.size(), bench::Moved(categories, *first_answer_).count(),
        segments, 1e6 * last.seconds / (last.end_layer - last.first_layer),
        1e6 * tail.seconds / tail.layers, tail.kernel);
  }

 private:
  static std::string time_linear(std::istream& words) {
    std::string name;
    int rows = 0;
    std::string type;
    words >> name >> rows >> type;
    bench::Contest contest(bench::parse_layer_cases({name}).front().weights(), rows, Device::cpu,
                           bench::type_named(type));
    const Point point(words);
    std::vector<std::string> times;
    for (const bench::Entrant& entrant : contest.run_linear(
             {true, point.hinted ? rows : 0, point.choices.settings}, point.with_libraries)) {
      if (entrant.skipped) continue;
      times.push_back(fmt::format("{} {:.2f} us ({}){}", entrant.name, 1e6 * entrant.timing.median,
                                  entrant.way, entrant.right ? "" : " WRONG"));
    }
    return fmt::format("{}", fmt::join(times, "; "));
  }

  std::string time_layer(std::istream& words) {
    std::string name;
    int rows = 0;
    words >> name >> rows;
    const Point point(words);
    if (name != layer_name_) layer_ = bench::parse_layer_cases({name}).front().weights();
    if (name != std::exchange(layer_name_, name)) contest_.reset();
    if (!point.tuning.empty()) {
      return tune_point(Network({Layer{layer_}}),
                        generate::random_input(static_cast<int>(layer_.rows()), rows, 1, 0), point,
                        Calls::dense);
    }
    if (point.options.precision == Precision::fp16) throw InputError("a layer is timed in fp32");
    const auto key = std::pair(rows, point.options.device);
    if (!contest_ || key != contest_key_) contest_.emplace(layer_, rows, key.second);
    contest_key_ = key;
    const bench::Entrant own =
        contest_->run(point.choices, false, point.options.strict_fp32).front();
    return fmt::format("{:.2f} us, predicted {:.2f} ({}){}", 1e6 * own.timing.median,
                       1e6 * contest_->predicted_seconds(), own.way, own.right ? "" : " WRONG");
  }

  void start_case(const std::string& name) {
    name_.clear();
    const std::size_t at = name.find('@');
    bench::Case which = bench::parse_cases({name.substr(0, at)}, 0).front();
    if (at != std::string::npos) which.density = std::stod(name.substr(at + 1));
    network_ = bench::build_network(which);
    const std::size_t comma = name.find(',');
    input_ = comma == std::string::npos
                 ? inputs_.make(which)
                 : generate::random_input(which.net.neurons, generate::kUnsaturatedRows,
                                          std::stod(name.substr(comma + 1)), 0);
    first_answer_.reset();
    name_ = name;
  }

  bench::Inputs inputs_;
  std::string name_;
  Network network_ = generate::radix_net({32, 1});
  SparseMatrix input_;
  std::optional<std::vector<std::int64_t>> first_answer_;

  std::string layer_name_;
  SparseMatrix layer_;
  std::optional<bench::Contest> contest_;
  std::pair<int, Device> contest_key_;
};

}  // namespace
}  // namespace sparseline

int main(int count, char** arguments) try {
  sparseline::Sweep sweep(count > 1 ? arguments[1] : "");
  for (std::string line; std::getline(std::cin, line);) {
    if (line.empty() || line.starts_with('#')) continue;
    try {
      std::cout << line << ": " << std::flush << sweep.time(line) << '\n';
    } catch (const sparseline::Error& error) {
      std::cout << error.what() << '\n';
    }
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
