#include "product.hpp"

#include <algorithm>
#include <map>

#include "sparseline/error.hpp"

namespace sparseline::ort {
namespace {

void require(bool holds, const char* otherwise) {
  if (!holds) throw InputError(otherwise);
}

bool dequantizes(Node node) {
  const std::string name = operator_of(node);
  return name == "DequantizeLinear" || name == "com.microsoft.DequantizeLinear";
}

/// ONNX Runtime folds all else that is computed from constants.
bool passes_a_weight_on(Node node) { return dequantizes(node) || operator_of(node) == "Transpose"; }

bool is_weight(Value value) {
  while (passes_a_weight_on(producer_of(value))) value = input_of(producer_of(value), 0);
  return is_constant(value) || (value != nullptr && value.IsOptionalGraphInput());
}

bool is_scalar(Value value) {
  const auto shape = shape_of(value);
  return shape && shape->size() <= 1 && elements_in(*shape) == 1;
}

/// Of a node with two inputs.
Value other_input(Node node, Value one) {
  return input_of(node, input_of(node, 0).GetName() == one.GetName() ? 1 : 0);
}

/// The scales or zero points of a constant, of which there are 1 or `count`.
std::vector<float> parameters_of(Value value, std::int64_t count) {
  if (value == nullptr) return {0};
  require(is_constant(value), "a weight's scale or zero point is not constant");
  const Constant constant = constant_of(value);
  require(constant.size() == 1 || constant.shape == Shape{count},
          "its weight is quantized neither as a whole nor by output");
  return numbers_of(constant);
}

Scalar scalar_of(Value value) {
  if (value == nullptr) return {};
  require(is_scalar(value), "its input is not quantized as a whole");
  if (is_constant(value)) return {numbers_of(constant_of(value))[0]};
  return {.name = value.GetName()};
}

/// Grows a product from the node that multiplies, towards its inputs and then along its result.
class Matcher {
 public:
  Matcher(Node node, const std::set<std::size_t>& claimed) : node_(node), claimed_(claimed) {
    extend_to(node);
  }

  /// MatMul and Gemm, on floats or between DequantizeLinear nodes.
  void read_float_product() {
    for (const char* flag : {"transA", "transBatchA", "transBatchB"}) {
      require(attribute_of<std::int64_t>(node_, flag, 0) == 0, "its input is transposed");
    }
    read_weight(attribute_of<std::int64_t>(node_, "transB", 0) != 0);
    const Value x = input_of(node_, 0);
    if (const Node source = producer_of(x); weight().is_quantized()) {
      require(dequantizes(source) && type_of(x) == kFloat,
              "its weight is quantized, but its input is not");
      take_if_ours_alone(source);
      read_quantized_input(input_of(source, 0), input_of(source, 2));
      operands().scale = scalar_of(input_of(source, 1));
    } else {
      read_input(x);
    }
    scale_by({attribute_of(node_, "alpha", 1.F)});
    operands().is_matrix = operator_of(node_).ends_with("Gemm");
    const Value addend = input_of(node_, 2);
    const float beta = attribute_of(node_, "beta", 1.F);
    const auto activation = attribute_of<std::string>(node_, "activation", {});
    require(activation.empty() || activation == "Relu",
            "an activation other than ReLU is fused into it");
    if (!activation.empty()) product_.clamp.low = 0;
    if (activation.empty() && beta == 1 && is_residual(addend)) {
      operands().residual = addend.GetName();
    } else {
      read_bias(addend, beta);
    }
  }

  /// MatMulInteger, perhaps an Add of integers, and the Cast and Mul that make floats of it.
  void read_integer_product() {
    read_quantized_weight(input_of(node_, 3));
    read_quantized_input(input_of(node_, 0), input_of(node_, 2));
    const bool has_bias = take_added_bias();
    const char* const stays_integer = "its result is not scaled to fp32";
    const Node cast = next("Cast");
    require(cast != nullptr && type_of(output_of(cast)) == kFloat, stays_integer);
    extend_to(cast);
    const Node mul = next("Mul");
    require(mul != nullptr, stays_integer);
    read_scales(other_input(mul, result_));
    require(!has_bias || operands().scale.name.empty(), "its bias is scaled anew at each run");
    extend_to(mul);
    take_quantizer();
  }

  /// The same in one node, as a model has it that ONNX Runtime has optimized and saved.
  void read_fused_integer_product() {
    read_quantized_weight(input_of(node_, 5));
    read_quantized_input(input_of(node_, 0), input_of(node_, 4));
    require(type_of(result_) == kFloat, "its result is not fp32");
    operands().scale = scalar_of(input_of(node_, 2));
    scale_by(parameters_of(input_of(node_, 3), weight().outputs()));
    read_bias(input_of(node_, 6), 1);
  }

  /// That and the DynamicQuantizeLinear before it.
  void read_quantizing_product() {
    read_quantized_weight(input_of(node_, 3));
    read_input(input_of(node_, 0));
    scale_by(parameters_of(input_of(node_, 2), weight().outputs()));
    read_bias(input_of(node_, 4), 1);
  }

  Product with_epilogue() && {
    if (operands().residual.empty()) {
      if (product_.clamp.low != 0) take_added_bias();
      take_relu();
      take_reshape();
      take_residual();
    }
    for (const auto& name : {operands().x, operands().scale.name, operands().zero_point.name}) {
      require(name.empty() || reads(name), "it shares a node with another part of the model");
    }
    require(result_.IsGraphOutput() || !result_.GetConsumers().empty(), "nothing reads its result");
    operands().result = result_.GetName();
    return std::move(product_);
  }

 private:
  Weight& weight() { return product_.weight; }
  Operands& operands() { return product_.operands; }

  [[nodiscard]] bool is_free(Node node) const {
    return !is_assigned(node) && !claimed_.contains(node.GetId());
  }

  /// A kernel is given only the values that the nodes which it replaces read.
  [[nodiscard]] bool reads(const std::string& name) const {
    return std::ranges::any_of(product_.nodes, [&](Node node) {
      return std::ranges::any_of(node.GetInputs(), [&](Value value) {
        return value != nullptr && value.GetName() == name;
      });
    });
  }

  void extend_to(Node node) {
    product_.nodes.push_back(node);
    result_ = output_of(node);
  }

  [[nodiscard]] bool is_ours_alone(Node source) const {
    return is_free(source) && std::ranges::all_of(source.GetOutputs(), [&](Value value) {
             const Node reader = only_reader_of(value);
             return reader != nullptr &&
                    std::ranges::count(product_.nodes, reader.GetId(), &Node::GetId) != 0;
           });
  }

  /// A node that others read too stays for them.
  void take_if_ours_alone(Node source) {
    if (is_ours_alone(source)) product_.nodes.push_back(source);
  }

  /// Linear quantizes by the same rule as it lays the rows out, which saves a pass over them.
  void take_quantizer() {
    const Node source = producer_of(input_of(node_, 0));
    if (operator_of(source) != "DynamicQuantizeLinear" || !is_ours_alone(source)) return;
    const std::vector<Value> made = source.GetOutputs();
    if (operands().scale.name != made[1].GetName() ||
        operands().zero_point.name != made[2].GetName())
      return;
    product_.nodes.push_back(source);
    read_input(input_of(source, 0));
    operands().scale = operands().zero_point = {};
  }

  /// The node after the result, if it is free to be taken and has this operator.
  [[nodiscard]] Node next(std::string_view name) const {
    const Node reader = only_reader_of(result_);
    return operator_of(reader) == name && is_free(reader) ? reader : Node();
  }

  void read_weight(bool by_output) {
    Value value = input_of(node_, 1);
    Node dequantize;
    bool dequantized_by_output = false;
    for (Node source; passes_a_weight_on(source = producer_of(value));) {
      take_if_ours_alone(source);
      value = input_of(source, 0);
      if (dequantizes(source)) {
        dequantize = source;
        dequantized_by_output = by_output;
      } else if (!keeps_the_order(source)) {
        by_output = !by_output;
      }
    }
    require(is_constant(value), "its weight is also an input, which a run may override");
    const Constant values = constant_of(value);
    require(values.shape.size() == 2 && values.size() > 0, "its weight is not a matrix");
    weight() = {value.GetName(), values, by_output};
    require(weight().is_quantized() ||
                (dequantize == nullptr && (values.type == kFloat || values.type == kHalf)),
            "its weight is not fp32, fp16, int8 or uint8");
    if (dequantize != nullptr) read_weight_parameters(dequantize, dequantized_by_output ? 0 : 1);
  }

  static bool keeps_the_order(Node transpose) {
    Ort::ConstOpAttr perm;
    Shape order;
    return transpose.GetAttributeByName("perm", perm).IsOK() && perm != nullptr &&
           perm.GetValueArray(order).IsOK() && std::ranges::is_sorted(order);
  }

  void read_weight_parameters(Node dequantize, int axis_of_outputs) {
    const bool by_output =
        (attribute_of<std::int64_t>(dequantize, "axis", 1) & 1) == axis_of_outputs;
    const std::int64_t count = by_output ? weight().outputs() : 1;
    weight().scales = parameters_of(input_of(dequantize, 1), count);
    weight().zero_points = parameters_of(input_of(dequantize, 2), count);
  }

  void read_quantized_weight(Value zero_points) {
    read_weight(false);
    require(weight().is_quantized(), "its weight is not int8 or uint8");
    weight().zero_points = parameters_of(zero_points, weight().outputs());
  }

  void read_input(Value x) {
    require(!is_constant(x), "its input is constant too");
    operands().x = x.GetName();
    if (const auto shape = shape_of(x); shape && !shape->empty()) {
      product_.rows = std::max<std::int64_t>(0, rows_in(*shape));
      product_.is_of_sequences = shape->size() >= 3;
    }
  }

  void read_quantized_input(Value x, Value zero_point) {
    require(type_of(x) == kInt8 || type_of(x) == kUint8, "its input is not int8 or uint8");
    read_input(x);
    operands().zero_point = scalar_of(zero_point);
  }

  /// The dynamic quantizer multiplies the input's scale by the weight's in a node of its own.
  void read_scales(Value scales) {
    if (fits_outputs(scales)) {
      scale_by(numbers_of(constant_of(scales)));
      return;
    }
    // Products with equal scales share that node, which then stays.
    const Node mul = only_reader_of(scales) != nullptr ? producer_of(scales) : Node();
    for (std::size_t side = 0; operator_of(mul) == "Mul" && is_free(mul) && side < 2; ++side) {
      if (!fits_outputs(input_of(mul, side))) continue;
      scale_by(numbers_of(constant_of(input_of(mul, side))));
      operands().scale = scalar_of(input_of(mul, 1 - side));
      product_.nodes.push_back(mul);
      return;
    }
    operands().scale = scalar_of(scales);
  }

  /// Everything so far, by one factor or one for each output.
  void scale_by(const std::vector<float>& factors) {
    std::vector<float>& scales = weight().scales;
    if (scales.size() < factors.size()) scales.assign(factors.size(), float{scales[0]});
    for (std::vector<float>* numbers : {&scales, &product_.bias}) {
      for (std::int64_t i = 0; i < std::ssize(*numbers); ++i)
        (*numbers)[i] *= for_output(factors, i);
    }
  }

  /// Whether it is a constant of one number or one for each output, which keeps the result's shape.
  [[nodiscard]] bool fits_outputs(Value value) const {
    if (!is_constant(value)) return false;
    const Shape shape = constant_of(value).shape;
    const std::size_t rank =
        shape_of(result_).value_or(Shape(product_.operands.is_matrix ? 2 : 1)).size();
    const std::int64_t size = elements_in(shape);
    return shape.size() <= std::max<std::size_t>(rank, 1) &&
           (size == 1 || (holds_outputs(shape) && size == shape.back()));
  }

  /// Changes nothing, and returns false, if `value` is no bias.
  bool add_bias(Value value, float factor) {
    const Node source = producer_of(value);
    const auto read = [&](Value part, float otherwise) {
      if (part == nullptr) return std::vector{otherwise};
      return fits_outputs(part) ? numbers_of(constant_of(part)) : std::vector<float>{};
    };
    const bool quantized = dequantizes(source);
    const auto numbers = read(quantized ? input_of(source, 0) : value, 0);
    const auto scales = read(quantized ? input_of(source, 1) : Value(), 1);
    const auto zero_points = read(quantized ? input_of(source, 2) : Value(), 0);
    if (numbers.empty() || scales.empty() || zero_points.empty()) return false;
    product_.bias.resize(weight().outputs());
    for (std::int64_t i = 0; i < weight().outputs(); ++i) {
      product_.bias[i] +=
          factor * (for_output(numbers, i) - for_output(zero_points, i)) * for_output(scales, i);
    }
    return true;
  }

  void take_source_of_bias(Value bias) {
    if (const Node source = producer_of(bias); source != nullptr) take_if_ours_alone(source);
  }

  void read_bias(Value bias, float factor) {
    if (bias == nullptr) return;
    require(add_bias(bias, factor), "its bias is not a constant for each output");
    take_source_of_bias(bias);
  }

  bool take_added_bias() {
    const Node add = next("Add");
    if (add == nullptr) return false;
    const Value bias = other_input(add, result_);
    if (!add_bias(bias, 1)) return false;
    extend_to(add);
    take_source_of_bias(bias);
    return true;
  }

  void take_relu() {
    if (const Node relu = next("Relu"); relu != nullptr) {
      product_.clamp.low = 0;
      extend_to(relu);
    }
  }

  /// Where shapes are fixed, ONNX Runtime turns MatMul and Add into a Gemm between two Reshapes.
  void take_reshape() {
    const Node reshape = next("Reshape");
    if (reshape == nullptr || !is_constant(input_of(reshape, 1))) return;
    const Shape shape = shape_of(output_of(reshape)).value_or(Shape{});
    if (!holds_outputs(shape) || elements_in(shape) != product_.rows * weight().outputs()) return;
    operands().reshape = shape;
    extend_to(reshape);
  }

  /// Left alone, the Add would become part of a SkipLayerNormalization, which on the CPU takes
  /// several times as long as the two steps apart.
  void take_residual() {
    const Node add = next("Add");
    if (add == nullptr) return;
    const Value residual = other_input(add, result_);
    if (!is_residual(residual)) return;
    operands().residual = residual.GetName();
    extend_to(add);
  }

  [[nodiscard]] bool is_residual(Value value) const {
    return value != nullptr && !is_weight(value) && type_of(value) == kFloat &&
           holds_outputs(shape_of(value).value_or(Shape{}));
  }

  [[nodiscard]] bool holds_outputs(const Shape& shape) const {
    return !shape.empty() && shape.back() == product_.weight.outputs();
  }

  Node node_;
  const std::set<std::size_t>& claimed_;
  Value result_;
  Product product_;
};

}  // namespace

std::optional<Product> product_at(Node node, const std::set<std::size_t>& claimed) {
  struct Form {
    void (Matcher::*read)();  // Null where Linear has no such form.
    std::size_t weight = 1;
  };
  static const std::map<std::string, Form> kForms{
      {"MatMul", {&Matcher::read_float_product}},
      {"Gemm", {&Matcher::read_float_product}},
      {"com.microsoft.FusedMatMul", {&Matcher::read_float_product}},
      {"com.microsoft.FusedGemm", {&Matcher::read_float_product}},
      {"MatMulInteger", {&Matcher::read_integer_product}},
      {"com.microsoft.MatMulIntegerToFloat", {&Matcher::read_fused_integer_product}},
      {"com.microsoft.DynamicQuantizeMatMul", {&Matcher::read_quantizing_product}},
      {"com.microsoft.MatMulNBits", {nullptr}},
      {"com.microsoft.Attention", {nullptr}},
      {"com.microsoft.QAttention", {nullptr}},
      {"com.microsoft.QGemm", {nullptr, 3}},
      {"QLinearMatMul", {nullptr, 3}},
  };
  const auto found = kForms.find(operator_of(node));
  if (found == kForms.end()) return {};
  const auto [read, weight] = found->second;
  if (!is_weight(input_of(node, weight))) {
    require(!is_weight(input_of(node, 0)), "its weight is on the left");
    return {};
  }
  if (read == nullptr) throw InputError("the operator " + found->first + " is not supported");
  require(!is_assigned(node), "another execution provider has it");
  Matcher matcher(node, claimed);
  (matcher.*read)();
  return std::move(matcher).with_epilogue();
}

}  // namespace sparseline::ort
