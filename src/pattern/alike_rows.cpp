#include "pattern/alike_rows.hpp"

#include <numeric>

#include "core/read_ahead.hpp"
#include "pattern/distinct_keys.hpp"

namespace sparseline {

Groups alike_rows(const SparseMatrix& matrix, std::span<const std::int32_t> row_of) {
  const auto rows = static_cast<std::int32_t>(matrix.rows());
  DistinctKeys patterns;
  std::vector<std::int32_t> group_of(rows);
  for (std::int32_t row = 0; row < rows; ++row) {
    const auto indices = matrix.indices(row_of.empty() ? row : row_of[row]);
    read_ahead(indices.data(), indices.size());
    group_of[row] = patterns.number_of(indices);
  }
  Groups groups{std::vector<std::int32_t>(patterns.size() + 1), Neurons(rows)};
  for (const std::int32_t group : group_of) ++groups.starts[group];
  std::partial_sum(groups.starts.begin(), groups.starts.end(), groups.starts.begin());
  for (std::int32_t row = rows; row-- > 0;) groups.members[--groups.starts[group_of[row]]] = row;
  return groups;
}

}  // namespace sparseline
