#pragma once

#include <cstdint>

#include "sparseline/engine.hpp"

namespace sparseline {

/// The integers are for what is quantized already.
enum class ElementType : std::uint8_t { fp32, fp16, bf16, int8, uint8 };

/// A dense matrix in memory that the caller owns, one row after another.
template <class Data>
struct BasicTensorView {
  Data* data = nullptr;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  ElementType type = ElementType::fp32;
  Device device = Device::cpu;        ///< Where it lies: cpu or cuda.
  std::int64_t row_stride = columns;  ///< In elements.
};

using TensorView = BasicTensorView<void>;
using ConstTensorView = BasicTensorView<const void>;

}  // namespace sparseline
