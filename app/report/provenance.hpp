#pragma once

// What a reader needs to repeat a measurement.

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <span>
#include <string>
#include <vector>

namespace sparseline::report {

/// The date, Sparseline's version, the compiler, the host and the command.
nlohmann::ordered_json provenance(const std::string& command);

/// The path, and the size and SHA-256 of its parts end to end. A pipe has only its path, since
/// reading would empty it.
nlohmann::ordered_json identify(const std::filesystem::path& path,
                                std::span<const std::filesystem::path> parts = {});

using Facts = std::vector<std::pair<std::string, std::string>>;

/// The result of provenance(), for people.
Facts setting_facts(const nlohmann::ordered_json& provenance);

/// The same for an object with a result of identify() for each role, such as "network".
Facts file_facts(const nlohmann::ordered_json& files);

}  // namespace sparseline::report
