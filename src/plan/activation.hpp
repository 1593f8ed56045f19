#pragma once

namespace sparseline::plan {

/// What a kernel does with a sum. Device code reads this as it is.
struct Activation {
  float low;
  float high;
  bool bias_always;

  bool operator==(const Activation&) const = default;
};

}  // namespace sparseline::plan
