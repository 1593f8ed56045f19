#include "linear/integers.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "core/element.hpp"
#include "core/fail.hpp"
#include "core/matrix_tools.hpp"

namespace sparseline {

IntegerWeight quantized(const SparseMatrix& weight, ElementType type) {
  std::vector<float> scales(weight.rows());
  SparseMatrix integers =
      build_rows(weight.rows(), weight.columns(), [&](std::int64_t output, RowBuilder& builder) {
        const auto inputs = weight.indices(output);
        const auto values = weight.values(output);
        float largest = 0;
        for (const float value : values) largest = std::max(largest, std::abs(value));
        const float scale = scales[output] =
            largest == 0 ? 1 : std::max(largest / INT8_MAX, FLT_MIN);
        for (std::size_t i = 0; i < inputs.size(); ++i)
          builder.add(inputs[i], std::rint(values[i] / scale));
      });
  return {std::move(integers), std::move(scales), type};
}

void check_zero_point(std::int32_t zero_point, ElementType type) {
  const int lowest = type == ElementType::int8 ? INT8_MIN : 0;
  if (zero_point < lowest || zero_point > lowest + UINT8_MAX) {
    fail("the zero point {} is not a value of {}", zero_point, name_of(type));
  }
}

IntegerWeight without_zero_points(const QuantizedWeight& weight) {
  const ConstTensorView& values = weight.values;
  if (!is_integer(values.type) || values.device != Device::cpu) {
    fail("the values of a quantized weight must be int8 or uint8, and lie on the device cpu");
  }
  if (is_integer(weight.type))
    fail("a layer's type is fp32, fp16 or bf16, not {}", name_of(weight.type));
  if (weight.scales.size() != 1 && std::ssize(weight.scales) != values.rows) {
    fail("the layer has {} outputs but {} scales", values.rows, weight.scales.size());
  }
  if (weight.zero_points.size() > 1 && std::ssize(weight.zero_points) != values.rows) {
    fail("the layer has {} outputs but {} zero points", values.rows, weight.zero_points.size());
  }
  if (!std::ranges::all_of(weight.scales, [](float scale) { return std::isfinite(scale); })) {
    fail("the layer has a NaN or infinite scale");
  }
  for (const std::int32_t zero_point : weight.zero_points)
    check_zero_point(zero_point, values.type);
  std::vector<float> scales(values.rows);
  SparseMatrix integers =
      build_rows(values.rows, values.columns, [&](std::int64_t output, RowBuilder& builder) {
        const auto own = [&](auto list) { return list.empty() ? 0 : list[output % list.size()]; };
        scales[output] = own(weight.scales);
        // With the top bit flipped, int8 is uint8 with a higher zero point.
        const int shift = values.type == ElementType::int8 ? 128 : 0;
        const int zero_point = own(weight.zero_points) + shift;
        const auto* const row =
            static_cast<const std::uint8_t*>(values.data) + output * values.row_stride;
        for (std::int32_t input = 0; input < values.columns; ++input) {
          builder.add(input, static_cast<float>((row[input] ^ shift) - zero_point));
        }
      });
  return {std::move(integers), std::move(scales), weight.type};
}

}  // namespace sparseline
