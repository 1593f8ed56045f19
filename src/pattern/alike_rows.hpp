#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "sparseline/matrix.hpp"

namespace sparseline {

using Neurons = std::vector<std::int32_t>;

/// Lets a list of neurons be the key of a hash map.
inline std::string_view as_key(std::span<const std::int32_t> neurons) {
  return {reinterpret_cast<const char*>(neurons.data()), neurons.size_bytes()};
}

/// Groups the rows that have the same columns, in the order of their first rows. Row i of the
/// result is row `row_of[i]` of the matrix, if that is given.
std::vector<Neurons> alike_rows(const SparseMatrix& matrix,
                                std::span<const std::int32_t> row_of = {});

}  // namespace sparseline
