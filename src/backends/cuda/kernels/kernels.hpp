#pragma once

// The kernels' launchers. Each enqueues its work and returns.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "backends/row_pair.hpp"
#include "plan/gpu/step.hpp"
#include "sparseline/network.hpp"

namespace sparseline::cuda {

namespace gpu = plan::gpu;

/// Activations in the device's memory: [block of rows][slot][row], so that a gathered input is one
/// line. With one row to a block they are plain rows.
struct Lines {
  void* data = nullptr;
  std::int32_t width = 0;
  int shift = 0;  ///< log2 of the rows in a block.

  [[nodiscard]] constexpr std::int64_t index(std::int64_t row, std::int64_t slot) const {
    return (((row >> shift) * width + slot) << shift) + (row & ((1 << shift) - 1));
  }
};

struct alignas(8) Row {
  std::int32_t place;   ///< Where its activations lie, until the next step closes the gaps.
  std::int32_t number;  ///< In the input.
};

/// The live rows of a batch.
struct Live {
  std::int32_t bound = 0;               ///< The host's upper bound on their number.
  const std::int32_t* count = nullptr;  ///< Null if the bound is exact.
  const Row* gapped = nullptr;          ///< Null if row r lies at place r.
  std::int32_t* reach = nullptr;        ///< Per row: the last layer, from 1, that left it non-zero.
};

/// The caller's input.
struct SparseRows {
  const std::int64_t* offsets = nullptr;
  const std::int32_t* indices = nullptr;
  const float* values = nullptr;
  const std::int32_t* slot_of = nullptr;
};

struct Context {
  cudaStream_t stream;
  const gpu::Target& target;
};

/// What a step reads and writes. It writes row r to place r.
struct Transfer {
  Lines in;
  Lines out;
  Live live;
};

struct OnChipCall {
  const gpu::OnChipStep& step;
  const std::byte* image;
  int step_layer;  ///< The number of the step's first layer.
  int first;       ///< The layers to run, counted within the step.
  int end;
  int planes;
  bool keeps_zero;     ///< Whether these layers map zeros to zeros.
  bool expects_zeros;  ///< Whether looking for tiles of zeros is likely to pay.
  SparseRows sparse;   ///< If set, a single block reads this in place of the lines.
};

struct LayerCall {
  const gpu::StreamedStep& step;
  const std::byte* image;
  int layer;
};

/// Reads and writes plain rows.
void run_on_chip(const Context& context, const OnChipCall& call, const Transfer& transfer);

void run_streamed(const Context& context, const LayerCall& call, const Transfer& transfer);

// These two need lines of at least 128 bytes, with no gaps.
void run_gathered(const Context& context, const LayerCall& call, const Transfer& transfer);
void run_staged(const Context& context, const LayerCall& call, const Transfer& transfer);

/// Reads the input itself, and writes plain rows.
void run_pushed(const Context& context, const LayerCall& call, const SparseRows& input,
                const Transfer& transfer);

// These take plain rows, which may lack the slots that only pad. They mark no reach if that is
// null.
void run_resident(const Context& context, const gpu::Step& whole, const std::byte* image,
                  const Transfer& transfer);

/// Writes the TF32 parts that a split DenseStep multiplies.
void split_rows(const Context& context, const Transfer& transfer);

/// Turns a DenseStep's fp32 sums into outputs, in place or not.
void finish_rows(const Context& context, const gpu::Step& whole, const std::byte* image,
                 const Transfer& transfer);

/// In place, on fp32 rows.
void end_rows(const Context& context, Ending ending, const Lines& lines, std::int32_t rows);

/// Writes the input as plain rows.
void expand(const Context& context, const SparseRows& input, std::int32_t rows, const Lines& out);

/// Copies the live rows to another layout.
void relayout(const Context& context, const Transfer& transfer);

/// The same from fp32 whatever the precision, with out[row][i] = in[row][neuron_in[i]], or 0 for
/// -1.
void import_rows(const Context& context, const Transfer& transfer, const std::int32_t* neuron_in);

/// The same to fp32, with out[row][i] = in[row][slot_of[i]]. If `listed` is given, each row goes to
/// its number in the input.
void export_rows(const Context& context, const Transfer& transfer, const std::int32_t* slot_of,
                 const Row* listed = nullptr);

/// The lists that compaction keeps, with room for every row of the input.
struct RowLists {
  Row* rows;
  std::int32_t* count;
  std::int32_t* host_count;  ///< In pinned memory.
  std::int32_t* lifetimes;   ///< Per input row.
  Row* staged;
  std::uint8_t* flags;
  void* scratch;
  std::size_t scratch_bytes;
};

std::size_t compaction_scratch_bytes(std::int32_t rows);

/// Lists every row, and clears its reach and lifetime.
void list_all_rows(const Context& context, const Live& live, const RowLists& lists);

/// Keeps, in order, the rows whose reach is at least `least`. Moves the reaches to the lifetimes.
/// Returns whether it also writes the host's count.
bool compact(const Context& context, const Live& live, int least, const RowLists& lists);

/// Adds a hash of each row to `hashes`.
void hash_rows(const Context& context, const Lines& lines, const Live& live, std::uint64_t* hashes);

/// Sets differs[i] if the rows of pair i differ in any bit, and otherwise the row's reach to -1.
void mark_equal_rows(const Context& context, const Lines& lines, const Live& live,
                     const RowPair* pairs, std::int32_t count, std::uint8_t* differs);

}  // namespace sparseline::cuda
