#include "bench/baseline.hpp"

#include <array>

#include "core/meaning.hpp"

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

bool is_like_the_challenge(const Layer& layer) {
  return layer.bias.size() <= 1 && bias_of(layer, 0) <= 0 && layer.clamp.low == 0 &&
         layer.clamp.high > 0 && !layer.activation;
}

}  // namespace sparseline::bench
