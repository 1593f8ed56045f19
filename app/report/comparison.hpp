#pragma once

#include <nlohmann/json_fwd.hpp>

#include "output/svg.hpp"

namespace sparseline::report {

/// Notes on the cases in the JSON of `bench layers` whose times cannot be trusted.
std::vector<std::string> doubts_in(const nlohmann::ordered_json& document);

/// Bars for each of its cases, and those notes.
Drawing draw_comparison(const nlohmann::ordered_json& document);

}  // namespace sparseline::report
