#pragma once

#include "chain/relay.hpp"
#include "cluster/ranks.hpp"
#include "sparseline/engine.hpp"

namespace sparseline::cluster {

/// Of all that decides a network's outputs, whichever file it came from.
std::uint64_t hash_of_network(const Network& network);

/// Rows that go from one rank to another.
struct Handover {
  int from;
  int to;
  std::int64_t rows;
};

/// What evens out the ranks' rows. Nothing, if the fullest has too little more than the mean.
std::vector<Handover> handovers(std::vector<std::int64_t> sizes);

/// The ranks of one run.
class Crew final : public Peers {
 public:
  explicit Crew(Ranks& ranks) : ranks_(ranks) {}

  /// Ranks with other networks or switches would give a wrong answer, or wait for ever.
  void require_alike(const Network& network, std::array<bool, 4> switches);

  /// Returns this rank's consecutive share of the first rank's input, in storage of its own.
  SparseMatrix deal(const SparseMatrix& input);

  [[nodiscard]] std::int64_t first_row() const override { return first_row_; }
  void even_out(Pool& pool) override;
  void collect(Tally& tally) override;

  /// Joins the results for the shares into the first rank's.
  void collect(Result& result);

  [[nodiscard]] std::int64_t moved_rows() const { return moved_rows_; }

 private:
  Ranks& ranks_;
  std::int64_t first_row_ = 0;
  std::int64_t moved_rows_ = 0;
};

}  // namespace sparseline::cluster
