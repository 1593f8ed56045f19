#include "io/models/onnx_constants.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/element.hpp"
#include "core/fail.hpp"
#include "core/matrix_tools.hpp"
#include "io/elements.hpp"
#include "io/fields.hpp"
#include "io/models/onnx_arrays.hpp"

namespace sparseline::io::onnx {
namespace {

constexpr std::int64_t kComputedPerStored = 64;

std::variant<Stored, Values> literal(const Node& node) {
  if (node.attributes.size() != 1) fail("it must have one value");
  const auto& [key, value] = *node.attributes.begin();
  if (value.tensor) return *value.tensor;
  Values values{.dense = value.reals, .integral = key.starts_with("value_int")};
  if (values.integral) values.dense.assign(value.integers.begin(), value.integers.end());
  if (key.ends_with('s')) {
    values.shape = {std::ssize(values.dense)};
  } else {
    values.dense.resize(1);
  }
  return values;
}

Values cast(Values values, DataType type) {
  if (values.matrix && (type == DataType::f32 || type == DataType::f64)) return values;
  values = made_dense(std::move(values));
  values.integral = !is_real(type);
  for (double& value : values.dense) {
    if (type == DataType::f16) value = from_half(nearest_half(static_cast<float>(value)));
    if (type == DataType::bf16 && !std::isnan(value))
      value = from_bf16(to_bf16(static_cast<float>(value)));
    if (type == DataType::boolean) value = value != 0 ? 1 : 0;
    if (values.integral) value = std::trunc(value);
  }
  return values;
}

/// Where a range starts or ends in a list.
std::int64_t place_in(std::int64_t index, std::int64_t size) {
  return std::clamp<std::int64_t>(index < 0 ? index + size : index, 0, size);
}

/// An array of that shape, or of the shape that the two broadcast to.
Values expanded(Values values, const Shape& shape) {
  Values ones{shape};
  if (element_count(shape) > kMaxComputedValues)
    fail("it would make a constant of more than {} values", kMaxComputedValues);
  ones.dense.resize(element_count(shape), 1);
  return compute_elementwise({.type = "Mul"}, {std::move(values), std::move(ones)});
}

}  // namespace

Constants::Constants(const Graph& graph, std::filesystem::path model)
    : model_(std::move(model)), tensors_(graph.initializers.begin(), graph.initializers.end()) {}

const std::map<std::string_view, Constants::Folder>& Constants::folders() {
  constexpr Folder kSame = [](const Constants& all, const Node& node) {
    return all.find(node.input(0));
  };
  constexpr Folder kPicked = [](const Constants& all, const Node& node) -> Tensor {
    return all.picked(node);
  };
  constexpr Folder kReshaped = [](const Constants& all, const Node& node) -> Tensor {
    Values values = made_dense(all.get(node.input(0)));
    values.shape = all.shape_after(node, values.shape);
    if (element_count(values.shape) != std::ssize(values.dense))
      fail("it would change the number of values");
    return values;
  };
  static const std::map<std::string_view, Folder> folders{
      {"Constant", [](const Constants&, const Node& node) { return literal(node); }},
      {"Identity", kSame},
      {"CastLike",
       [](const Constants& all, const Node& node) -> Tensor {
         // The rows are always real numbers.
         const bool whole = all.contains(node.input(1)) && all.get(node.input(1)).integral;
         return cast(all.get(node.input(0)), whole ? DataType::i64 : DataType::f64);
       }},
      {"Cast",
       [](const Constants& all, const Node& node) -> Tensor {
         return cast(all.get(node.input(0)), data_type(node.integer("to", 0)));
       }},
      {"Transpose",
       [](const Constants& all, const Node& node) -> Tensor {
         const Values values = all.get(node.input(0));
         return with_axes(values, permutation_of(node, values.shape.size()));
       }},
      {"Concat",
       [](const Constants& all, const Node& node) -> Tensor { return joined(all.operands(node)); }},
      {"Expand",
       [](const Constants& all, const Node& node) -> Tensor {
         Values values = expanded(all.get(node.input(0)), all.integers(node, "", 1));
         values.from_shape = values.from_shape || all.get(node.input(1)).from_shape;
         return values;
       }},
      {"ConstantOfShape",
       [](const Constants& all, const Node& node) -> Tensor {
         const auto& given = node.attribute("value").tensor;
         Values values = expanded(given ? decode(*given, all.model_, false) : Values{{}, {0}},
                                  all.integers(node, "", 0));
         values.from_shape = all.get(node.input(0)).from_shape;
         return values;
       }},
      {"Gather", kPicked},
      {"Slice", kPicked},
      {"ReduceProd", kPicked},
      {"Reshape", kReshaped},
      {"Flatten", kReshaped},
      {"Squeeze", kReshaped},
      {"Unsqueeze", kReshaped}};
  return folders;
}

bool Constants::can_fold(const Node& node) {
  return is_elementwise(node) ||
         (node.domain.empty() && (node.type == "Shape" || folders().contains(node.type)));
}

void Constants::fold(const Node& node) {
  if (node.type == "Shape") {
    const Values values = get(node.input(0));
    fold_shape(node, values.shape, std::vector(values.shape.size(), values.from_shape));
    return;
  }
  Tensor result = is_elementwise(node) ? compute_elementwise(node, operands(node))
                                       : folders().at(node.type)(*this, node);
  if (const auto* const values = std::get_if<Values>(&result)) spend(*values);
  tensors_[node.outputs.at(0)] = std::move(result);
}

void Constants::fold_shape(const Node& node, const Shape& shape, const std::vector<bool>& open) {
  const std::int64_t first = place_in(node.integer("start", 0), std::ssize(shape));
  const std::int64_t end =
      std::max(first, place_in(node.integer("end", std::ssize(shape)), std::ssize(shape)));
  tensors_[node.outputs.at(0)] =
      Values{.shape = {end - first},
             .dense = {shape.begin() + first, shape.begin() + end},
             .integral = true,
             .from_shape = std::count(open.begin() + first, open.begin() + end, true) > 0};
}

const Constants::Tensor& Constants::find(std::string_view name) const {
  if (name.empty()) fail("one of its inputs is missing");
  const auto found = tensors_.find(name);
  if (found == tensors_.end()) fail("its input {} is not a constant", shown(name));
  return found->second;
}

void Constants::spend(const Values& values) const {
  allowance_ -=
      values.matrix ? values.matrix->rows() + values.matrix->nonzeros() : std::ssize(values.dense);
  if (allowance_ < 0) {
    fail("the model computes over {} times as many constants as it stores; fold them first",
         kComputedPerStored);
  }
}

Values Constants::get(std::string_view name, bool as_matrix) const {
  const Tensor& tensor = find(name);
  const auto* const stored = std::get_if<Stored>(&tensor);
  Values values;
  try {
    values = stored == nullptr ? std::get<Values>(tensor) : decode(*stored, model_, as_matrix);
  } catch (const InputError& error) {
    fail<UnreadableTensor>("tensor {}: {}", shown(name), error.what());
  }
  if (values.shape.size() > kMaxRank)
    fail("tensor {} has more than {} dimensions", shown(name), kMaxRank);
  if (stored != nullptr && credited_.insert(stored->message.data()).second) {
    allowance_ +=
        kComputedPerStored * (values.matrix ? values.matrix->nonzeros() : std::ssize(values.dense));
  }
  if (!as_matrix) spend(values);
  return values;
}

std::vector<Values> Constants::operands(const Node& node) const {
  if (node.inputs.size() > kMaxRank) fail("it has more than {} inputs", kMaxRank);
  std::vector<Values> all;
  for (const std::string_view name : node.inputs) all.push_back(made_dense(get(name)));
  return all;
}

/// Exporters compute shapes with these.
Values Constants::picked(const Node& node) const {
  const Values list = made_dense(get(node.input(0)));
  if (list.shape.size() != 1) fail("it is supported only on a list, such as a shape");
  Values result{.integral = list.integral, .from_shape = list.from_shape};
  for (const std::string_view name : node.inputs) {
    if (!name.empty() && get(name).from_shape) result.from_shape = true;
  }
  if (node.type == "Gather") {
    result.shape = get(node.input(1)).shape;
    for (const std::int64_t index : integers(node, "", 1)) {
      result.dense.push_back(list.dense[axis_within(index, list.dense.size())]);
    }
  } else if (node.type == "Slice") {
    const Shape starts = integers(node, "starts", 1);
    const Shape ends = integers(node, "ends", 2);
    const Shape steps = integers(node, "", 4);
    if (starts.size() != 1 || ends.size() != 1 || !(steps.empty() || steps == Shape{1}))
      fail("it must take one range, in steps of 1");
    const std::int64_t first = place_in(starts[0], list.shape[0]);
    result.shape = {std::max<std::int64_t>(0, place_in(ends[0], list.shape[0]) - first)};
    result.dense.assign(list.dense.begin() + first, list.dense.begin() + first + result.shape[0]);
  } else {
    result.shape.assign(node.integer("keepdims", 1) != 0 ? 1 : 0, 1);
    result.dense = {std::reduce(list.dense.begin(), list.dense.end(), 1.0, std::multiplies{})};
  }
  return result;
}

SparseMatrix Constants::matrix(std::string_view name) const {
  const Values values = get(name, true);
  if (values.shape.size() != 2 || values.from_shape) fail("its weights must have two dimensions");
  if (values.matrix) return *values.matrix;
  return SparseMatrix::from_dense(values.shape[0], values.shape[1],
                                  std::vector<float>(values.dense.begin(), values.dense.end()));
}

Values Constants::fixed(std::string_view name) const {
  Values values = made_dense(get(name));
  if (values.from_shape) fail("its input {} depends on the size of the call", shown(name));
  return values;
}

Shape Constants::integers(const Node& node, std::string_view key, std::size_t input) const {
  constexpr double kFar = 0x1p62;  // Exporters write the largest integer for "to the end".
  Shape numbers = node.attribute(key).integers;
  if (!node.input(input).empty()) {
    numbers.clear();
    for (const double number : made_dense(get(node.input(input))).dense) {
      if (std::isnan(number)) fail("one of its sizes or indices is NaN");
      numbers.push_back(static_cast<std::int64_t>(std::clamp(number, -kFar, kFar)));
    }
  }
  if (numbers.size() > kMaxRank) fail("it lists more than {} sizes or indices", kMaxRank);
  return numbers;
}

Shape Constants::shape_after(const Node& node, const Shape& shape) const {
  Shape after = reshaped(node, shape, integers(node, node.type == "Reshape" ? "shape" : "axes", 1));
  if (after.size() > kMaxRank) fail("it would make more than {} dimensions", kMaxRank);
  return after;
}

}  // namespace sparseline::io::onnx
