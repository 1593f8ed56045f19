#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <string_view>

#include "sparseline/tensor.hpp"

namespace sparseline {

constexpr bool is_integer(ElementType type) {
  return type == ElementType::int8 || type == ElementType::uint8;
}

constexpr int size_of(ElementType type) {
  if (is_integer(type)) return 1;
  return type == ElementType::fp32 ? 4 : 2;
}

constexpr std::string_view name_of(ElementType type) {
  return std::array{"fp32", "fp16", "bf16", "int8", "uint8"}[static_cast<int>(type)];
}

/// Of an engine's activations.
constexpr ElementType element_of(Precision precision) {
  return precision == Precision::fp16 ? ElementType::fp16 : ElementType::fp32;
}

/// Rounds to the nearest fp16 number, which must be finite. A loop of these becomes vectors.
constexpr std::uint16_t nearest_finite_half(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t magnitude = bits & 0x7FFFFFFFU;
  const std::uint32_t normal =
      (magnitude - ((127U - 15U) << 23U) + 0xFFFU + (magnitude >> 13U & 1U)) >> 13U;
  // Adding 0.5 rounds to the spacing of fp16's subnormal numbers.
  const std::uint32_t subnormal =
      std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) -
      std::bit_cast<std::uint32_t>(0.5F);
  const std::uint32_t small = magnitude < std::bit_cast<std::uint32_t>(0x1p-14F) ? ~0U : 0;
  return (subnormal & small) | (normal & ~small) | (bits >> 16U & 0x8000U);
}

constexpr float from_finite_half(std::uint16_t bits) {
  // The product moves the exponent's bias, for subnormal numbers too.
  return std::bit_cast<float>((bits & 0x8000U) << 16U | (bits & 0x7FFFU) << 13U) * 0x1p112F;
}

/// Rounds to the nearest fp16 number, which may be infinite.
std::uint16_t nearest_half(float value);

/// The same for a weight. Throws if it is infinite.
std::uint16_t to_half(float value);

float from_half(std::uint16_t bits);

/// Rounds a finite number to the nearest.
constexpr std::uint16_t to_bf16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return (bits + 0x7FFFU + (bits >> 16U & 1U)) >> 16U;
}

constexpr float from_bf16(std::uint16_t bits) {
  return std::bit_cast<float>(std::uint32_t{bits} << 16U);
}

/// The same for either type of 16 bits.
inline std::uint16_t to_bits(float value, ElementType type) {
  return type == ElementType::bf16 ? to_bf16(value) : to_half(value);
}
inline float from_bits(std::uint16_t bits, ElementType type) {
  return type == ElementType::bf16 ? from_bf16(bits) : from_half(bits);
}

}  // namespace sparseline
