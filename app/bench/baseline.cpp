#include "bench/baseline.hpp"

#include <array>

#include "core/fail.hpp"

namespace sparseline::bench {

#ifndef SPARSELINE_HAS_GRAPHBLAS
Inference prepare_graphblas(const Network& /*network*/, const SparseMatrix& /*input*/) {
  fail<SystemError>("this Sparseline was built without GraphBLAS.h");
}
#endif

std::span<const Baseline> all_baselines() {
  static constexpr std::array kAll{
      Baseline{"graphblas", Device::cpu, prepare_graphblas},
#ifdef SPARSELINE_HAS_CUDA
      Baseline{"cusparse", Device::cuda, prepare_cusparse},
      Baseline{"cublas", Device::cuda, prepare_cublas},
#endif
  };
  return kAll;
}

}  // namespace sparseline::bench
