#include "residual.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "sparseline/error.hpp"

namespace sparseline::ort {
namespace {

constexpr std::int64_t kElementsPerTask = 16384;

/// Counted from the last axis, with ones before the first.
std::int64_t size_along(const Shape& shape, std::size_t axis) {
  return axis < shape.size() ? shape[shape.size() - 1 - axis] : 1;
}

/// Where a row of the sum comes from.
const float* row_of(const Term& term, const Shape& whole, std::int64_t row) {
  const float* start = term.data;
  std::int64_t stride = whole.back();
  for (std::size_t axis = 1; axis < term.shape.size(); ++axis) {
    start += row % size_along(term.shape, axis) * stride;
    stride *= size_along(term.shape, axis);
    row /= size_along(whole, axis);
  }
  return start;
}

}  // namespace

Shape broadcast(const Shape& a, const Shape& b) {
  Shape whole(std::max(a.size(), b.size()));
  for (std::size_t axis = 0; axis < whole.size(); ++axis) {
    const std::int64_t of_a = size_along(a, axis);
    const std::int64_t of_b = size_along(b, axis);
    if (of_a != of_b && (axis == 0 || (of_a != 1 && of_b != 1))) {
      throw InputError(fmt::format("the shapes {} and {} cannot be added", a, b));
    }
    whole[whole.size() - 1 - axis] = of_a == 1 ? of_b : of_a;
  }
  return whole;
}

void add(const Term& a, const Term& b, const Shape& whole, float* sum, const ParallelFor& threads) {
  const std::int64_t rows = rows_in(whole);
  const std::int64_t columns = whole.back();
  const std::int64_t rows_per_task = 1 + kElementsPerTask / columns;
  threads((rows + rows_per_task - 1) / rows_per_task, [&](std::int64_t task) {
    const std::int64_t end = std::min(rows, (task + 1) * rows_per_task);
    for (std::int64_t row = task * rows_per_task; row < end; ++row) {
      const float* const first = row_of(a, whole, row);
      std::transform(first, first + columns, row_of(b, whole, row), sum + row * columns,
                     std::plus{});
    }
  });
}

}  // namespace sparseline::ort
