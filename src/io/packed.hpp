#pragma once

#include <filesystem>
#include <optional>

#include "sparseline/network.hpp"

namespace sparseline::io {

bool has_packed_extension(const std::filesystem::path& path);

/// Maps a packed network, or its first `layers`, and verifies the checksums.
Network read_packed(const std::filesystem::path& path, std::optional<int> layers);

void write_packed(const std::filesystem::path& path, const Network& network);

}  // namespace sparseline::io
