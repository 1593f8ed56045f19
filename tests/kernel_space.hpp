#pragma once

#include <ostream>
#include <string>
#include <vector>

#include "plan/gpu/target.hpp"
#include "sparseline/engine.hpp"

namespace sparseline::test {

/// A back end, with its kernels pinned.
struct Variant {
  std::string name;
  Device device;
  Precision precision = Precision::fp32;
  plan::gpu::Choices choices{};
  std::int64_t instruction_set = 0;  ///< A Highway target, or 0.

  friend std::ostream& operator<<(std::ostream& out, const Variant& variant) {
    return out << variant.name;
  }
};

/// Every GPU kernel, in both precisions.
inline std::vector<Variant> gpu_variants() {
  using plan::gpu::LooseKernel;
  const std::vector<std::pair<std::string, plan::gpu::Choices>> points{
      {"planned", {}},
      {"portable", {.portable = true}},
      {"streamed_gathered",
       {.cluster = 0,
        .cone_depth = 0,
        .run_tiles = 3,
        .single_tiles = false,
        .lane_words = 2,
        .loose = LooseKernel::gathered,
        .push = false}},
      {"streamed_pushed",
       {.cluster = 0,
        .cone_depth = 0,
        .single_tiles = false,
        .lane_words = 4,
        .pitch = 64,
        .slice_rows = 64,
        .quads = 1,
        .push = true}},
      {"block_1", {.cluster = 1, .cone_depth = 0, .planes = 1, .quads = 2, .push = false}},
      {"block_3", {.cluster = 1, .cone_depth = 0, .planes = 3, .quads = 4, .push = false}},
      {"cluster_2", {.cluster = 2, .cone_depth = 0, .planes = 2, .quads = 8, .push = false}},
      {"cluster_3", {.cluster = 3, .cone_depth = 0, .planes = 3}},
      {"cluster_16", {.cluster = 16, .cone_depth = 0, .planes = 1}},
      {"cones_2", {.cluster = 0, .cone_depth = 2, .cone_slots = 272, .cone_warps = 4, .planes = 2}},
      {"cones_3", {.cluster = 0, .cone_depth = 3, .cone_slots = 528, .planes = 3}}};
  std::vector<Variant> variants;
  for (const auto& [name, choices] : points) {
    variants.push_back({"cuda_" + name, Device::cuda, Precision::fp32, choices});
    variants.push_back({"cuda_" + name + "_fp16", Device::cuda, Precision::fp16, choices});
  }
  return variants;
}

}  // namespace sparseline::test
