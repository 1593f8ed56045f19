#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "io/reader.hpp"
#include "sparseline/matrix.hpp"

namespace sparseline::io {

/// An array of bytes in MNIST's IDX format.
struct IdxArray {
  std::vector<std::int64_t> shape;
  std::string bytes;
};

bool is_idx(Reader& reader);

IdxArray read_idx(Reader& reader);

/// A row for each index of the first dimension, with every byte divided by `divisor`.
SparseMatrix read_idx_rows(Reader& reader, float divisor);

/// The pixels of MNIST's training images.
std::string read_mnist(const std::filesystem::path& path);

}  // namespace sparseline::io
