#include "lab/experiments/doubt.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace sparseline::lab {
namespace {

constexpr double kWideSpread = 0.2;
constexpr std::array<std::string_view, 4> kDoubtNames{"", "unsteady", "contradicted", "busy"};

}  // namespace

std::string name_of(Doubt doubt) { return std::string(kDoubtNames[static_cast<int>(doubt)]); }

Doubt doubt_named(std::string_view name) {
  const auto* const found = std::ranges::find(kDoubtNames, name);
  return found == kDoubtNames.end() ? Doubt::none : static_cast<Doubt>(found - kDoubtNames.begin());
}

Cell cell_of(Doubt doubt) { return doubt == Doubt::none ? Cell() : name_of(doubt); }

std::string warning_of(Doubt doubt) {
  constexpr std::array kCauses{"", "the repeats differ widely",
                               "something that should be slower came out faster",
                               "the threads lost their cores to other work"};
  return fmt::format("not to be trusted ({}), because {}", name_of(doubt),
                     kCauses[static_cast<int>(doubt)]);
}

Timed judged(const measure::Timing& timing, bool lost_cores) {
  if (lost_cores) return {timing, Doubt::busy};
  return {timing, timing.spread > kWideSpread ? Doubt::unsteady : Doubt::none};
}

}  // namespace sparseline::lab
