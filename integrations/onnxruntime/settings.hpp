#pragma once

#include "api.hpp"

namespace sparseline::ort {

/// The provider's options, which docs/onnx.md describes.
struct Settings {
  int threads = 0;
  std::int64_t rows = 0;
  double min_speedup = 1.05;  ///< An estimate that promises less is a tie.
};

/// Throws InputError if one has a value that it cannot have.
Settings settings_in(Ort::ConstSessionOptions options);

}  // namespace sparseline::ort
