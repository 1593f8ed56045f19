#pragma once

#include "chain/choices.hpp"
#include "cli/command.hpp"

namespace sparseline::cli {

/// A network, an input, and how to compute: what `run` and `tune` share.
struct Workload {
  std::string network;
  std::string input;
  ReadOptions read;
  EngineOptions engine;
  Choices choices;

  [[nodiscard]] NamedFiles files() const;
};

void add_workload_options(CLI::App& command, Workload& workload);

/// The `files` of a report: the network's and the input's paths and hashes.
Json identify_workload(const std::string& network, const std::string& input);

/// The categories in a file, apart from those that --rows leaves out.
std::vector<std::int64_t> read_expected(const std::filesystem::path& path, const ReadOptions& read);

}  // namespace sparseline::cli
