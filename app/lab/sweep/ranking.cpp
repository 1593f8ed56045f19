#include "lab/sweep/ranking.hpp"

#include <algorithm>

#include "measure/timer.hpp"

namespace sparseline::lab {

double seconds_of(const KernelTime& time, Figure figure) {
  return figure == Figure::total ? time.seconds : time.seconds / time.calls;
}

std::vector<std::string> swept_settings(std::span<const SweepRun> runs) {
  struct Seen {
    std::set<std::string> values;
    std::set<const SweepRun*> runs;
  };
  std::map<std::string, Seen> seen;
  const auto timed =
      std::ranges::count_if(runs, [](const SweepRun& run) { return !run.times.empty(); });
  for (const SweepRun& run : runs) {
    const auto add = [&](const Settings& settings) {
      for (const auto& [name, value] : settings) {
        seen[name].values.insert(value);
        if (!run.times.empty()) seen[name].runs.insert(&run);
      }
    };
    add(run.parameters);
    for (const auto& [kernel, settings] : run.launches) add(settings);
  }
  std::vector<std::string> names;
  for (const std::string_view launch : kLaunchSettings) {
    if (seen.erase(std::string(launch)) > 0) names.emplace_back(launch);
  }
  for (const auto& [name, one] : seen) {
    if (one.values.size() > 1 || std::ssize(one.runs) < timed) names.push_back(name);
  }
  return names;
}

std::vector<Ranking> rank_kernels(std::span<const SweepRun> runs,
                                  std::span<const std::string> settings, Figure figure) {
  struct Samples {
    std::vector<double> seconds;
    std::string log;
  };
  struct Tally {
    std::map<Settings, Samples> samples;
    std::set<double> calls;
  };
  std::vector<Ranking> rankings;
  std::map<std::string, Tally> tallies;
  for (const SweepRun& run : runs) {
    for (const KernelTime& time : run.times) {
      const auto [tally, is_new] = tallies.try_emplace(time.kernel);
      if (is_new) rankings.push_back({time.kernel});
      if (std::isnan(seconds_of(time, figure))) continue;
      Settings own = run.settings_of(time.kernel);
      std::erase_if(own,
                    [&](const auto& one) { return std::ranges::count(settings, one.first) == 0; });
      auto& samples = tally->second.samples.try_emplace(own, Samples{{}, run.log}).first->second;
      samples.seconds.push_back(seconds_of(time, figure));
      if (!std::isnan(time.calls)) tally->second.calls.insert(time.calls);
    }
  }
  for (Ranking& ranking : rankings) {
    const Tally& tally = tallies[ranking.kernel];
    for (const auto& [own, samples] : tally.samples) {
      ranking.fastest_first.push_back({own, measure::summarize(samples.seconds).median,
                                       std::ssize(samples.seconds), samples.log});
    }
    std::ranges::stable_sort(ranking.fastest_first, {}, &Configuration::seconds);
    ranking.calls_differ = tally.calls.size() > 1;
  }
  return rankings;
}

}  // namespace sparseline::lab
