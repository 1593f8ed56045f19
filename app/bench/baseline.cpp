#include "bench/baseline.hpp"

#include <array>

namespace sparseline::bench {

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
