#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/output_file.hpp"

namespace sparseline::cli {

/// The files that a folder of layers or a manifest stands for.
std::vector<std::filesystem::path> parts_of(const std::filesystem::path& network);

/// Opens a command's outputs, and refuses one that would replace an input or another output.
class NamedFiles {
 public:
  void add_input(const std::optional<std::string>& path) {
    if (path) named_.emplace_back(*path);
  }

  /// With the layer files that it stands for.
  void add_network(const std::filesystem::path& path);

  void add_output(const std::string& path);

  void open(const std::optional<std::string>& path, std::optional<io::OutputFile>& file);

 private:
  std::vector<std::filesystem::path> named_;
  std::optional<std::filesystem::path> unlisted_network_;  ///< Only an output needs its parts.
};

}  // namespace sparseline::cli
