#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "core/hash.hpp"

namespace sparseline {

/// Numbers arrays from 0 as they first come, and gives equal ones the same number. Planning asks
/// several times for every neuron, so this is a hash table with no nodes to allocate or follow.
class DistinctKeys {
 public:
  /// A new key must stay where it lies.
  template <class T, std::size_t kCount>
  std::int32_t number_of(std::span<T, kCount> values) {
    const std::string_view key(reinterpret_cast<const char*>(values.data()), values.size_bytes());
    const auto hash = static_cast<std::uint32_t>(hash_of(key));
    Cell& cell = find(hash, key);
    if (cell.number >= 0) return cell.number;
    cell = {hash, size()};
    keys_.push_back(key);
    if (kCellsPerKey * keys_.size() > cells_.size()) grow();
    return size() - 1;
  }

  [[nodiscard]] std::int32_t size() const { return static_cast<std::int32_t>(keys_.size()); }

 private:
  static constexpr std::size_t kCellsPerKey = 4;  ///< Then the first cell is mostly the right one.

  struct Cell {
    std::uint32_t hash = 0;
    std::int32_t number = -1;
  };

  /// The key's cell, or the free one that it would take.
  Cell& find(std::uint32_t hash, std::string_view key) {
    for (std::size_t at = hash;; ++at) {
      Cell& cell = cells_[at & (cells_.size() - 1)];
      if (cell.number < 0 || (cell.hash == hash && keys_[cell.number] == key)) return cell;
    }
  }

  void grow() {
    std::vector<Cell> old(4 * cells_.size());
    old.swap(cells_);
    for (const Cell& cell : old) {
      if (cell.number >= 0) find(cell.hash, keys_[cell.number]) = cell;
    }
  }

  std::vector<std::string_view> keys_;
  std::vector<Cell> cells_ = std::vector<Cell>(64);
};

}  // namespace sparseline
