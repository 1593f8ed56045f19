#pragma once

#include <ostream>
#include <string>
#include <vector>

#include "chain/choices.hpp"
#include "select/families.hpp"

namespace sparseline::test {

/// A back end, with its kernels pinned.
struct Variant {
  std::string name;
  Device device;
  Precision precision = Precision::fp32;
  Choices choices{};
  bool strict_fp32 = false;
  std::int64_t instruction_set = 0;  ///< A Highway target, or 0.

  [[nodiscard]] EngineOptions options(int threads = 0) const {
    return {
        .device = device, .precision = precision, .threads = threads, .strict_fp32 = strict_fp32};
  }

  friend std::ostream& operator<<(std::ostream& out, const Variant& variant) {
    return out << variant.name;
  }
};

using Points = std::vector<std::pair<std::string, std::string>>;

/// Adds every family that no point names, so that a new one is tested with no more ado.
inline void add_other_families(const auto& families, Points& points) {
  for (const auto& family : families) {
    const auto names_it = [&](const auto& point) {
      return Settings(point.second).families.contains(family.name);
    };
    if (std::ranges::none_of(points, names_it)) {
      points.emplace_back(family.name, "family=" + std::string(family.name));
    }
  }
}

/// Every GPU kernel, in both precisions, and the tile kernels also in strict fp32.
inline std::vector<Variant> gpu_variants() {
  const std::string staged = "family=on_chip,streamed,staged chain.push=0 on_chip.cone_depth=0 ";
  const std::string whole = "family=on_chip,streamed,gathered on_chip.cone_depth=0 ";
  const std::string cones = "family=on_chip,streamed,gathered on_chip.cluster=0 ";
  const std::string alone = "family=resident chain.fuse=0 ";
  const std::string fused = "family=resident resident.unsplit=1 chain.fuse=1 ";
  Points points{
      {"planned", ""},
      {"portable", ""},
      {"streamed_gathered",
       "family=streamed,gathered streamed.run_tiles=3 streamed.single_tiles=0 "
       "streamed.lane_words=2 chain.push=0"},
      {"streamed_pushed",
       "family=streamed,staged streamed.single_tiles=0 streamed.lane_words=4 staged.quads=1 "
       "chain.block_rows=64 chain.micro_batch=64 chain.push=1"},
      {"block_1", staged + "on_chip.cluster=1 on_chip.fragments=1 staged.quads=2"},
      {"block_3", staged + "on_chip.cluster=1 on_chip.fragments=3 staged.quads=4"},
      {"block_tf32", whole + "on_chip.cluster=1 on_chip.fragments=2 on_chip.split=0"},
      {"cluster_2", staged + "on_chip.cluster=2 on_chip.fragments=2 staged.quads=8"},
      {"cluster_3", whole + "on_chip.cluster=3 on_chip.fragments=3"},
      {"cluster_16", whole + "on_chip.cluster=16 on_chip.fragments=1"},
      {"cones_2",
       cones +
           "on_chip.cone_depth=2 on_chip.cone_slots=272 on_chip.cone_warps=4 on_chip.fragments=2"},
      {"cones_3", cones + "on_chip.cone_depth=3 on_chip.cone_slots=528 on_chip.fragments=3"},
      {"masked", whole + "on_chip.cluster=1 on_chip.split=0 chain.mask=1"},
      {"resident_1", alone + "resident.rows=1 resident.warps=8"},
      {"resident_4", alone + "resident.rows=4 resident.rounds=5"},
      {"resident_8", alone + "resident.rows=8 resident.warps=32"},
      {"resident_16", alone + "resident.rows=16 resident.warps=8"},
      {"resident_32", alone + "resident.rows=32 resident.rounds=3"},
      {"fused_4", fused + "resident.rows=4"},
      {"fused_8", fused + "resident.rows=8 resident.warps=4"},
      {"fused_16", fused + "resident.rows=16"},
      {"blas", "family=cublas cublas.tf32x3=0"}};
  add_other_families(families_for(cuda::Target{}), points);
  std::vector<Variant> variants;
  for (const auto& [name, settings] : points) {
    const Choices choices{name == "portable", Settings(settings)};
    variants.push_back({"cuda_" + name, Device::cuda, Precision::fp32, choices});
    variants.push_back({"cuda_" + name + "_fp16", Device::cuda, Precision::fp16, choices});
    if (std::set<std::string>{"planned", "streamed_pushed", "cluster_2", "cones_3"}.contains(
            name)) {
      variants.push_back(
          {"cuda_" + name + "_strict", Device::cuda, Precision::fp32, choices, true});
    }
  }
  variants.push_back({"cuda_blas_tf32x3",
                      Device::cuda,
                      Precision::fp32,
                      {.settings = Settings("family=cublas cublas.tf32x3=1")}});
  return variants;
}

/// Every CPU kernel, on the best instruction set.
inline std::vector<Variant> cpu_variants() {
  Points points{{"passes", "family=sparse sparse.parts=3 sparse.pass_lines=24"},
                {"dense", "family=dense dense.parts=2"},
                {"blas", "family=openblas openblas.parts=2"}};
  add_other_families(families_for(cpu::Target{}), points);
  std::vector<Variant> variants;
  for (const auto& [name, settings] : points) {
    variants.push_back(
        {"cpu_" + name, Device::cpu, Precision::fp32, {.settings = Settings(settings)}});
  }
  return variants;
}

}  // namespace sparseline::test
