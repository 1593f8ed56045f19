#pragma once

// Device::automatic becomes the device that is likely to finish first.

#include <optional>
#include <string>

#include "engine/trip_costs.hpp"
#include "sparseline/engine.hpp"

namespace sparseline {

struct Placement {
  Device device;
  std::string reason{};  ///< One line; empty if the device was asked for.
};

/// For an engine that is loaded once and called often, with dense rows on the host.
Placement place_engine(const Network& network, const EngineOptions& options);

/// For one run in a new process, which also has to start the GPU and send it the weights.
Placement place_run(const Network& network, const EngineOptions& options,
                    const SparseMatrix& input);

struct Forecast {
  double cpu_seconds;
  double gpu_seconds;

  /// Whether the two are too close to trust, and short enough to time.
  [[nodiscard]] bool is_worth_a_trial() const;
};

/// `live` has the rows that enter the first layers, and its last stands for all later ones. With
/// `input_bytes` it is a single run, and otherwise a call of a loaded engine.
Forecast forecast(const Network& network, std::span<const double> live, int threads,
                  const TripCosts& costs, std::optional<double> input_bytes);

}  // namespace sparseline
