#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "chain/choices.hpp"
#include "sparseline/engine.hpp"

namespace sparseline::bench {

struct Settings {
  Device device = Device::cpu;
  Choices choices;
  std::vector<Precision> precisions{Precision::fp32};
  bool also_merged = false;
  std::int64_t memory = 0;  ///< If not 0, also run within this budget.
  std::vector<std::string> baselines;
  bool strict_fp32 = false;  ///< Keeps Sparseline's fp32 and the baselines to FMA.
  bool uses_tuning = false;  ///< Takes the plan that `tune` found, if there is one.
};

/// Under mpirun only the first rank has the input and the expected categories.
struct Job {
  Network network;
  SparseMatrix input{};
  std::optional<std::vector<std::int64_t>> expected{};
};

/// Times a job on Sparseline and on the baselines, on all ranks, and checks every answer. The first
/// rank's report gains the fields that docs/bench.md lists.
void time_job(const Job& job, const Settings& settings, nlohmann::ordered_json& report);

}  // namespace sparseline::bench
