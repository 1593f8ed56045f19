#pragma once

#include <filesystem>

#include "lab/offload/race.hpp"

namespace sparseline::lab {

/// Joins each race that has only the CPU's rows to the one with the GPU's for the same kernel,
/// shape and iterations. Throws if that is ambiguous, or if both kinds are there and none match.
std::vector<Race> pair_up(std::vector<Race> races);

}  // namespace sparseline::lab
