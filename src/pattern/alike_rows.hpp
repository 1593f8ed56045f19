#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "sparseline/matrix.hpp"

namespace sparseline {

using Neurons = std::vector<std::int32_t>;

/// Lists of neurons in one array.
struct Groups {
  std::vector<std::int32_t> starts{0};
  Neurons members;

  [[nodiscard]] std::int64_t size() const { return std::ssize(starts) - 1; }
  [[nodiscard]] std::span<const std::int32_t> operator[](std::int64_t group) const {
    return {members.data() + starts[group], members.data() + starts[group + 1]};
  }
};

/// Groups the rows that have the same columns, in the order of their first rows. Row i of the
/// result is row `row_of[i]` of the matrix, if that is given.
Groups alike_rows(const SparseMatrix& matrix, std::span<const std::int32_t> row_of = {});

}  // namespace sparseline
