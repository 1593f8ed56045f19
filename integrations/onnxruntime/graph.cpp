#include "graph.hpp"

#include "sparseline/error.hpp"

namespace sparseline::ort {

std::string operator_of(Node node) {
  if (node == nullptr) return {};
  const std::string domain = node.GetDomain();
  return (domain.empty() || domain == "ai.onnx" ? "" : domain + ".") + node.GetOperatorType();
}

Value input_of(Node node, std::size_t index) {
  const std::vector<Value> inputs = node.GetInputs();
  return index < inputs.size() ? inputs[index] : Value();
}

Value output_of(Node node) { return node.GetOutputs().at(0); }

Node producer_of(Value value) {
  return value == nullptr || value.IsFromOuterScope() ? Node() : value.GetProducerNode().node;
}

Node only_reader_of(Value value) {
  const auto readers = value.GetConsumers();
  const bool alone = !value.IsGraphOutput() && readers.size() == 1 && readers[0].index >= 0;
  return alone ? readers[0].node : Node();
}

bool is_assigned(Node node) {
  const char* provider = nullptr;
  Ort::ThrowOnError(Ort::GetApi().Node_GetEpName(node, &provider));
  return provider != nullptr && *provider != '\0';
}

DataType type_of(Value value) {
  const Ort::ConstTypeInfo info = value.TypeInfo();
  const bool is_tensor = info != nullptr && info.GetONNXType() == ONNX_TYPE_TENSOR;
  return is_tensor ? info.GetTensorTypeAndShapeInfo().GetElementType()
                   : ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
}

std::optional<Shape> shape_of(Value value) {
  if (type_of(value) == ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED) return {};
  const auto tensor = value.TypeInfo().GetTensorTypeAndShapeInfo();
  return tensor.HasShape() ? std::optional(tensor.GetShape()) : std::nullopt;
}

std::int64_t elements_in(std::span<const std::int64_t> shape) {
  std::int64_t count = 1;
  for (const std::int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(count, size, &count)) return -1;
  }
  return count;
}

bool is_constant(Value value) { return value != nullptr && value.IsConstantInitializer(); }

Constant constant_of(Value value) {
  Ort::ConstValue tensor;
  Ort::ThrowOnError(value.GetInitializer(tensor));
  const auto info = tensor.GetTensorTypeAndShapeInfo();
  return {info.GetElementType(), info.GetShape(), tensor.GetTensorRawData()};
}

float number_at(const void* data, DataType type, std::int64_t index) {
  // External data may lie at any offset in its file.
  const auto read = [&]<class T>(T number) {
    std::memcpy(&number, static_cast<const std::byte*>(data) + index * sizeof(T), sizeof(T));
    return number;
  };
  switch (type) {
    case kFloat:
      return read(float{});
    case kHalf:
      return Ort::Float16_t::FromBits(read(std::uint16_t{})).ToFloat();
    case kInt8:
      return read(std::int8_t{});
    case kUint8:
      return read(std::uint8_t{});
    case kInt32:
      return static_cast<float>(read(std::int32_t{}));
    default:
      throw InputError("one of its constants is not fp32, fp16, int8, uint8 or int32");
  }
}

std::vector<float> numbers_of(const Constant& constant) {
  std::vector<float> numbers(constant.size());
  for (std::int64_t i = 0; i < std::ssize(numbers); ++i) {
    numbers[i] = number_at(constant.data, constant.type, i);
  }
  return numbers;
}

}  // namespace sparseline::ort
