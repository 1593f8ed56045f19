#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace sparseline::io {

/// An array of bytes in MNIST's IDX format.
struct IdxArray {
  std::vector<std::int64_t> shape;
  std::string bytes;
};

IdxArray read_idx(const std::filesystem::path& path);

}  // namespace sparseline::io
