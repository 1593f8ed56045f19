#pragma once

// From floats to uint8, as ONNX's DynamicQuantizeLinear does it.

#include <cstdint>

#include "sparseline/tensor.hpp"

namespace sparseline::cpu::int8 {

/// An integer stands for (it - zero_point) x scale.
struct Quantization {
  float scale;
  std::int32_t zero_point;
};

/// That holds some numbers and zero. With a NaN or an infinity among them it has no upper end.
struct Range {
  float low = 0;
  float high = 0;

  void include(const Range& other);

  /// Its scale is NaN if the range is wider than any float.
  [[nodiscard]] Quantization in_uint8() const;
};

Range range_of(const ConstTensorView& x, std::int64_t row);

void quantize(const ConstTensorView& x, std::int64_t row, const Quantization& quantization,
              std::uint8_t* to);

}  // namespace sparseline::cpu::int8
