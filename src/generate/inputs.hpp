#pragma once

#include <cstdint>
#include <string_view>

#include "generate/networks.hpp"
#include "sparseline/matrix.hpp"

namespace sparseline::generate {

/// As many rows as survive in the challenge, so that the two can be compared.
inline constexpr int kUnsaturatedRows = 1900;

/// Seeded inputs for a RadiX-Net of the given form. For `unsaturated` they are distinct positive
/// rows. Otherwise they are rows of ones and zeros, of which a few percent are dense enough to
/// survive, while the others die over the first layers.
SparseMatrix seeded_input(int neurons, std::int64_t rows, Form form, std::uint64_t seed);

/// Each value is present with probability `density`, and lies between 0 and 1.
SparseMatrix random_input(int neurons, std::int64_t rows, double density, std::uint64_t seed);

/// Rebuilds the first `rows` of the challenge's inputs at one of its widths, from the
/// 60,000 x 28 x 28 pixels of MNIST's training images.
SparseMatrix challenge_images(std::string_view pixels, int neurons, std::int64_t rows);

}  // namespace sparseline::generate
