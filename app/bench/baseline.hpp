#pragma once

#include <functional>
#include <span>
#include <string_view>

#include "sparseline/engine.hpp"

namespace sparseline::bench {

/// Runs an input that is already on the device. The values are fetched only if asked for, so that
/// a baseline is timed by the same rule as Sparseline.
using Inference = std::function<Result(bool with_values)>;

struct Baseline {
  std::string_view name;
  Device device;

  /// Loads the network and the input. Throws SystemError if it is absent or they do not fit.
  Inference (*prepare)(const Network&, const SparseMatrix&);
};

std::span<const Baseline> all_baselines();

Inference prepare_graphblas(const Network& network, const SparseMatrix& input);
Inference prepare_cusparse(const Network& network, const SparseMatrix& input);
Inference prepare_cublas(const Network& network, const SparseMatrix& input);

}  // namespace sparseline::bench
