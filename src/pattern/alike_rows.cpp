#include "pattern/alike_rows.hpp"

#include <unordered_map>

#include "core/hash.hpp"

namespace sparseline {

std::vector<Neurons> alike_rows(const SparseMatrix& matrix, std::span<const std::int32_t> row_of) {
  const auto hash = [](std::string_view key) { return hash_of(key); };
  std::unordered_map<std::string_view, std::size_t, decltype(hash)> group_of;
  std::vector<Neurons> groups;
  for (std::int32_t row = 0; row < matrix.rows(); ++row) {
    const auto columns = matrix.indices(row_of.empty() ? row : row_of[row]);
    const auto [at, fresh] = group_of.try_emplace(as_key(columns), groups.size());
    if (fresh) groups.emplace_back();
    groups[at->second].push_back(row);
  }
  return groups;
}

}  // namespace sparseline
