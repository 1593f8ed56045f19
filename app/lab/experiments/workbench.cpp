#include "lab/experiments/workbench.hpp"

#include <algorithm>
#include <cmath>

#include "core/fail.hpp"
#include "generate/random.hpp"
#include "output/text.hpp"

namespace sparseline::lab {
namespace {

template <class T>
std::vector<T> random_pattern(std::int64_t bytes, std::int64_t stream) {
  constexpr std::int64_t kPeriod = 1'000'003;  // A prime, so that no stride of a kernel meets it.
  generate::Random random(0, generate::Purpose::inputs, stream);
  std::vector<T> values(std::min<std::int64_t>(kPeriod, bytes / sizeof(T)));
  for (T& value : values) value = static_cast<T>(0.5 + random.unit());
  return values;
}

/// What an Update makes of one element. This file is compiled with -ffp-contract=off.
template <class T>
T replay(T t, const Update& work, bool has_fma) {
  const auto factor = static_cast<T>(work.factor);
  const auto addend = static_cast<T>(work.addend);
  for (int trial = 0; trial < work.trials; ++trial) {
    if (work.flops % 2 == 1) t += addend;
    for (int pair = 0; pair < work.flops / 2; ++pair) {
      if (work.operation == Operation::divide) {
        t = factor / (1 / t);
      } else {
        t = work.operation == Operation::fma && has_fma ? std::fma(t, factor, addend)
                                                        : t * factor + addend;
      }
    }
  }
  return t;
}

Timed per_trial(Timed timing, int trials) {
  timing.median /= trials;
  timing.least /= trials;
  return timing;
}

}  // namespace

Workbench::Workbench(Probe& probe, Team team)
    : probe_(probe), facts_(probe.facts()), team_(std::move(team)) {
  const auto least = [&](double own) { return -team_.largest(-own); };
  const auto granule = static_cast<double>(facts_.granule);
  if (team_.largest(granule) != least(granule)) {
    fail(
        "the ranks differ in their devices or their numbers of threads; give all the same "
        "--threads");
  }
  facts_.free_bytes = least(facts_.free_bytes / team_.sharing);
  facts_.caches.back().bytes /= team_.sharing;
  for (Cache& cache : facts_.caches) cache.bytes = least(cache.bytes);
}

std::int64_t Workbench::beyond_caches() const {
  const double largest = std::ranges::max(facts_.caches, {}, &Cache::bytes).bytes;
  const double wanted =
      std::max(8 * largest, (facts_.kind == "cpu" ? 0x1p28 : 0x1p30) / team_.sharing);
  return static_cast<std::int64_t>(std::min(wanted, facts_.free_bytes / 2));
}

void Workbench::require(double bytes, std::string_view what) const {
  if (bytes <= facts_.free_bytes) return;
  fail("{} needs {} of memory, but {} has {} free", what, with_unit(bytes, "B"), facts_.name,
       with_unit(facts_.free_bytes, "B"));
}

std::int64_t Workbench::allocate(int arrays, std::int64_t bytes, std::string_view what) {
  const std::int64_t pitch = round_up(bytes, 256);
  require(arrays * static_cast<double>(pitch), what);
  probe_.allocate(arrays, pitch);
  return pitch;
}

void Workbench::fill(std::int64_t at, std::int64_t bytes, std::span<const std::byte> pattern) {
  for (std::int64_t done = 0; done < bytes; done += std::ssize(pattern)) {
    probe_.write(at + done, pattern.first(std::min(std::ssize(pattern), bytes - done)));
  }
}

void Workbench::fill_random(std::int64_t at, std::int64_t bytes, bool fp64) {
  const auto fill_with = [&](const auto& pattern) {
    fill(at, bytes, std::as_bytes(std::span(pattern)));
  };
  fp64 ? fill_with(random_pattern<double>(bytes, at)) : fill_with(random_pattern<float>(bytes, at));
}

std::vector<std::int64_t> Workbench::sample_places(std::int64_t count, int samples) {
  generate::Random random(0, generate::Purpose::numbering, count);
  std::vector<std::int64_t> places{0, count - 1};
  while (std::ssize(places) < samples)
    places.push_back(static_cast<std::int64_t>(random.next() % count));
  return places;
}

void Workbench::expect(bool right, std::string_view kernel) const {
  if (!right) fail<WrongResult>("{} gave a wrong result on {}", kernel, facts_.name);
}

double Workbench::in_step(const std::function<double()>& kernel) const {
  team_.largest(0);
  return team_.largest(kernel());
}

Timed Workbench::time(const std::function<double()>& kernel, measure::Budget budget,
                      const measure::CoreWatch& cores) const {
  // The members' clocks would end a budget after different numbers of repeats.
  if (team_.members > 1) budget = {std::max(11, budget.least_repeats), 0, 0};
  const measure::Timing timing = measure::repeat([&] { return in_step(kernel); }, budget);
  // A GPU's kernels are timed by its own clock.
  const bool lost = facts_.kind != "cuda" && cores.lost_cores();
  return judged(timing, team_.largest(lost ? 1 : 0) > 0);
}

int Workbench::choose_trials(int least, const std::function<double(int)>& run) const {
  constexpr double kLaunchSeconds = 1.5e-3;
  int trials = least;
  // One slow launch may have been cold or interrupted, and would leave far too few trials.
  const auto best_of_two = [&] {
    const auto launch = [&] { return run(trials); };
    const double first = in_step(launch);
    return std::min(first, in_step(launch));
  };
  for (double seconds = best_of_two(); seconds < kLaunchSeconds && trials < facts_.most_trials;
       seconds = best_of_two()) {
    const double growth = std::min(100.0, 1.3 * kLaunchSeconds / seconds);
    trials = static_cast<int>(std::min<double>(facts_.most_trials, std::ceil(trials * growth)));
  }
  return trials;
}

template <class T>
void Workbench::check_update(const Update& work) {
  const auto places = sample_places(work.bytes / sizeof(T), 8);
  const auto value_at = [&](std::int64_t place) {
    return fetch<T>(work.first_byte + place * sizeof(T), 1)[0];
  };
  std::vector<T> expected;
  for (const std::int64_t place : places)
    expected.push_back(replay(value_at(place), work, facts_.has_fma));
  probe_.update(work);
  expect(std::ranges::equal(expected, places, {}, {}, value_at), "the update kernel");
}

Timed Workbench::time_update(Update work, const measure::Budget& budget, std::int64_t memory) {
  const measure::CoreWatch cores;
  if (memory == 0) {
    work.trials = choose_trials(work.trials, [&](int trials) {
      work.trials = trials;
      return probe_.update(work);
    });
  }
  work.fp64 ? check_update<double>(work) : check_update<float>(work);
  const auto sample = [&] {
    work.first_byte = work.first_byte + 2 * work.bytes <= memory ? work.first_byte + work.bytes : 0;
    return probe_.update(work);
  };
  return per_trial(time(sample, budget, cores), work.trials);
}

Timed Workbench::time_sum(std::int64_t bytes, Reading reading, int least_trials,
                          std::uint32_t expected, const measure::Budget& budget) {
  const auto run = [&](int trials) {
    std::uint32_t total = 0;
    const double seconds = probe_.sum(bytes, trials, reading, total);
    expect(total == expected * trials, "the read kernel");
    return seconds;
  };
  const measure::CoreWatch cores;
  const int trials = choose_trials(least_trials, run);
  return per_trial(time([&] { return run(trials); }, budget, cores), trials);
}

}  // namespace sparseline::lab
