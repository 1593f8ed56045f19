#pragma once

// Questions to ONNX Runtime's graph. A node or value that is absent is null, and may be asked too.

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "api.hpp"

namespace sparseline::ort {

using Node = Ort::ConstNode;
using Value = Ort::ConstValueInfo;
using Shape = std::vector<std::int64_t>;
using DataType = ONNXTensorElementDataType;

inline constexpr DataType kFloat = ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
inline constexpr DataType kHalf = ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16;
inline constexpr DataType kInt8 = ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8;
inline constexpr DataType kUint8 = ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8;
inline constexpr DataType kInt32 = ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32;

/// As in "MatMul" or "com.microsoft.FusedGemm". Empty for a null node.
std::string operator_of(Node node);

Value input_of(Node node, std::size_t index);
Value output_of(Node node);
Node producer_of(Value value);

/// Null if anything else reads the value too: a node, a subgraph or the graph's caller.
Node only_reader_of(Value value);

/// Whether an execution provider that comes before this one has taken it.
bool is_assigned(Node node);

DataType type_of(Value value);

/// Nothing if even the rank is unknown. A size that is unknown is -1.
std::optional<Shape> shape_of(Value value);

/// -1 if a size is unknown.
std::int64_t elements_in(std::span<const std::int64_t> shape);

/// Along all axes but the last.
inline std::int64_t rows_in(const Shape& shape) {
  return elements_in(std::span(shape).first(shape.size() - 1));
}

template <class T>
T attribute_of(Node node, const char* name, T otherwise) {
  Ort::ConstOpAttr attribute;
  if (node.GetAttributeByName(name, attribute).IsOK() && attribute != nullptr) {
    Ort::ThrowOnError(attribute.GetValue(otherwise));
  }
  return otherwise;
}

/// An initializer that no caller can override. Its data lives as long as the graph.
struct Constant {
  DataType type = kFloat;
  Shape shape;
  const void* data = nullptr;

  [[nodiscard]] std::int64_t size() const { return elements_in(shape); }
};

bool is_constant(Value value);

/// Of a value that is_constant.
Constant constant_of(Value value);

/// One element of an array of any of the types above.
float number_at(const void* data, DataType type, std::int64_t index);
std::vector<float> numbers_of(const Constant& constant);

}  // namespace sparseline::ort
