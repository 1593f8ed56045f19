#pragma once

#include <cmath>
#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

#include "core/numbers.hpp"

namespace sparseline::generate {

/// What a stream of random numbers is for, so that one seed gives unrelated streams.
enum class Purpose : std::uint8_t { weights, numbering, inputs };

/// SplitMix64. The standard library's distributions differ between implementations; this does not.
class Random {
 public:
  Random(std::uint64_t seed, Purpose purpose, std::uint64_t stream)
      : state_(splitmix64(splitmix64(splitmix64(seed) + static_cast<int>(purpose)) + stream)) {}

  std::uint64_t next() { return splitmix64(state_++); }

  /// In [0, 1).
  double unit() { return static_cast<double>(next() >> 11U) * 0x1p-53; }

  float between(double low, double high) { return static_cast<float>(low + (high - low) * unit()); }

  std::vector<std::int32_t> permutation(std::int64_t count) {
    std::vector<std::int32_t> order(count);
    std::iota(order.begin(), order.end(), 0);
    for (std::int64_t i = count - 1; i > 0; --i) std::swap(order[i], order[next() % (i + 1)]);
    return order;
  }

  /// Calls visit(i) for each i below `count` with the given probability, in ascending order.
  template <class Visit>
  void sample(std::int64_t count, double probability, Visit visit) {
    if (probability <= 0) return;
    const double scale = probability >= 1 ? 0 : 1 / std::log1p(-probability);
    for (double at = -1;;) {
      at += 1 + std::floor(std::log(1 - unit()) * scale);
      if (at >= static_cast<double>(count)) return;
      visit(static_cast<std::int32_t>(at));
    }
  }

 private:
  std::uint64_t state_;
};

}  // namespace sparseline::generate
