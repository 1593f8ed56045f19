#pragma once

#include "packing.hpp"

namespace sparseline::ort {

/// For people: the products with a weight, and what became of each.
class Summary {
 public:
  /// `weight` is null if the product was left before that had been read.
  void add(Node node, const Weight* weight, const Verdict& verdict);

  /// The last `count` products that were taken are compiled, and will not be shown again.
  void keep_taken(std::size_t count);

  /// Forgets the others, which are listed anew if the model is shown again.
  void forget_the_rest();

  [[nodiscard]] std::string text() const;

 private:
  using Line = std::array<std::string, 6>;

  struct Entry {
    Line line;
    bool is_taken = false;
    bool is_kept = false;
    std::size_t packed_bytes = 0;
    std::size_t dense_bytes = 0;
  };

  std::vector<Entry> entries_;
};

}  // namespace sparseline::ort
