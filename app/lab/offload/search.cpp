#include "lab/offload/search.hpp"

#include <algorithm>
#include <bit>
#include <ranges>

namespace sparseline::lab {
namespace {

/// The numbers in a range that have at most `bits` significant bits. A BLAS on the CPU is at its
/// best on such round sizes, so it is there that the GPU loses last.
void add_rungs(std::int64_t from, std::int64_t to, int bits, std::vector<std::int64_t>& steps) {
  for (std::int64_t d = 1; d <= to;) {
    if (d >= from) steps.push_back(d);
    d += std::max<std::int64_t>(1, std::bit_floor<std::uint64_t>(d) >> (bits - 1));
  }
}

void add_doubts(const Search& search, const Race& race, Mode mode,
                std::vector<std::int64_t>& steps) {
  constexpr std::int64_t kResolution = 100;
  const auto step_of = [&](const Size& size) {
    return *std::ranges::partition_point(std::views::iota(search.first_step, search.last_step),
                                         [&](std::int64_t d) { return search.shape.at(d) < size; });
  };
  const Threshold found = find_threshold(race, mode, search.rule);
  if (!found.measured) return;
  if (!found.size) {
    steps.push_back(search.last_step - 1);  // It may get the loss at the largest size forgiven.
    return;
  }
  // The rules forgive a loss for the sake of its neighbours, which must be the real ones.
  for (std::size_t i = found.later_losses.size(); i-- > 0;) {
    const std::int64_t lost = step_of(found.later_losses[i]);
    steps.insert(steps.end(), {lost + 1, lost - 1});
  }
  const std::int64_t won = step_of(*found.size);
  add_rungs(won, std::min(2 * won, search.last_step), 5, steps);
  if (won == search.first_step) return;
  const std::int64_t lost = step_of(std::prev(race.heats.find(*found.size))->first);
  if (won - lost > won / kResolution) steps.push_back((won + lost) / 2);
  if (search.rule != Rule::strict) steps.push_back(lost - 1);  // It may get that loss forgiven.
}

}  // namespace

std::optional<std::int64_t> Search::next(const Race& race) const {
  std::vector<std::int64_t> steps{first_step};
  add_rungs(first_step, last_step, 3, steps);
  steps.push_back(last_step);
  for (const Mode mode : kGpuModes) add_doubts(*this, race, mode, steps);
  const auto found = std::ranges::find_if(steps, [&](std::int64_t d) {
    return d >= first_step && d <= last_step && !race.heats.contains(shape.at(d));
  });
  return found == steps.end() ? std::nullopt : std::optional(*found);
}

}  // namespace sparseline::lab
