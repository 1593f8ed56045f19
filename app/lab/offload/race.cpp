#include "lab/offload/race.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace sparseline::lab {

const ModeNames& names_of(Mode mode) {
  static constexpr std::array<ModeNames, 4> kNames{{
      {"cpu", "cpu", "CPU"},
      {"once", "gpu_offloadOnce", "GPU (Offload Once)"},
      {"always", "gpu_offloadAlways", "GPU (Offload Always)"},
      {"unified", "gpu_unified", "GPU (Unified Memory)"},
  }};
  return kNames[static_cast<int>(mode)];
}

bool Race::has(Mode mode) const {
  return std::ranges::any_of(heats,
                             [&](const auto& heat) { return !std::isnan(heat.second.rate(mode)); });
}

bool Race::has_gpu() const {
  return std::ranges::any_of(kGpuModes, [&](Mode mode) { return has(mode); });
}

std::string Race::title() const {
  return fmt::format("{} {}, {} iteration{}{}", kernel, shape, iterations,
                     iterations == 1 ? "" : "s",
                     sparsity ? fmt::format(", {:.4g}% zeros", 100 * *sparsity) : "");
}

Threshold find_threshold(const Race& race, Mode mode, Rule rule) {
  struct Pair {
    Size size;
    double cpu;
    double gpu;
  };
  std::vector<Pair> pairs;
  for (const auto& [size, heat] : race.heats) {
    if (std::isnan(heat.rate(Mode::cpu)) || std::isnan(heat.rate(mode))) continue;
    pairs.push_back({size, heat.rate(Mode::cpu), heat.rate(mode)});
  }
  Threshold found{.measured = !pairs.empty()};
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    const auto [size, cpu, gpu] = pairs[i];
    if (gpu > cpu && !found.size) found.size = size;
    if (gpu > cpu || !found.size) continue;
    const bool last = i + 1 == pairs.size();
    const bool forgiven = (rule != Rule::strict && pairs[i - 1].gpu > cpu) ||
                          (rule == Rule::script && !last && pairs[i + 1].gpu > cpu);
    if (forgiven) {
      found.later_losses.push_back(size);
      found.lost_at_largest = last;
    } else {
      found = {.measured = true};
    }
  }
  return found;
}

}  // namespace sparseline::lab
