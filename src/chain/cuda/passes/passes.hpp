#pragma once

// The chain's passes between layers. Each enqueues its work and returns.

#include <cstddef>
#include <cstdint>

#include "chain/cuda/sparse_rows.hpp"
#include "chain/row_pair.hpp"
#include "kernels/cuda/operands.hpp"
#include "sparseline/network.hpp"

namespace sparseline::cuda {

/// In place, on rows that lie without gaps. Marks those that are then not zero, as a kernel does.
void activate_rows(const Queue& queue, Activation activation, const Activations& lines,
                   const RowSet& rows);

/// In place, on fp32 rows.
void end_rows(const Queue& queue, Ending ending, const Activations& lines, std::int32_t rows);

/// Writes the input as row-major rows.
void expand(const Queue& queue, const SparseRows& input, std::int32_t rows, const Activations& out);

// A live row's mark is its reach: the last layer, from 1, that left it non-zero.

/// The lists that compaction keeps, with room for every row of the input.
struct RowLists {
  RowSource* rows;
  std::int32_t* count;
  std::int32_t* host_count;  ///< In pinned memory.
  std::int32_t* lifetimes;   ///< Per input row.
  RowSource* staged;
  std::uint8_t* flags;
  void* scratch;
  std::size_t scratch_bytes;
};

std::size_t compaction_scratch_bytes(std::int32_t rows);

/// Lists every row, and clears its reach and lifetime.
void list_all_rows(const Queue& queue, const RowSet& live, const RowLists& lists);

/// Keeps, in order, the rows whose reach is at least `least`. Moves the reaches to the lifetimes.
/// Returns whether it also writes the host's count.
bool compact_rows(const Queue& queue, const RowSet& live, int least, const RowLists& lists);

/// Adds a hash of each row to `hashes`.
void hash_rows(const Queue& queue, const Activations& lines, const RowSet& live,
               std::uint64_t* hashes);

/// Sets differs[i] if the rows of pair i differ in any bit, and otherwise the row's reach to -1.
void mark_equal_rows(const Queue& queue, const Activations& lines, const RowSet& live,
                     const RowPair* pairs, std::int32_t count, std::uint8_t* differs);

}  // namespace sparseline::cuda
