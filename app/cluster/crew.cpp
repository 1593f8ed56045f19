#include "cluster/crew.hpp"

#include <algorithm>
#include <numeric>

#include "core/fail.hpp"
#include "core/hash.hpp"
#include "core/parallel.hpp"
#include "core/resources.hpp"
#include "pattern/structure.hpp"

namespace sparseline::cluster {
namespace {

std::int64_t share_start(std::int64_t rows, int rank, int ranks) { return rows * rank / ranks; }

/// Appends every other rank's values to the first's.
template <class T>
void append_on_first(Ranks& ranks, std::vector<T>& values) {
  const auto sizes = ranks.all_gather(values.size());
  if (ranks.leads()) values.resize(std::reduce(sizes.begin(), sizes.end()));
  ranks.agree();
  std::size_t at = 0;
  for (int rank = 1; rank < ranks.size(); ++rank) {
    at += sizes[rank - 1];
    ranks.transfer(ranks.leads() ? std::span(values).subspan(at, sizes[rank]) : values, rank, 0);
  }
}

}  // namespace

std::uint64_t hash_of_network(const Network& network) {
  std::vector<std::uint64_t> hashes(network.layers().size());
  parallel_for(std::ssize(hashes), [&](std::int64_t i) {
    const auto& [weights, bias, rule, clamp, activation] = network.layers()[i];
    hashes[i] = hash_of(std::array{
        hash_of(weights.values()), hash_of(bias, static_cast<int>(rule)),
        hash_of(std::array{clamp.low, clamp.high, activation.alpha}, activation.function)});
  });
  hashes.push_back(structure_hash(network));
  return hash_of(hashes, static_cast<int>(network.ending()));
}

std::vector<Handover> handovers(std::vector<std::int64_t> sizes) {
  constexpr double kUneven = 1.05;
  const auto ranks = static_cast<int>(sizes.size());
  const std::int64_t rows = std::reduce(sizes.begin(), sizes.end());
  std::vector<Handover> all;
  if (static_cast<double>(std::ranges::max(sizes)) <=
      kUneven * static_cast<double>(rows) / ranks + 1)
    return all;
  for (int rank = 0; rank < ranks; ++rank) {
    sizes[rank] -= share_start(rows, rank + 1, ranks) - share_start(rows, rank, ranks);
  }
  for (int from = 0, to = 0; from < ranks; ++from) {
    while (sizes[from] > 0) {
      while (sizes[to] >= 0) ++to;
      all.push_back({from, to, std::min(sizes[from], -sizes[to])});
      sizes[from] -= all.back().rows;
      sizes[to] += all.back().rows;
    }
  }
  return all;
}

void Crew::require_alike(const Network& network, std::array<bool, 4> switches) {
  if (ranks_.size() == 1) return;
  const std::uint64_t hash = hash_of_network(network);
  const bool same_network = ranks_.all_gather(hash).front() == hash;
  if (ranks_.all_gather(switches).front() != switches || !same_network)
    fail("the ranks' networks or options differ");
}

SparseMatrix Crew::deal(const SparseMatrix& input) {
  const auto [rows, columns] = ranks_.all_gather(std::array{input.rows(), input.columns()}).front();
  const auto start = [rows = rows, this](int rank) {
    return share_start(rows, rank, ranks_.size());
  };
  first_row_ = start(ranks_.rank());
  std::vector<SparseMatrix> shares;
  for (int rank = 0; ranks_.leads() && rank < ranks_.size(); ++rank) {
    shares.push_back(input.slice(start(rank), start(rank + 1)));
  }
  const auto deal_array = [&]<class T>(std::int64_t count,
                                       std::span<const T> (SparseMatrix::*array)() const) {
    std::vector<T> own;
    if (!ranks_.leads()) {
      reserve_pages(own, count);
      own.resize(count);
    }
    ranks_.agree();
    for (int rank = 1; rank < ranks_.size(); ++rank) {
      ranks_.transfer(ranks_.leads() ? (shares[rank].*array)() : own, 0, rank);
    }
    return own;
  };
  auto offsets = deal_array(start(ranks_.rank() + 1) - first_row_ + 1, &SparseMatrix::offsets);
  const std::int64_t nonzeros = ranks_.leads() ? 0 : offsets.back();
  auto indices = deal_array(nonzeros, &SparseMatrix::indices);
  auto values = deal_array(nonzeros, &SparseMatrix::values);
  if (ranks_.leads()) return shares.front();
  return {columns, std::move(offsets), std::move(indices), std::move(values)};
}

void Crew::even_out(Pool& pool) {
  std::vector<std::int64_t> sizes;
  for (const auto& [size, layer, slots] : ranks_.all_gather(
           std::array<std::int64_t, 3>{pool.size(), pool.at().layer, pool.at().slots})) {
    if (layer != pool.at().layer || slots != pool.at().slots) {
      fail("the ranks' plans differ; they need the same network, model of device and tuning cache");
    }
    sizes.push_back(size);
  }
  const auto moves = handovers(sizes);
  std::int64_t size = pool.size();
  std::int64_t coming = 0;
  for (const Handover& move : moves) coming += move.to == ranks_.rank() ? move.rows : 0;
  pool.resize(size + coming);
  ranks_.agree();
  for (const auto& [from, to, rows] : moves) {
    moved_rows_ += rows;
    if (ranks_.rank() != from && ranks_.rank() != to) continue;
    const std::int64_t first = ranks_.rank() == from ? size - rows : size;
    ranks_.transfer(pool.numbers(first, first + rows), from, to);
    ranks_.transfer(pool.values(first, first + rows), from, to);
    size += ranks_.rank() == from ? -rows : rows;
  }
  pool.resize(size);
}

void Crew::collect(Tally& tally) {
  const std::size_t counts = tally.lifetimes.size();
  append_on_first(ranks_, tally.survivors.rows);
  append_on_first(ranks_, tally.survivors.lengths);
  append_on_first(ranks_, tally.survivors.entries.indices);
  append_on_first(ranks_, tally.survivors.entries.values);
  append_on_first(ranks_, tally.lifetimes);
  for (std::size_t i = counts; i < tally.lifetimes.size(); ++i)
    tally.lifetimes[i % counts] += tally.lifetimes[i];
  tally.lifetimes.resize(counts);
  const auto merged = ranks_.all_gather(tally.merged_rows);
  tally.merged_rows = std::reduce(merged.begin(), merged.end());
}

void Crew::collect(Result& result) {
  for (std::int64_t& row : result.categories) row += first_row_;
  append_on_first(ranks_, result.categories);
  append_on_first(ranks_, result.values);
}

}  // namespace sparseline::cluster
