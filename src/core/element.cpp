#include "core/element.hpp"

#include <cmath>

#include "core/fail.hpp"

namespace sparseline {

constexpr float kHalfOverflow = 65520;

std::uint16_t nearest_half(float value) {
  if (std::isnan(value)) return 0x7E00;
  if (std::abs(value) >= kHalfOverflow) return value < 0 ? 0xFC00 : 0x7C00;
  return nearest_finite_half(value);
}

std::uint16_t to_half(float value) {
  if (std::abs(value) >= kHalfOverflow) fail("the weight {} is too large for fp16", value);
  return nearest_half(value);
}

float from_half(std::uint16_t bits) {
  const std::uint32_t rest = bits & 0x7FFFU;
  if (rest > 0x7C00U) return NAN;
  if (rest == 0x7C00U) return rest == bits ? INFINITY : -INFINITY;
  return from_finite_half(bits);
}

}  // namespace sparseline
