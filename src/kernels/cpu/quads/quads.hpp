#pragma once

// Each output's int8 weights in fours. The vectors lie across the rows: the lines of four inputs
// are interleaved, and then multiplied as in a dense product.

#include "kernels/cpu/int8/family.hpp"

namespace sparseline::cpu::quads {

/// The first two weights, and the last two, give a sum within int16 whatever the inputs.
struct Quad {
  std::array<std::uint16_t, 4> lines;  ///< In bytes from the list's first input.
  std::array<std::int8_t, 4> weights;
};

/// One output's quads within one pass over the inputs.
struct List {
  std::int32_t first_input;
  std::uint16_t output;  ///< In its panel.
  std::uint16_t length;
};

struct Panel {
  std::vector<List> lists;  ///< Pass after pass.
  std::vector<Quad> quads;
};

/// The bytes in a vector, which are the rows of a block. That lies as [input][row].
constexpr int rows_in_block(int vector_bytes) { return vector_bytes < 16 ? 16 : vector_bytes; }

struct Functions {
  void (*lay_out)(const Rows<const std::uint8_t>& from, int rows, std::uint8_t* block);
  void (*launch)(const Panel& panel, std::int64_t first_group, int groups,
                 const int8::RowBlock& block);
};

/// For the best instruction set that this processor has.
Functions best_functions(const Target& target);

}  // namespace sparseline::cpu::quads
