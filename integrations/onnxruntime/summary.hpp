#pragma once

#include "packing.hpp"

namespace sparseline::ort {

/// For people: the products with a weight, and what became of each.
class Summary {
 public:
  /// `weight` is null if the product was left before that had been read.
  void add(Node node, const Weight* weight, const Verdict& verdict);

  [[nodiscard]] std::string text() const;

 private:
  using Line = std::array<std::string, 6>;

  std::vector<Line> lines_;
  std::size_t taken_ = 0;
  std::size_t packed_bytes_ = 0;
  std::size_t dense_bytes_ = 0;
};

}  // namespace sparseline::ort
