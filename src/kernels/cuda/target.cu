#include "device/cuda.hpp"
#include "kernels/cuda/target.hpp"

namespace sparseline::cuda {
namespace {

/// Never launched. It is compiled as the other kernels are, so the driver's answers hold for them.
__global__ void specimen() {}

/// A build for older cards runs on Hopper too, with none of Hopper's instructions.
bool is_compiled_for_hopper() {
  cudaFuncAttributes attributes{};
  device::check(cudaFuncGetAttributes(&attributes, specimen));
  return attributes.ptxVersion >= 90;
}

/// Of blocks that each fill a multiprocessor. A slice of a card allows fewer than the whole.
int largest_cluster_here(int shared_bytes) {
  const int most = Limits{}.largest_cluster;
  device::check(
      cudaFuncSetAttribute(specimen, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes));
  device::check(cudaFuncSetAttribute(specimen, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(most);
  config.blockDim = dim3(kWarp);
  config.dynamicSmemBytes = shared_bytes;
  int size = 0;
  device::check(cudaOccupancyMaxPotentialClusterSize(&size, specimen, &config));
  return std::clamp(size, 1, most);
}

}  // namespace

Limits Limits::here() {
  using device::gpu_attribute;
  const int major = gpu_attribute(cudaDevAttrComputeCapabilityMajor);
  const bool hopper = major == 9 && is_compiled_for_hopper();
  const int shared_bytes = gpu_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  // The cards for data centres have tensor cores eight times as fast as their FMA; others' match
  // it.
  const bool data_centre =
      major <= 10 && (major > 8 || gpu_attribute(cudaDevAttrComputeCapabilityMinor) == 0);
  const int fma_lanes = major == 8 && data_centre ? 64 : 128;
  const double transfers = 2e3 * gpu_attribute(cudaDevAttrMemoryClockRate);
  return {.multiprocessors = gpu_attribute(cudaDevAttrMultiProcessorCount),
          .shared_bytes = shared_bytes,
          .largest_cluster = hopper ? largest_cluster_here(shared_bytes) : 1,
          .overlaps_launches = hopper,
          .l2_bytes = static_cast<double>(gpu_attribute(cudaDevAttrL2CacheSize)),
          .memory_bandwidth = transfers * gpu_attribute(cudaDevAttrGlobalMemoryBusWidth) / 8,
          .clock = 1e3 * gpu_attribute(cudaDevAttrClockRate),
          .fma_lanes = fma_lanes,
          .tf32_lanes = data_centre ? 8 * fma_lanes : fma_lanes};
}

}  // namespace sparseline::cuda
