#include "tune/groups.hpp"

#include <fmt/format.h>

#include <cmath>
#include <map>

#include "core/parallel.hpp"
#include "pattern/structure.hpp"

namespace sparseline::tune {

std::string Group::name() const {
  std::vector<std::string> stretches;
  for (std::size_t first = 0, last = 0; first < layers.size(); first = ++last) {
    while (last + 1 < layers.size() && layers[last + 1] == layers[last] + 1) ++last;
    stretches.push_back(first == last ? fmt::format("{}", layers[first] + 1)
                                      : fmt::format("{}-{}", layers[first] + 1, layers[last] + 1));
  }
  return fmt::format("{}", fmt::join(stretches, ", "));
}

std::span<const Layer> Group::sample(const Network& network) const {
  constexpr int kLongest = 12;
  int count = 1;
  while (count < kLongest && count < std::ssize(layers) && layers[count] == layers[0] + count)
    ++count;
  return network.layers().subspan(layers[0], count);
}

std::vector<Group> group_layers(const Network& network, std::span<const std::int64_t> live) {
  using Kind = std::tuple<std::int64_t, std::int64_t, long, bool, bool, bool>;
  std::vector<Kind> kinds(live.size());
  parallel_for(std::ssize(live), [&](std::int64_t i) {
    const SparseMatrix& weights = network.layers()[i].weights;
    kinds[i] = {weights.rows(),
                weights.columns(),
                std::lround(2 * std::log2(weights.nonzeros() + 1)),
                looks_tiled(weights),
                live[i] > 4 * live.back(),
                static_cast<bool>(network.layers()[i].activation)};
  });
  std::map<Kind, std::size_t> places;
  std::vector<Group> groups;
  for (int i = 0; i < std::ssize(live) && live[i] > 0; ++i) {
    const std::size_t place = places.try_emplace(kinds[i], groups.size()).first->second;
    if (place == groups.size()) groups.emplace_back();
    groups[place].layers.push_back(i);
    groups[place].rows += live[i];
  }
  for (Group& group : groups) group.rows /= std::ssize(group.layers);
  return groups;
}

}  // namespace sparseline::tune
