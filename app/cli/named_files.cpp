#include "cli/named_files.hpp"

#include <algorithm>
#include <utility>

#include "core/fail.hpp"
#include "io/fields.hpp"
#include "io/layer_files.hpp"
#include "io/models/models.hpp"

namespace sparseline::cli {

std::vector<std::filesystem::path> parts_of(const std::filesystem::path& network) {
  if (std::error_code absent; is_directory(network, absent)) return io::layer_files_in(network);
  if (io::lower_case(network.extension().string()) != ".json") return {};
  return within(network.string(), [&] { return io::files_in_manifest(network); });
}

void NamedFiles::add_network(const std::filesystem::path& path) {
  named_.push_back(path);
  unlisted_network_ = path;
}

void NamedFiles::add_output(const std::string& path) {
  if (const auto network = std::exchange(unlisted_network_, std::nullopt))
    std::ranges::copy(parts_of(*network), std::back_inserter(named_));
  const std::filesystem::path target = path;
  if (!is_other(target)) {
    const auto resolved = io::destination_of(target);
    for (const auto& other : named_) {
      if (io::destination_of(other) == resolved) {
        fail("{}: is read or written by this command already, and would be overwritten", path);
      }
    }
  }
  named_.push_back(target);
}

void NamedFiles::open(const std::optional<std::string>& path, std::optional<io::OutputFile>& file) {
  if (!path) return;
  add_output(*path);
  file.emplace(*path);
}

}  // namespace sparseline::cli
