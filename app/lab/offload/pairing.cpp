#include "lab/offload/pairing.hpp"

#include <algorithm>

#include "core/fail.hpp"

namespace sparseline::lab {
namespace {

void join(const Race& from, Race& into) {
  for (const auto& [size, heat] : from.heats) {
    Heat& joined = into.heats.try_emplace(size, Heat{heat.kib}).first->second;
    for (std::size_t mode = 0; mode < heat.rates.size(); ++mode) {
      if (std::isnan(heat.rates[mode])) continue;
      if (!std::isnan(joined.rates[mode])) {
        fail("{} and {} both have {} rows for {} at M = {}; name one of them", into.source,
             from.source, names_of(static_cast<Mode>(mode)).in_csv, from.title(), size.m);
      }
      joined.rates[mode] = heat.rates[mode];
    }
  }
  if (into.source != from.source) into.source += " and " + from.source;
}

}  // namespace

std::vector<Race> pair_up(std::vector<Race> races) {
  std::vector<Race> paired;
  std::map<std::string, std::size_t> one_sided;
  for (Race& race : races) {
    if (!race.has(Mode::cpu) || !race.has_gpu()) {
      const auto [place, is_new] = one_sided.try_emplace(race.title(), paired.size());
      if (!is_new) {
        join(race, paired[place->second]);
        continue;
      }
    }
    paired.push_back(std::move(race));
  }
  const auto is_contested = [](const Race& race) {
    return std::ranges::any_of(
        kGpuModes, [&](Mode mode) { return find_threshold(race, mode, Rule::strict).measured; });
  };
  const auto cpu =
      std::ranges::find_if(paired, [](const Race& race) { return race.has(Mode::cpu); });
  const auto gpu = std::ranges::find_if(paired, &Race::has_gpu);
  if (cpu == paired.end() || gpu == paired.end() || std::ranges::any_of(paired, is_contested))
    return paired;
  if (cpu == gpu) fail("{}: the CPU's rows and the GPU's have no size in common", cpu->source);
  fail("the CPU's rows in {} are of {}, but the GPU's in {} are of {}", cpu->source, cpu->title(),
       gpu->source, gpu->title());
}

}  // namespace sparseline::lab
