#pragma once

#include <nlohmann/json_fwd.hpp>

#include "output/svg.hpp"

namespace sparseline::report {

/// Bars for each case in the JSON of `bench layers`.
Drawing draw_comparison(const nlohmann::ordered_json& document);

}  // namespace sparseline::report
