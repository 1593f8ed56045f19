#include "io/models/onnx_arrays.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/fail.hpp"
#include "core/interrupt.hpp"
#include "core/matrix_tools.hpp"
#include "io/elements.hpp"

namespace sparseline::io::onnx {
namespace {

/// The function of one value of each operand.
struct Elementwise {
  std::size_t operands;
  double (*compute)(const double*);
};

const std::map<std::string_view, Elementwise>& elementwise_operators() {
  using In = const double*;
  static const std::map<std::string_view, Elementwise> operators{
      {"Abs", {1, [](In x) { return std::abs(x[0]); }}},
      {"Add", {2, [](In x) { return x[0] + x[1]; }}},
      {"Div", {2, [](In x) { return x[0] / x[1]; }}},
      {"Equal", {2, [](In x) -> double { return x[0] == x[1]; }}},
      {"Erf", {1, [](In x) { return std::erf(x[0]); }}},
      {"Greater", {2, [](In x) -> double { return x[0] > x[1]; }}},
      {"Less", {2, [](In x) -> double { return x[0] < x[1]; }}},
      {"Mul", {2, [](In x) { return x[0] * x[1]; }}},
      {"Neg", {1, [](In x) { return -x[0]; }}},
      {"Not", {1, [](In x) -> double { return x[0] == 0; }}},
      {"Pow", {2, [](In x) { return std::pow(x[0], x[1]); }}},
      {"Reciprocal", {1, [](In x) { return 1 / x[0]; }}},
      {"Sigmoid", {1, [](In x) { return 1 / (1 + std::exp(-x[0])); }}},
      {"Sqrt", {1, [](In x) { return std::sqrt(x[0]); }}},
      {"Sub", {2, [](In x) { return x[0] - x[1]; }}},
      {"Tanh", {1, [](In x) { return std::tanh(x[0]); }}},
      {"Where", {3, [](In x) { return x[0] != 0 ? x[1] : x[2]; }}}};
  return operators;
}

/// A computed array may be as large as what it is computed from, or as the limit.
void check_growth(std::int64_t count, std::size_t given) {
  if (count > kMaxComputedValues && std::cmp_greater(count, given)) {
    fail("it would make a dense constant of {} values, and the limit is {}", count,
         kMaxComputedValues);
  }
}

Shape strides_of(const Shape& shape) {
  Shape strides(shape.size());
  std::int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) {
    strides[axis] = shape[axis] == 1 ? 0 : stride;
  }
  return strides;
}

/// The array of that shape which those strides find among the values.
Values strided(const Values& from, const Shape& shape, const Shape& strides) {
  Values to{shape, std::vector<double>(element_count(shape)), {}, from.integral, from.from_shape};
  Shape index(shape.size());
  std::int64_t place = 0;
  for (double& value : to.dense) {
    value = from.dense[place];
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      place += strides[axis];
      if (++index[axis] < shape[axis]) break;
      place -= strides[axis] * std::exchange(index[axis], 0);
    }
  }
  return to;
}

Shape with_sizes(const Node& node, const Shape& shape, Shape sizes) {
  for (std::size_t axis = 0; axis < std::min(sizes.size(), shape.size()); ++axis) {
    if (sizes[axis] == 0 && node.integer("allowzero", 0) == 0) sizes[axis] = shape[axis];
  }
  const auto open = std::ranges::find(sizes, -1);
  if (open != sizes.end()) *open = 1;
  const std::int64_t known = element_count(sizes);
  const std::int64_t count = element_count(shape);
  if (open != sizes.end()) *open = known > 0 && count % known == 0 ? count / known : -1;
  return sizes;
}

/// Whether each of so many axes is among those listed.
std::vector<bool> marked_axes(const Shape& axes, std::size_t rank) {
  std::vector<bool> marked(rank);
  for (const std::int64_t axis : axes) marked[axis_within(axis, rank)] = true;
  if (std::ranges::count(marked, true) != std::ssize(axes)) fail("it names an axis twice");
  return marked;
}

Shape without_ones(const Shape& shape, const Shape& axes) {
  const auto marked = marked_axes(axes, shape.size());
  Shape kept;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (axes.empty() ? shape[axis] != 1 : !marked[axis]) kept.push_back(shape[axis]);
  }
  return kept;
}

Shape with_ones(const Shape& shape, const Shape& axes) {
  Shape sizes;
  auto next = shape.begin();
  for (const bool added : marked_axes(axes, shape.size() + axes.size())) {
    sizes.push_back(added ? 1 : *next++);
  }
  return sizes;
}

}  // namespace

std::size_t axis_within(std::int64_t axis, std::size_t rank) {
  const auto count = static_cast<std::int64_t>(rank);
  if (axis < -count || axis >= count) fail("{} is outside the range of {} places", axis, rank);
  return axis < 0 ? axis + count : axis;
}

Shape permutation_of(const Node& node, std::size_t rank) {
  Shape reversed(rank);
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  const Shape& order = node.attribute("perm").integers;
  if (order.empty()) return reversed;
  if (!std::ranges::is_permutation(order, reversed)) fail("its perm is no order of {} axes", rank);
  return order;
}

Shape permuted(const Shape& values, const Shape& order) {
  Shape moved;
  for (const std::int64_t axis : order) moved.push_back(values[axis]);
  return moved;
}

Shape reshaped(const Node& node, const Shape& shape, const Shape& numbers) {
  if (node.type == "Reshape") return with_sizes(node, shape, numbers);
  if (node.type == "Squeeze") return without_ones(shape, numbers);
  if (node.type == "Unsqueeze") return with_ones(shape, numbers);
  const std::int64_t axis = node.integer("axis", 1);
  const std::size_t cut = axis == std::ssize(shape) ? axis : axis_within(axis, shape.size());
  return {element_count(std::span(shape).first(cut)), element_count(std::span(shape).subspan(cut))};
}

Shape with_rank(Shape shape, std::size_t rank) {
  shape.insert(shape.begin(), rank - std::min(rank, shape.size()), 1);
  return shape;
}

Values made_dense(Values values) {
  if (!values.matrix) return values;
  check_growth(element_count(values.shape), 0);
  const auto floats = to_dense(*values.matrix);
  return {values.shape, {floats.begin(), floats.end()}};
}

Values broadcast(Values values, const Shape& shape) {
  values = made_dense(std::move(values));
  const Shape own = with_rank(values.shape, shape.size());
  if (!std::ranges::equal(own, shape, [](auto from, auto to) { return from == to || from == 1; })) {
    fail("the shape [{}] does not broadcast to [{}]", fmt::join(values.shape, ", "),
         fmt::join(shape, ", "));
  }
  if (own != shape) return strided(values, shape, strides_of(own));
  values.shape = shape;
  return values;
}

Values joined(std::span<const Values> lists) {
  Values all{.integral = true};
  for (const Values& list : lists) {
    if (list.shape.size() != 1) fail("only lists can be joined");
    check_growth(std::ssize(all.dense) + std::ssize(list.dense), 0);
    all.dense.insert(all.dense.end(), list.dense.begin(), list.dense.end());
    all.integral = all.integral && list.integral;
    all.from_shape = all.from_shape || list.from_shape;
  }
  all.shape = {std::ssize(all.dense)};
  return all;
}

Values with_axes(const Values& values, const Shape& order) {
  const Shape shape = permuted(values.shape, order);
  if (values.matrix && order == Shape{1, 0}) return {shape, {}, transposed(*values.matrix)};
  if (element_count(shape) == 0) return {shape};
  return strided(made_dense(values), shape, permuted(strides_of(values.shape), order));
}

bool is_elementwise(const Node& node) {
  return node.domain.empty() && elementwise_operators().contains(node.type);
}

Values compute_elementwise(const Node& node, std::vector<Values> operands) {
  const auto [count, compute] = elementwise_operators().at(node.type);
  if (operands.size() != count) fail("it must have {} inputs", count);
  if (node.attributes.contains("axis")) fail("broadcasting by an axis is not supported");
  Shape shape;
  std::size_t given = 0;
  for (const Values& operand : operands) {
    shape = with_rank(shape, operand.shape.size());
    std::ranges::transform(shape, with_rank(operand.shape, shape.size()), shape.begin(),
                           [](auto first, auto second) { return first == 1 ? second : first; });
    given = std::max(given, operand.dense.size());
  }
  check_growth(element_count(shape), given);
  for (Values& operand : operands) operand = broadcast(std::move(operand), shape);
  poll_interrupt();
  Values& result = operands.front();
  result.integral = (node.type == "Where" ? operands.back() : result).integral;
  result.from_shape = std::ranges::any_of(operands, &Values::from_shape);
  std::array<double, 3> inputs{};
  for (std::size_t place = 0; place < result.dense.size(); ++place) {
    for (std::size_t i = 0; i < count; ++i) inputs[i] = operands[i].dense[place];
    const double value = compute(inputs.data());
    result.dense[place] = result.integral ? std::trunc(value) : value;
  }
  return std::move(result);
}

}  // namespace sparseline::io::onnx
