#include "sparseline/matrix.hpp"

#include <algorithm>
#include <atomic>

#include "core/fail.hpp"
#include "core/matrix_tools.hpp"
#include "core/parallel.hpp"
#include "core/read_ahead.hpp"

namespace sparseline {
namespace {

struct Arrays {
  std::vector<std::int64_t> offsets;
  std::vector<std::int32_t> indices;
  std::vector<float> values;
};

constexpr std::int64_t kRowsPerTask = 2048;

/// Counts, unlike searches, are vectorized. Rows may be short, so these run across their ends.
bool check_rows(const SparseMatrix& matrix, std::int64_t begin, std::int64_t end) {
  const std::int64_t first = matrix.offsets()[begin];
  const auto indices = matrix.indices().subspan(first, matrix.offsets()[end] - first);
  const auto values = matrix.values().subspan(first);
  if (indices.empty()) return true;
  const auto is_outside = [columns = static_cast<std::uint32_t>(matrix.columns())](
                              std::uint32_t column) { return column >= columns; };
  int outside = int{is_outside(indices[0])};
  int zeros = int{values[0] == 0};
  std::int64_t descents = 0;
  const auto count = [&](std::size_t i) {
    outside |= int{is_outside(indices[i])};
    zeros |= int{values[i] == 0};
    descents += int{indices[i] <= indices[i - 1]};
  };
  for_each_reading_ahead(1, indices.size(), count, indices.data(), values.data());
  if (outside != 0) {
    fail("column {} is outside a matrix of {} columns", *std::ranges::find_if(indices, is_outside),
         matrix.columns());
  }
  for (std::int64_t row = begin; row < end; ++row) {
    const std::int64_t i = matrix.offsets()[row] - first;
    if (i > 0 && !matrix.indices(row).empty()) descents -= int{indices[i] <= indices[i - 1]};
  }
  return zeros == 0 && descents == 0;
}

/// Throws unless the arrays are a CSR matrix. Returns whether it is in canonical form too.
bool check(const SparseMatrix& matrix) {
  const auto offsets = matrix.offsets();
  if (offsets.empty() || offsets.front() != 0 || offsets.back() != matrix.nonzeros() ||
      std::ssize(matrix.indices()) != matrix.nonzeros() || !std::ranges::is_sorted(offsets)) {
    fail("row offsets must rise from 0 to the number of entries, {}", matrix.nonzeros());
  }
  check_shape(matrix.rows(), matrix.columns());
  std::atomic<bool> canonical = true;
  parallel_ranges(matrix.rows(), kRowsPerTask, [&](std::int64_t begin, std::int64_t end) {
    if (!check_rows(matrix, begin, end)) canonical = false;
  });
  return canonical;
}

void canonicalize(Arrays& arrays) {
  auto& [offsets, indices, values] = arrays;
  std::vector<std::pair<std::int32_t, float>> entries;
  std::int64_t read = 0;
  std::int64_t kept = 0;
  for (std::size_t row = 1; row < offsets.size(); ++row) {
    entries.clear();
    for (; read < offsets[row]; ++read) entries.emplace_back(indices[read], values[read]);
    std::ranges::stable_sort(entries, {}, &std::pair<std::int32_t, float>::first);
    for (auto entry = entries.begin(); entry != entries.end();) {
      const std::int32_t column = entry->first;
      double sum = 0;
      for (; entry != entries.end() && entry->first == column; ++entry) sum += entry->second;
      if (static_cast<float>(sum) == 0) continue;
      indices[kept] = column;
      values[kept++] = static_cast<float>(sum);
    }
    offsets[row] = kept;
  }
  indices.resize(kept);
  values.resize(kept);
}

}  // namespace

SparseMatrix::SparseMatrix(std::int64_t columns, std::vector<std::int64_t> offsets,
                           std::vector<std::int32_t> indices, std::vector<float> values)
    : columns_(columns) {
  const auto arrays =
      std::make_shared<Arrays>(Arrays{std::move(offsets), std::move(indices), std::move(values)});
  owner_ = arrays;
  offsets_ = arrays->offsets;
  indices_ = arrays->indices;
  values_ = arrays->values;
  if (check(*this)) return;
  canonicalize(*arrays);
  indices_ = arrays->indices;
  values_ = arrays->values;
}

SparseMatrix SparseMatrix::from_dense(std::int64_t rows, std::int64_t columns,
                                      std::span<const float> values) {
  check_shape(rows, columns);
  if (std::ssize(values) != rows * columns) {
    fail("{} values do not fill a {} x {} matrix", values.size(), rows, columns);
  }
  return build_rows(rows, columns, [&](std::int64_t row, RowBuilder& builder) {
    for (std::int32_t column = 0; column < columns; ++column) {
      builder.add(column, values[row * columns + column]);
    }
  });
}

SparseMatrix SparseMatrix::view(std::int64_t columns, std::span<const std::int64_t> offsets,
                                std::span<const std::int32_t> indices,
                                std::span<const float> values, std::shared_ptr<const void> owner) {
  SparseMatrix matrix;
  matrix.columns_ = columns;
  matrix.offsets_ = offsets;
  matrix.indices_ = indices;
  matrix.values_ = values;
  matrix.owner_ = std::move(owner);
  if (!check(matrix)) fail("columns must ascend within each row, and no value may be zero");
  return matrix;
}

SparseMatrix SparseMatrix::slice(std::int64_t first, std::int64_t end) const {
  if (first < 0 || end < first || end > rows()) {
    fail("rows {} up to {} are not among the matrix's {}", first, end, rows());
  }
  const auto own = std::make_shared<std::pair<std::vector<std::int64_t>, SparseMatrix>>(
      std::vector(offsets_.begin() + first, offsets_.begin() + end + 1), *this);
  for (std::int64_t& offset : own->first) offset -= offsets_[first];
  SparseMatrix part = *this;
  part.offsets_ = own->first;
  part.indices_ = indices_.subspan(offsets_[first], own->first.back());
  part.values_ = values_.subspan(offsets_[first], own->first.back());
  part.owner_ = own;
  return part;
}

}  // namespace sparseline
