#pragma once

#include <filesystem>
#include <optional>

#include "io/safetensors.hpp"
#include "sparseline/io.hpp"

namespace sparseline::io {

bool has_packed_extension(const std::filesystem::path& path);

bool is_packed(const Safetensors& file);

/// Reads the layers, or the first `wanted`, and verifies their checksums. Errors do not name
/// the file.
Model read_packed(Safetensors file, std::optional<int> wanted);

/// In the oldest version that can hold the network.
void write_packed(const std::filesystem::path& path, const Network& network,
                  Flattening flattening = Flattening::none);

}  // namespace sparseline::io
