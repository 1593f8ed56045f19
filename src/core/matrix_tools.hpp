#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "sparseline/matrix.hpp"

namespace sparseline {

/// Throws if a shape is negative or beyond the limits.
void check_shape(std::int64_t rows, std::int64_t columns);

struct Entry {
  std::int32_t row;
  std::int32_t column;
  float value;
};

/// Entries come in pieces, as parallel readers leave them. They must lie inside the shape.
SparseMatrix from_entries(std::int64_t rows, std::int64_t columns,
                          std::vector<std::vector<Entry>> pieces);

struct RowBuilder {
  std::vector<std::int32_t> indices;
  std::vector<float> values;

  void add(std::int32_t column, float value) {
    if (value == 0) return;
    indices.push_back(column);
    values.push_back(value);
  }
};

/// Calls fill(row, builder) for every row, in parallel. It is fastest if columns ascend.
SparseMatrix build_rows(std::int64_t rows, std::int64_t columns,
                        const std::function<void(std::int64_t, RowBuilder&)>& fill);

/// Column c becomes row c, or row `row_of[c]` if that permutation is given.
SparseMatrix transposed(const SparseMatrix& matrix, std::span<const std::int32_t> row_of = {});

/// The same pattern, with change(value) in place of each value.
SparseMatrix with_values(const SparseMatrix& matrix, const std::function<float(float)>& change);

SparseMatrix select_rows(const SparseMatrix& matrix, std::span<const std::int64_t> rows);

/// Writes every value of one row, zeros too.
void copy_row(const SparseMatrix& matrix, std::int64_t row, std::span<float> dense);

std::vector<float> to_dense(const SparseMatrix& matrix);

/// From 16 MiB on, other threads start on it while this one calls `meanwhile`, whose result is
/// returned. If that is false, they stop wherever they are.
bool fill_with_zeros(std::span<float> dense, const std::function<bool()>& meanwhile);

/// Moves each of the first `count` dense rows to row `place_of(i)`, and leaves zeros behind. The
/// places must ascend, and all later rows must be zero.
void spread_rows(std::span<float> dense, std::int64_t width, std::int64_t count,
                 const std::function<std::int64_t(std::int64_t)>& place_of);

}  // namespace sparseline
