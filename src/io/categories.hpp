#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

#include "io/output_file.hpp"

namespace sparseline::io {

/// Reads row numbers from 1, one a line, or the non-zeros of a Matrix Market vector.
/// Returns them from 0, ascending, each once.
std::vector<std::int64_t> read_categories(const std::filesystem::path& path);

void write_categories(OutputFile& file, std::span<const std::int64_t> categories);

}  // namespace sparseline::io
