#include "lab/offload/track.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/matrix_tools.hpp"
#include "generate/networks.hpp"
#include "io/output_file.hpp"
#include "lab/experiments/workbench.hpp"
#include "lab/formats/blob_csv.hpp"
#include "lab/offload/search.hpp"

namespace sparseline::lab {
namespace {

/// Whether a machine's drift could change a winner.
bool is_close(const std::map<Mode, double>& seconds) {
  constexpr double kDrift = 1.3;
  const auto cpu = seconds.find(Mode::cpu);
  return cpu != seconds.end() && std::ranges::any_of(seconds, [&](const auto& other) {
           const auto [least, most] = std::minmax(cpu->second, other.second);
           return other.first != Mode::cpu && most < kDrift * least;
         });
}

}  // namespace

std::filesystem::path race_file(Routine routine, const Shape& shape,
                                const std::filesystem::path& folder) {
  return folder / fmt::format("{}_{}.csv", name_of(routine), shape.name);
}

void Track::require(Routine routine, const Shape& shape) const {
  const std::int64_t last = shape.last_step(settings_.limit);
  if (last < settings_.start) return;
  for (const Mode mode : modes_) side_of(mode).require({routine, shape.at(last)}, mode);
}

Problem Track::problem_at(Routine routine, const Size& size) const {
  Problem problem{routine, size, settings_.iterations};
  if (routine == Routine::spmm) {
    // With no negative weight nothing cancels, so the check can be tight.
    problem.sparse =
        with_values(generate::random_weights(static_cast<int>(size.k), static_cast<int>(size.m),
                                             1 - settings_.sparsity, 0),
                    [](float weight) { return std::abs(weight); });
  }
  return problem;
}

std::map<Mode, double> Track::time(const Problem& problem) {
  constexpr measure::Budget kBudget{.least_seconds = 0, .most_seconds = 0.003};
  matrices_.prepare(problem);
  std::map<Mode, double> seconds;
  for (const Mode mode : modes_) {
    seconds[mode] = side_of(mode).time(problem, mode, matrices_.fresh(), kBudget).median;
    if (matrices_.is_right()) continue;
    fail<WrongResult>("{} gave a wrong result in the mode {} at M = {}, N = {}, K = {}",
                      name_of(problem.routine), names_of(mode).key, problem.size.m, problem.size.n,
                      problem.size.k);
  }
  return seconds;
}

std::map<Mode, double> Track::decide(const Problem& problem) {
  constexpr int kCloseRounds = 5;
  std::map<Mode, double> seconds = time(problem);
  if (!is_close(seconds)) return seconds;
  // The first round is left out, because it was picked for its figures.
  std::map<Mode, std::vector<double>> rounds;
  for (int round = 0; round < kCloseRounds; ++round) {
    for (const auto& [mode, sample] : time(problem)) rounds[mode].push_back(sample);
  }
  for (const auto& [mode, samples] : rounds) seconds[mode] = measure::summarize(samples).median;
  return seconds;
}

Race Track::run(Routine routine, const Shape& shape, const std::filesystem::path& folder) {
  Race race{std::string(name_of(routine)), std::string(shape.name), settings_.iterations};
  if (routine == Routine::spmm) race.sparsity = settings_.sparsity;
  race.source = race_file(routine, shape, folder);
  io::GrowingFile file(race.source);
  file.append(blob_header(race));

  const Search search{shape, settings_.start, shape.last_step(settings_.limit), settings_.rule};
  const auto next = [&]() -> std::optional<std::int64_t> {
    if (settings_.search) return search.next(race);
    const std::int64_t d = search.first_step + std::ssize(race.heats);
    return d <= search.last_step ? std::optional(d) : std::nullopt;
  };
  std::map<Size, std::string> lines;
  while (const auto d = next()) {
    const Problem problem = problem_at(routine, shape.at(*d));
    Heat& heat = race.heats[problem.size] = {problem.kib()};
    for (const auto& [mode, seconds] : decide(problem)) {
      heat.rate(mode) = problem.flops() * static_cast<double>(problem.iterations) / seconds / 1e9;
      lines[problem.size] += blob_row(race, problem.size, mode, seconds);
    }
    file.append(lines[problem.size]);
  }
  if (settings_.search) {
    io::OutputFile sorted(race.source);
    sorted.write(blob_header(race));
    for (const auto& [size, text] : lines) sorted.write(text);
    sorted.commit();
  }
  return race;
}

}  // namespace sparseline::lab
