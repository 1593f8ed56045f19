#pragma once

#include "bench/layers/contest.hpp"
#include "sparseline/tensor.hpp"

namespace sparseline::bench {

struct CompactRules {
  ElementType type;  ///< bf16 or fp16.
  bool cold;
  bool keep_dense;
  bool portable;
  std::int64_t hint;  ///< LinearOptions::rows.
};

/// One layer of 16 bits on the GPU: a Linear beside dense cuBLAS, and cuSPARSELt for 2:4.
class CompactContest {
 public:
  virtual ~CompactContest() = default;

  /// Times each on seeded rows, and checks their results.
  virtual std::vector<Entrant> run(int rows) = 0;

  [[nodiscard]] virtual std::string device_name() const = 0;
};

/// `weights` is [inputs][outputs].
std::unique_ptr<CompactContest> make_compact_contest(const SparseMatrix& weights,
                                                     const CompactRules& rules);

}  // namespace sparseline::bench
