// A program that uses all that Linear offers for int8, and for a host that drops its dense weights.

#include <algorithm>
#include <array>
#include <cstdio>
#include <sparseline/sparseline.hpp>
#include <vector>

namespace {

using sparseline::ElementType;
using sparseline::Linear;

int report(bool holds, const char* what) {
  if (!holds) std::fprintf(stderr, "broken: %s\n", what);
  return holds ? 0 : 1;
}

int use_a_float_weight() {
  const std::array<float, 4> weight{254, 0, -2, 127};
  const Linear layer({weight.data(), 2, 2}, {}, {.quantize = sparseline::Quantize::int8});
  std::vector<std::byte> workspace(layer.workspace_bytes(1));
  const std::array<float, 2> x{255, 1};
  std::array<float, 2> y{};
  layer.run({x.data(), 1, 2}, {y.data(), 1, 2}, {.workspace = workspace, .threads = 1});
  std::array<float, 4> floats{};
  layer.unpack({floats.data(), 2, 2});
  std::array<std::int8_t, 4> integers{};
  layer.unpack({integers.data(), 2, 2, ElementType::int8});
  return report(y == std::array<float, 2>{64770, -383}, "quantize") +
         report(floats == weight, "unpack") +
         report(integers == std::array<std::int8_t, 4>{127, 0, -2, 127}, "unpack to int8") +
         report(std::ranges::equal(layer.scales(), std::array{2.0F, 1.0F}), "scales") +
         report(layer.expected_speedup(1, ElementType::int8) > 0, "expected_speedup");
}

int use_a_quantized_weight() {
  const std::array<std::uint8_t, 2> values{0, 201};
  const std::array scales{0.5F};
  const std::array zero_points{200};
  const sparseline::QuantizedWeight weight{.values = {values.data(), 1, 2, ElementType::uint8},
                                           .scales = scales,
                                           .zero_points = zero_points,
                                           .type = ElementType::fp32};
  const Linear layer = Linear::from_quantized(weight, std::array{1.0F}, {.one_input_scale = true});
  std::vector<std::byte> workspace(layer.workspace_bytes(1));
  const std::array<std::int8_t, 2> x{-2, 7};
  float y = 0;
  layer.run_quantized({x.data(), 1, 2, ElementType::int8}, 2, -3, {&y, 1, 1}, {workspace});
  return report(y == -189, "run_quantized");
}

}  // namespace

int main() { return use_a_float_weight() + use_a_quantized_weight(); }
