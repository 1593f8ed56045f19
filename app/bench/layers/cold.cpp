#include "bench/layers/cold.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/cpu/target.hpp"

namespace sparseline::bench {

std::size_t copies_for(const LayerProblem& problem, double bytes) {
  if (!problem.cold) return 1;
  constexpr double kMostCopies = 256;
  const cpu::Target target = cpu::Target::here();
  const double cached = target.l3_bytes + target.threads * target.l2_bytes;
  return static_cast<std::size_t>(std::clamp(std::ceil(4 * cached / bytes), 2.0, kMostCopies));
}

Way in_turn(std::vector<Way> copies) {
  Way way = copies.front();
  const auto all = std::make_shared<std::vector<Way>>(std::move(copies));
  const auto turn = std::make_shared<std::size_t>();
  way.multiply = [all, turn] { (*all)[++*turn % all->size()].multiply(); };
  way.deliver = [all, turn] { (*all)[*turn % all->size()].deliver(); };
  return way;
}

}  // namespace sparseline::bench
