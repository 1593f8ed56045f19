#include "generate/inputs.hpp"

#include "core/matrix_tools.hpp"
#include "generate/random.hpp"

namespace sparseline::generate {

SparseMatrix seeded_input(int neurons, std::int64_t rows, Form form, std::uint64_t seed) {
  if (form == Form::unsaturated) return random_input(neurons, rows, 1, seed);
  // A layer takes a row's mean y to about 2y + bias, so rows denser than -bias grow.
  const double critical = -radix_bias(neurons);
  const SparseMatrix input = build_rows(rows, neurons, [&](std::int64_t row, RowBuilder& builder) {
    Random random(seed, Purpose::inputs, row);
    const double density = critical * (0.25 + std::pow(random.unit(), 9));
    random.sample(neurons, density, [&](std::int32_t column) { builder.add(column, 1); });
  });
  return form == Form::shuffled ? shuffle_input(input, seed) : input;
}

SparseMatrix random_input(int neurons, std::int64_t rows, double density, std::uint64_t seed) {
  return build_rows(rows, neurons, [&](std::int64_t row, RowBuilder& builder) {
    Random random(seed, Purpose::inputs, row);
    const double level = random.between(0.25, 1);
    random.sample(neurons, density, [&](std::int32_t column) {
      builder.add(column, random.between(level / 16, level));
    });
  });
}

}  // namespace sparseline::generate
