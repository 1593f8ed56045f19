#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "io/output_file.hpp"

namespace sparseline::io {

struct Tensor {
  std::string type;  ///< Such as "F32".
  std::vector<std::int64_t> shape;
  std::span<const std::byte> bytes;
};

/// The contents of a safetensors file.
struct Safetensors {
  std::map<std::string, std::string> metadata;
  std::map<std::string, Tensor> tensors;
  std::shared_ptr<const void> mapping;  ///< Keeps the tensors' bytes alive.
};

bool is_safetensors(const std::filesystem::path& path);

/// Maps the file, and checks that every tensor lies inside it. Errors do not name the file.
Safetensors map_safetensors(const std::filesystem::path& path);

/// Every tensor is aligned to the size of its elements.
void write_safetensors(OutputFile& file, const Safetensors& contents);

}  // namespace sparseline::io
