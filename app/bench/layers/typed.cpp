#include "bench/layers/typed.hpp"

#include <cmath>

#include "bench/layers/cold.hpp"
#include "core/matrix_tools.hpp"
#include "kernels/cpu/convert.hpp"
#include "linear/state.hpp"

namespace sparseline::bench {

ElementType type_named(std::string_view name) {
  using enum ElementType;
  for (const ElementType type : {fp32, bf16, fp16, int8}) {
    if (name_of(type) == name) return type;
  }
  fail("{} is not fp32, bf16, fp16 or int8", name);
}

SparseMatrix exact_in(ElementType type, const SparseMatrix& weights) {
  if (type == ElementType::fp32) return weights;
  if (type != ElementType::int8) {
    return with_values(weights, [&](float value) { return from_bits(to_bits(value, type), type); });
  }
  const IntegerWeight rounded = quantized(transposed(weights), ElementType::fp32);
  const SparseMatrix& integers = rounded.integers;
  return transposed(build_rows(
      integers.rows(), integers.columns(), [&](std::int64_t output, RowBuilder& builder) {
        const auto inputs = integers.indices(output);
        for (std::size_t i = 0; i < inputs.size(); ++i)
          builder.add(inputs[i], integers.values(output)[i] * rounded.scales[output]);
      }));
}

void make_exact_in(ElementType type, std::span<float> input, std::int64_t columns) {
  for (std::int64_t i = 0; type != ElementType::fp32 && i < std::ssize(input); ++i) {
    if (type == ElementType::int8) {
      input[i] = i % columns == 0 ? 1 : std::ceil(input[i] * kInputSteps) / kInputSteps;
    } else {
      input[i] = from_bits(to_bits(input[i], type), type);
    }
  }
}

void write_dense(const SparseMatrix& matrix, const TensorView& to) {
  write_rows(matrix, Numbering::identity(matrix.rows()).slot_of, to);
}

TypedRows::TypedRows(const LayerProblem& problem)
    : x{problem.input, problem.rows, problem.inputs()},
      y{problem.output, problem.rows, problem.outputs()},
      delivered_(problem.output) {
  if (size_of(problem.type) != 2) return;
  input_.resize(x.rows * x.columns);
  output_.resize(y.rows * y.columns, UINT16_MAX);
  cpu::narrow(problem.type, {problem.input, input_.size()}, input_.data());
  x = {input_.data(), x.rows, x.columns, problem.type};
  y = {output_.data(), y.rows, y.columns, problem.type};
}

void TypedRows::deliver() const { cpu::widen(y.type, output_, delivered_); }

LinearWay linear_way(const LayerProblem& problem, int hint, const sparseline::Settings& settings) {
  const auto rows = std::make_shared<TypedRows>(problem);
  const SparseMatrix by_output = transposed(problem.weights);
  const LinearOptions options{
      .rows = hint,
      .quantize = problem.type == ElementType::int8 ? Quantize::int8 : Quantize::none};
  const auto make = [&] {
    return Linear::State::make(by_output, {}, options, settings, false, rows->x.type);
  };
  std::vector<Linear> layers{make()};
  const std::size_t bytes = layers[0].bytes();
  while (layers.size() < copies_for(problem, static_cast<double>(bytes + 1)))
    layers.push_back(make());
  const auto workspace =
      std::make_shared<std::vector<std::byte>>(layers[0].workspace_bytes(problem.rows));
  std::vector<Way> copies;
  for (const Linear& layer : layers) {
    copies.push_back({layer.describe(problem.rows),
                      [=] { layer.run(rows->x, rows->y, {*workspace}); },
                      [=] { rows->deliver(); }});
  }
  return {in_turn(std::move(copies)), bytes};
}

}  // namespace sparseline::bench
