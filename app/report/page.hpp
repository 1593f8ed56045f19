#pragma once

#include "report/profile.hpp"

namespace sparseline::report {

struct Sources {
  const nlohmann::ordered_json& run;  ///< As `run --json` prints it.
  const Profile& profile;
  const Network& network;
  std::span<const std::int64_t> categories;
  std::string title;
  std::string software;  ///< Beyond Sparseline's own.
};

/// One HTML page that needs no other file and runs no script.
std::string page_of(const Sources& sources);

}  // namespace sparseline::report
