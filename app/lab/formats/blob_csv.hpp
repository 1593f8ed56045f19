#pragma once

// GPU-BLOB's CSV files.

#include <filesystem>
#include <span>

#include "lab/offload/race.hpp"

namespace sparseline::lab {

std::string blob_header(const Race& race);
std::string blob_row(const Race& race, const Size& size, Mode mode, double seconds);

/// A race for each kernel and shape in the file, with the modes that it has.
std::vector<Race> read_blob_csv(const std::filesystem::path& path, std::vector<std::string>& notes);

/// The files, and the CSV files in the folders.
std::vector<std::filesystem::path> csv_files_in(std::span<const std::string> paths);

}  // namespace sparseline::lab
