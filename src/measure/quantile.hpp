#pragma once

#include <algorithm>
#include <cmath>
#include <span>

namespace sparseline::measure {

/// The value below which that share of the ascending samples lies.
inline double quantile(std::span<const double> sorted, double share) {
  const double at = share * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<std::size_t>(at);
  return std::lerp(sorted[below], sorted[std::min(below + 1, sorted.size() - 1)],
                   at - std::floor(at));
}

}  // namespace sparseline::measure
