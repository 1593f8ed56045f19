#pragma once

#include "product.hpp"
#include "sparseline/linear.hpp"

namespace sparseline::ort {

ElementType element_type_of(DataType type);

/// Runs the one node into which ONNX Runtime has fused a product's.
class Kernel : public OrtNodeComputeInfo {
 public:
  Kernel(Linear layer, Operands operands, Node fused);

 private:
  void compute(const Ort::KernelContext& context) const;
  [[nodiscard]] Shape shape_of_product(const Shape& x) const;
  void multiply(const Ort::KernelContext& context, const TensorView& y) const;
  [[nodiscard]] bool is_an_input(const Ort::KernelContext& context, const void* data) const;
  [[nodiscard]] float read(const Ort::KernelContext& context, const Scalar& scalar) const;
  [[nodiscard]] Ort::ConstValue input(const Ort::KernelContext& context,
                                      const std::string& name) const;

  Linear layer_;
  Operands operands_;
  std::vector<std::string> input_names_;
  Ort::MemoryInfo memory_ = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
};

}  // namespace sparseline::ort
