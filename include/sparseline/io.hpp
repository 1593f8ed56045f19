#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "sparseline/matrix.hpp"
#include "sparseline/network.hpp"

namespace sparseline {

struct ReadOptions {
  std::optional<int> layers{};         ///< Read only this many layers.
  std::optional<std::int64_t> rows{};  ///< Read only this many rows. Triples gain empty ones.
  std::optional<float> bias{};         ///< Replaces every layer's bias.
  std::optional<float> cap{};  ///< Replaces the upper end of every clamping layer's activation.
  int index_base = 1;          ///< The first index in files of `row column value` triples.
  /// Divides every value of an input. Without it, only an IDX file's bytes are divided, by 255.
  std::optional<float> divisor{};
  /// What a state dict does not say. Without them, a warning tells what was assumed.
  std::vector<std::string> order{};  ///< The names of its layers, first to last.
  std::string activation{};          ///< Between its layers: "relu", or an Activation's name.
};

/// What a model makes of an input with more than two dimensions.
enum class Flattening : std::uint8_t {
  none,
  each_row,  ///< All but the first dimension become one.
  the_rows,  ///< All but the last become one.
};

struct Model {
  Network network;
  Flattening flattening = Flattening::none;
};

/// Reads an ONNX model, a safetensors state dict, a JSON manifest, a packed network, or a folder or
/// archive of `n{N}-l{k}` layer files.
Network read_network(const std::filesystem::path& path, const ReadOptions& options = {});

/// The same, for a caller whose inputs have shapes.
Model read_model(const std::filesystem::path& path, const ReadOptions& options = {});

/// Writes a packed network, which is a safetensors file. It appears whole or not at all.
void write_model(const std::filesystem::path& path, const Model& model);

/// Reads a matrix with a row per input, for a network with `columns` inputs.
SparseMatrix read_input(const std::filesystem::path& path, std::int64_t columns,
                        const ReadOptions& options = {});

}  // namespace sparseline
