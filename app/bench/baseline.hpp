#pragma once

#include <cmath>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sparseline/engine.hpp"

namespace sparseline::bench {

/// Runs an input that is already on the device. The values are fetched only if asked for, so that
/// a baseline is timed by the same rule as Sparseline.
using Inference = std::function<Result(bool with_values)>;

struct Task {
  const Network& network;
  const SparseMatrix& input;
  bool strict_fp32;  ///< Leaves out the ways that take three TF32 products.
};

/// How one of a library's ways did on the first layers.
struct Trial {
  std::string way;
  double seconds = INFINITY;  ///< A forecast for all the layers.
  std::optional<std::string> skipped{};
};

struct Prepared {
  Inference infer;
  std::string way{};  ///< The winner of the trials, if there were any.
  std::vector<Trial> trials{};
};

struct Baseline {
  std::string_view name;
  Device device;

  /// Loads the network and the input. Throws SystemError if it is absent or they do not fit.
  Prepared (*prepare)(const Task&);
};

std::span<const Baseline> all_baselines();

/// One bias, of at most zero, and then a ReLU that may have a cap. A sum of zero then stays zero.
bool is_like_the_challenge(const Layer& layer);

Prepared prepare_graphblas(const Task& task);
Prepared prepare_cusparse(const Task& task);
Prepared prepare_cublas(const Task& task);

}  // namespace sparseline::bench
