#pragma once

#include <filesystem>
#include <vector>

#include "sparseline/io.hpp"

namespace sparseline::io {

/// As the challenge has it.
std::string layer_file_name(std::int64_t neurons, std::int64_t number);

std::vector<std::filesystem::path> layer_files_in(const std::filesystem::path& folder);

/// Reads the files `n{N}-l{k}` of a folder or archive as layers with the challenge's activation.
std::vector<Layer> read_layer_files(const std::filesystem::path& path, const ReadOptions& options);

/// Writes a new folder of such files. They hold the weights only.
void write_layer_files(const std::filesystem::path& folder, const Network& network);

}  // namespace sparseline::io
