#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "generate/networks.hpp"

namespace sparseline::bench {

struct Case {
  std::string name;
  generate::RadixNet net;
  std::optional<double> density;  ///< Set for a random network, which has no form.
};

/// Reads names such as "1024x120", "4096x480-shuffled", "1024x30-random", "1024x30-fanin64" or
/// "challenge" (all twelve).
std::vector<Case> parse_cases(const std::vector<std::string>& names, std::uint64_t seed);

Network build_network(const Case& which);

/// Makes each case's input, and keeps the last images because cases of one width share them.
class Inputs {
 public:
  /// Without `mnist`, and for widths that the challenge lacks, the inputs are synthetic.
  Inputs(const std::filesystem::path& mnist, std::optional<std::int64_t> rows);

  [[nodiscard]] bool from_mnist(const Case& which) const;
  SparseMatrix make(const Case& which);

 private:
  std::string pixels_;
  std::optional<std::int64_t> rows_;
  SparseMatrix last_;
  std::pair<int, bool> last_key_{};
};

/// The path if it is a file. In a folder, the categories file for the network's width that has the
/// nearest number of layers.
std::filesystem::path find_expected(const std::filesystem::path& path, const Network& network);

const std::map<std::string, generate::Form>& form_names();

}  // namespace sparseline::bench
