#pragma once

#include <cstring>
#include <utility>

namespace sparseline::cpu {

/// Copies a square with sides of 16 bytes from the addresses from(i) to the addresses to(i),
/// transposed.
template <class Value>
[[gnu::always_inline]] inline void copy_square(auto from, auto to) {
  constexpr int kSide = 16 / sizeof(Value);
  using Line [[gnu::vector_size(16)]] = Value;
  const auto zip = []<int kFirst, int... kLane>(Line a, Line b,
                                                std::integer_sequence<int, kLane...>) {
    return __builtin_shufflevector(a, b, (kFirst + kLane / 2 + kLane % 2 * kSide)...);
  };
  constexpr std::make_integer_sequence<int, kSide> kLanes;
  Line lines[2][kSide];  // NOLINT(modernize-avoid-c-arrays): a template would drop the attribute.
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) std::memcpy(&lines[0][i], from(i), sizeof(Line));
  int now = 0;
#pragma GCC unroll 4
  for (int side = 1; side < kSide; side *= 2, now ^= 1) {
#pragma GCC unroll 8
    for (int i = 0; i < kSide; i += 2) {
      const Line upper = lines[now][i / 2];
      const Line lower = lines[now][(i + kSide) / 2];
      lines[now ^ 1][i] = zip.template operator()<0>(upper, lower, kLanes);
      lines[now ^ 1][i + 1] = zip.template operator()<kSide / 2>(upper, lower, kLanes);
    }
  }
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) std::memcpy(to(i), &lines[now][i], sizeof(Line));
}

}  // namespace sparseline::cpu
