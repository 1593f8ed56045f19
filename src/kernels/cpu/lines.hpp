#pragma once

// Between some columns of rows and their lines in a block, a square of vectors at a time.
// The block has a place for each row, and the row of a hole is null.

#include <cstdint>
#include <span>

namespace sparseline::cpu {

/// Holes get zeros. What an earlier call left there might be subnormal, which slows some
/// processors.
void rows_to_lines(std::span<const float* const> rows, std::span<const std::int32_t> slot_of,
                   float* block);

/// `bias` is null, or has a number to add to each column.
void lines_to_rows(const float* block, std::span<const std::int32_t> slot_of, const float* bias,
                   std::span<float* const> rows);

}  // namespace sparseline::cpu
