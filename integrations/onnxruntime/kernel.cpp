#include "kernel.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "residual.hpp"
#include "sparseline/error.hpp"

namespace sparseline::ort {
namespace {

using Task = std::function<void(std::int64_t)>;

/// Lends the session's own threads.
ParallelFor threads_of(const Ort::KernelContext& context) {
  return [&context](std::int64_t count, const Task& task) {
    const Task* pointer = &task;
    context.ParallelFor(
        [](void* data, std::size_t index) {
          (**static_cast<const Task**>(data))(static_cast<std::int64_t>(index));
        },
        count, 0, static_cast<void*>(&pointer));
  };
}

Shape shape_now(Ort::ConstValue value) { return value.GetTensorTypeAndShapeInfo().GetShape(); }

}  // namespace

ElementType element_type_of(DataType type) {
  switch (type) {
    case kHalf:
      return ElementType::fp16;
    case kInt8:
      return ElementType::int8;
    case kUint8:
      return ElementType::uint8;
    default:
      return ElementType::fp32;
  }
}

Kernel::Kernel(Linear layer, Operands operands, Node fused)
    : OrtNodeComputeInfo{}, layer_(std::move(layer)), operands_(std::move(operands)) {
  for (const Value& value : fused.GetInputs()) input_names_.push_back(value.GetName());
  ort_version_supported = kApiVersion;
  // A Linear is immutable, so runs need no state and may overlap.
  CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void**) -> OrtStatus* {
    return nullptr;
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
    return as_status([&] { static_cast<Kernel*>(self)->compute(Ort::KernelContext(context)); });
  };
}

Ort::ConstValue Kernel::input(const Ort::KernelContext& context, const std::string& name) const {
  return context.GetInput(std::ranges::find(input_names_, name) - input_names_.begin());
}

float Kernel::read(const Ort::KernelContext& context, const Scalar& scalar) const {
  if (scalar.name.empty()) return scalar.constant;
  const Ort::ConstValue value = input(context, scalar.name);
  const auto info = value.GetTensorTypeAndShapeInfo();
  if (info.GetElementCount() != 1) throw InputError(scalar.name + " must be one number");
  return number_at(value.GetTensorRawData(), info.GetElementType(), 0);
}

Shape Kernel::shape_of_product(const Shape& x) const {
  const bool fits =
      !x.empty() && x.back() == layer_.inputs() && (!operands_.is_matrix || x.size() == 2);
  Shape shape = operands_.reshape.empty() ? x : operands_.reshape;
  if (fits) shape.back() = layer_.outputs();
  if (!fits || rows_in(shape) != rows_in(x)) {
    throw InputError(fmt::format("{} has the shape {}, which does not fit the product of {} inputs",
                                 operands_.x, x, layer_.inputs()));
  }
  return shape;
}

bool Kernel::is_an_input(const Ort::KernelContext& context, const void* data) const {
  return std::ranges::any_of(input_names_, [&](const std::string& name) {
    return input(context, name).GetTensorRawData() == data;
  });
}

void Kernel::compute(const Ort::KernelContext& context) const {
  const Shape shape = shape_of_product(shape_now(input(context, operands_.x)));
  const Ort::ConstValue residual =
      operands_.residual.empty() ? Ort::ConstValue() : input(context, operands_.residual);
  const Shape whole = residual == nullptr ? shape : broadcast(shape, shape_now(residual));
  Ort::UnownedValue result = context.GetOutput(0, whole);
  if (rows_in(whole) == 0) return;
  void* const output = result.GetTensorMutableRawData();
  // The product is made in the output, unless it is repeated there or the caller has bound the
  // output to an input's memory.
  const bool apart = rows_in(whole) != rows_in(shape) || is_an_input(context, output);
  std::vector<float> spare(apart ? elements_in(shape) : 0);
  const TensorView y{apart ? spare.data() : output, rows_in(shape), layer_.outputs(),
                     layer_.type()};
  multiply(context, y);
  if (residual != nullptr) {
    add({static_cast<const float*>(y.data), shape},
        {residual.GetTensorData<float>(), shape_now(residual)}, whole, static_cast<float*>(output),
        threads_of(context));
  } else if (apart) {
    std::memcpy(output, y.data, result.GetTensorSizeInBytes());
  }
}

void Kernel::multiply(const Ort::KernelContext& context, const TensorView& y) const {
  const Ort::ConstValue value = input(context, operands_.x);
  ConstTensorView x{value.GetTensorRawData(), y.rows, layer_.inputs(),
                    element_type_of(value.GetTensorTypeAndShapeInfo().GetElementType())};
  // A caller's array may start at any byte of its buffer.
  std::vector<std::byte> aligned;
  if (std::bit_cast<std::uintptr_t>(x.data) % alignof(float) != 0) {
    const auto* const first = static_cast<const std::byte*>(x.data);
    aligned.assign(first, first + value.GetTensorSizeInBytes());
    x.data = aligned.data();
  }
  // From the session's arena, so that layers which run in turn share it.
  Ort::Allocator allocator = context.GetAllocator(*memory_);
  const std::size_t bytes = layer_.workspace_bytes(y.rows);
  Ort::MemoryAllocation workspace = allocator.GetAllocation(bytes);
  const RunContext lent{.workspace = {static_cast<std::byte*>(workspace.get()), bytes},
                        .parallel_for = threads_of(context)};
  if (x.type == layer_.type()) {
    layer_.run(x, y, lent);
  } else {
    const auto zero_point = static_cast<std::int32_t>(read(context, operands_.zero_point));
    layer_.run_quantized(x, read(context, operands_.scale), zero_point, y, lent);
  }
}

}  // namespace sparseline::ort
