#include "io/models/onnx_operators.hpp"

#include <algorithm>
#include <cmath>

#include "core/fail.hpp"
#include "core/matrix_tools.hpp"
#include "io/fields.hpp"
#include "io/models/onnx_arrays.hpp"

namespace sparseline::io::onnx {
namespace {

Values list_of(const std::vector<double>& numbers) { return {{std::ssize(numbers)}, numbers}; }

Values scalar(double number) { return {{}, {number}}; }

/// Whether the second half is the negative of the first.
bool is_mirrored(std::span<const double> numbers) {
  return std::ranges::equal(numbers.first(numbers.size() / 2), numbers.subspan(numbers.size() / 2),
                            {}, std::negate{});
}

}  // namespace

Operators::Handler Operators::handler_of(const Node& node) {
  static const std::map<std::string_view, std::map<std::string_view, Handler>> domains{
      {"", {{"Identity", &Operators::pass},
            {"Dropout", &Operators::pass},
            {"Cast", &Operators::pass},
            {"Reshape", &Operators::reshape},
            {"Flatten", &Operators::reshape},
            {"Squeeze", &Operators::reshape},
            {"Unsqueeze", &Operators::reshape},
            {"Transpose", &Operators::transpose},
            {"Gemm", &Operators::product},
            {"MatMul", &Operators::product},
            {"Add", &Operators::arithmetic},
            {"Sub", &Operators::arithmetic},
            {"Mul", &Operators::arithmetic},
            {"Div", &Operators::arithmetic},
            {"Neg", &Operators::arithmetic},
            {"BatchNormalization", &Operators::batch_normalization},
            {"Relu", &Operators::clip},
            {"Clip", &Operators::clip},
            {"Max", &Operators::clip},
            {"Min", &Operators::clip},
            {"HardSigmoid", &Operators::clip},
            {"Tanh", &Operators::activation},
            {"Sigmoid", &Operators::activation},
            {"LeakyRelu", &Operators::activation},
            {"PRelu", &Operators::activation},
            {"Elu", &Operators::activation},
            {"Selu", &Operators::activation},
            {"Swish", &Operators::activation},
            {"Gelu", &Operators::gelu},
            {"Softmax", &Operators::softmax},
            {"LogSoftmax", &Operators::softmax}}},
      {"com.microsoft",
       {{"FusedGemm", &Operators::product},
        {"FusedMatMul", &Operators::product},
        {"QuickGelu", &Operators::activation},
        {"Gelu", &Operators::gelu},
        {"BiasGelu", &Operators::gelu},
        {"FastGelu", &Operators::gelu}}},
      {"ai.onnx.ml",
       {{"ZipMap", &Operators::pass},
        {"Scaler", &Operators::scaler},
        {"LinearRegressor", &Operators::linear_model},
        {"LinearClassifier", &Operators::linear_model},
        {"Normalizer", &Operators::normalizer}}}};
  const auto domain = domains.find(node.domain);
  if (domain == domains.end()) return nullptr;
  const auto found = domain->second.find(node.type);
  return found == domain->second.end() ? nullptr : found->second;
}

void Operators::apply(const Node& node, std::size_t data) {
  const Handler handler = handler_of(node);
  const bool takes_either = handler == &Operators::product || handler == &Operators::arithmetic ||
                            node.type == "Max" || node.type == "Min";
  if (data > (takes_either ? 1 : 0))
    fail("its input {} must be a constant", shown(node.inputs[data]));
  data_ = data;
  if (handler != &Operators::pass && handler != &Operators::normalizer) sums_to_one_ = false;
  (this->*handler)(node);
}

void Operators::apply(const Formula::Match& match) {
  sums_to_one_ = false;
  builder_.activate(match.activation);
  scale_by(scalar(match.factor));
  shift_by(scalar(match.term));
}

void Operators::spread(const Node& concat, std::span<const Formula::Match> columns) {
  rows_.require_row_at(concat.integer("axis", 1), false);
  std::vector<float> factors;
  std::vector<double> terms;
  for (const auto& [activation, factor, term] : columns) {
    if (activation) fail("it must join affine functions of one output");
    factors.push_back(static_cast<float>(factor));
    terms.push_back(term);
  }
  multiply_by(SparseMatrix::from_dense(1, std::ssize(factors), factors));
  shift_by(list_of(terms));
  sums_to_one_ = false;
}

Model Operators::finish() {
  within("the model's output", [&] { rows_.require_rows(); });
  return {builder_.finish(), rows_.flattening()};
}

void Operators::multiply_by(const SparseMatrix& weights) {
  rows_.multiply(weights.rows(), weights.columns());
  builder_.multiply(weights);
}

void Operators::scale_by(Values factors) { builder_.scale(rows_.along_rows(std::move(factors))); }

void Operators::shift_by(Values terms, double factor) {
  for (double& term : terms.dense) term *= factor;
  builder_.shift(rows_.along_rows(std::move(terms)));
}

/// Older operator sets have an attribute where newer ones have an input.
double Operators::number(const Node& node, std::string_view key, std::size_t input,
                         double usual) const {
  if (node.input(input).empty()) return node.real(key, usual);
  const auto numbers = constants_.fixed(node.input(input)).dense;
  if (numbers.size() != 1) fail("its {} must be one number", key);
  return numbers[0];
}

void Operators::pass(const Node& node) {
  if (node.type == "Cast" && !is_real(data_type(node.integer("to", 0))))
    fail("the rows must stay floating-point numbers");
  if (node.type == "Dropout" && number(node, "training_mode", 2, 0) != 0)
    fail("it is in training mode; export the model after model.eval()");
}

void Operators::reshape(const Node& node) {
  rows_.reshape(constants_.shape_after(node, rows_.sizes()));
}

void Operators::transpose(const Node& node) {
  rows_.transpose(permutation_of(node, rows_.sizes().size()));
}

/// With the weights on the left it is the transpose of a product with them on the right.
void Operators::product(const Node& node) {
  const bool weights_first = data_ == 1;
  const auto is_transposed = [&](std::size_t operand) {
    return (node.integer(operand == 0 ? "transA" : "transB", 0) != 0) != weights_first;
  };
  if (node.integer("transBatchA", 0) != 0 || node.integer("transBatchB", 0) != 0)
    fail("transBatchA and transBatchB are not supported");
  const SparseMatrix weights = constants_.matrix(node.input(1 - data_));
  if (node.type.ends_with("Gemm")) rows_.assume_two_axes();
  if (is_transposed(data_)) rows_.flip();
  multiply_by(is_transposed(1 - data_) ? transposed(weights) : weights);
  if (weights_first) rows_.flip();
  if (const double alpha = node.real("alpha", 1); alpha != 1) scale_by(scalar(alpha));
  if (!node.input(2).empty()) shift_by(constants_.fixed(node.input(2)), node.real("beta", 1));
  if (node.type != "FusedGemm") return;
  Node fused{.type = node.attribute("activation").text};
  for (const auto& [key, value] : node.attributes) {
    constexpr std::string_view kPrefix = "activation_";
    if (key.starts_with(kPrefix)) fused.attributes[key.substr(kPrefix.size())] = value;
  }
  if (handler_of(fused) != &Operators::clip && handler_of(fused) != &Operators::activation)
    fail("its activation {} is not supported", shown(fused.type));
  apply(fused, 0);
}

void Operators::arithmetic(const Node& node) {
  if (node.type == "Neg" || (node.type == "Sub" && data_ == 1)) scale_by(scalar(-1));
  if (node.type == "Neg") return;
  Values operand = constants_.fixed(node.input(1 - data_));
  if (node.attributes.contains("axis") && data_ == 0) {  // Before operator set 7.
    const std::size_t rank = rows_.sizes().size();
    const std::size_t axes = rank - axis_within(node.integer("axis", 0), rank);
    operand.shape.resize(std::max(axes, operand.shape.size()), 1);
  }
  if (node.type == "Add" || node.type == "Sub") {
    shift_by(std::move(operand), node.type == "Sub" && data_ == 0 ? -1 : 1);
    return;
  }
  if (node.type == "Div") {
    if (data_ == 1 || operand.integral) fail("only division by real constants is supported");
    for (double& divisor : operand.dense) divisor = 1 / divisor;
  }
  scale_by(std::move(operand));
}

void Operators::batch_normalization(const Node& node) {
  constexpr double kUsualEpsilon = 1e-5;
  if (node.integer("training_mode", 0) != 0 || node.outputs.size() > 1)
    fail("it is in training mode; export the model after model.eval()");
  const auto by_channel = [&](std::size_t input) {
    Values values = constants_.fixed(node.input(input));
    const std::size_t rank = std::max(rows_.sizes().size(), values.shape.size() + 1);
    values.shape.resize(rank - 1, 1);
    return values;
  };
  Values spread = by_channel(4);
  for (double& variance : spread.dense) {
    variance = 1 / std::sqrt(variance + node.real("epsilon", kUsualEpsilon));
  }
  shift_by(by_channel(3), -1);
  scale_by(std::move(spread));
  scale_by(by_channel(1));
  shift_by(by_channel(2));
}

void Operators::clip(const Node& node) {
  const auto end = [&](std::string_view key, std::size_t input, double open) {
    return static_cast<float>(number(node, key, input, open));
  };
  if (node.type == "Relu") {
    builder_.clamp({.low = 0});
  } else if (node.type == "Clip") {
    builder_.clamp({end("min", 1, -INFINITY), end("max", 2, INFINITY)});
  } else if (node.type == "HardSigmoid") {
    scale_by(scalar(node.real("alpha", 0.2)));
    shift_by(scalar(node.real("beta", 0.5)));
    builder_.clamp({0, 1});
  } else {
    if (node.inputs.size() != 2) fail("it must have two inputs");
    const float limit = end("other input", 1 - data_, NAN);
    builder_.clamp(node.type == "Max" ? Clamp{.low = limit} : Clamp{.high = limit});
  }
}

void Operators::activation(const Node& node) {
  const auto alpha = [&](double usual) { return static_cast<float>(node.real("alpha", usual)); };
  if (node.type == "Tanh") builder_.activate({Activation::tanh});
  if (node.type == "Sigmoid") builder_.activate({Activation::sigmoid});
  if (node.type == "LeakyRelu") builder_.activate({Activation::leaky_relu, alpha(0.01)});
  if (node.type == "PRelu")
    builder_.activate({Activation::leaky_relu, static_cast<float>(number(node, "slope", 1, NAN))});
  if (node.type == "Elu") builder_.activate({Activation::elu, alpha(1)});
  if (node.type == "Selu") {
    builder_.activate({Activation::elu, alpha(1.67326319)});
    scale_by(scalar(node.real("gamma", 1.05070102)));
  }
  if (node.type == "Swish" || node.type == "QuickGelu") {  // x sigmoid(alpha x)
    const double steepness = alpha(node.type == "Swish" ? 1 : 1.702);
    scale_by(scalar(steepness));
    apply({{Activation::silu}, 1 / steepness, 0});
  }
}

void Operators::gelu(const Node& node) {
  if (!node.input(1).empty()) shift_by(constants_.fixed(node.input(1)));
  const bool by_tanh = node.type == "FastGelu" || node.attribute("approximate").text == "tanh";
  builder_.activate({by_tanh ? Activation::gelu_tanh : Activation::gelu});
}

void Operators::softmax(const Node& node) {
  constexpr int kOpsetOfOneAxis = 13;
  sums_to_one_ = node.type == "Softmax";
  builder_.end(sums_to_one_ ? Ending::softmax : Ending::log_softmax);
  const bool is_old = opset_ < kOpsetOfOneAxis;
  rows_.require_row_at(node.integer("axis", is_old ? 1 : -1), is_old);
}

void Operators::scaler(const Node& node) {
  shift_by(list_of(node.attribute("offset").reals), -1);
  scale_by(list_of(node.attribute("scale").reals));
}

void Operators::linear_model(const Node& node) {
  const auto& weights = node.attribute("coefficients").reals;
  const auto& bias = node.attribute("intercepts").reals;
  const bool classifies = node.type == "LinearClassifier";
  const std::int64_t outputs = classifies ? std::ssize(bias) : node.integer("targets", 1);
  if (outputs < (classifies ? 2 : 1) || std::ssize(weights) % outputs != 0)
    fail("it must have a row of coefficients for each target or class");
  multiply_by(transposed(SparseMatrix::from_dense(
      outputs, std::ssize(weights) / outputs, std::vector<float>(weights.begin(), weights.end()))));
  if (!bias.empty()) shift_by(list_of(bias));
  const std::string_view transform = node.attribute("post_transform").text;
  if (transform.empty() || transform == "NONE") return;
  if (!classifies || (transform != "SOFTMAX" && transform != "LOGISTIC"))
    fail("its post_transform {} is not supported", shown(transform));
  builder_.end(transform == "SOFTMAX" ? Ending::softmax : Ending::sigmoid);
  sums_to_one_ =
      transform == "SOFTMAX" || (outputs == 2 && is_mirrored(weights) && is_mirrored(bias));
}

// NOLINTNEXTLINE(readability-make-member-function-const): it is a Handler.
void Operators::normalizer(const Node& node) {
  if (!sums_to_one_ || node.attribute("norm").text != "L1")
    fail("it is supported only on probabilities that already add up to 1");
}

}  // namespace sparseline::io::onnx
