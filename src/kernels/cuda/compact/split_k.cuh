#pragma once

// Split-K: the warps of a cluster share the inputs of a few outputs, and their sums are added in a
// fixed order through shared memory.

#include "kernels/cuda/compact/instructions.cuh"
#include "kernels/cuda/compact/product.hpp"
#include "kernels/cuda/compact/schedule.hpp"

namespace sparseline::cuda::compact {

/// A warp's part of shared memory.
class WarpMemory {
 public:
  __device__ WarpMemory(int warp, int warp_bytes) : start_(block_memory() + warp * warp_bytes) {}

  [[nodiscard]] __device__ Barrier barrier(int which) const {
    return {shared_address(start_ + 8 * which)};
  }
  template <class T>
  [[nodiscard]] __device__ T* as() const {
    return reinterpret_cast<T*>(start_ + kBarrierBytes);
  }
  [[nodiscard]] __device__ const float* inbox() const { return reinterpret_cast<float*>(start_); }

 private:
  std::byte* start_;
};

template <int kShape, bool kBf16>
class SplitK {
 public:
  static constexpr int kRows = kWarpShapes[kShape].rows();
  static constexpr int kOutputs = kWarpShapes[kShape].outputs();
  static constexpr int kPitch = kWarpShapes[kShape].pitch();

  __device__ SplitK(const Product& product, const Schedule& schedule)
      : product_(product), schedule_(schedule) {}

  // Blocks with the same weights are neighbours, so that all but one find them in the L2 cache.
  [[nodiscard]] __device__ int first_row() const {
    return (block() >> schedule_.cluster_bits & ((1 << schedule_.row_bits) - 1)) * kRows;
  }
  [[nodiscard]] __device__ int first_output() const {
    return (block() >> (schedule_.cluster_bits + schedule_.row_bits)) * kOutputs;
  }

  /// The warps take a strip's tiles in turn, so that together they read one stretch of memory.
  [[nodiscard]] __device__ int first_tile() const { return share(); }
  [[nodiscard]] __device__ int tiles() const {
    return schedule_.tiles + (share() < schedule_.longer ? 1 : 0);
  }

  [[nodiscard]] __device__ WarpMemory memory() const { return memory_of(warp_); }

  /// Does early what finish() would otherwise wait for.
  __device__ void start() const {
    const int output = first_output() + thread();
    if (product_.bias != nullptr && thread() < kOutputs && output < product_.tiling.outputs) {
      asm volatile("prefetch.global.L2 [%0];" ::"l"(product_.bias + output));
    }
#if __CUDA_ARCH__ >= 900
    if (schedule_.cluster_bits == 0) return;
    if (thread() == 0) inbox_barrier().init(1);
    asm volatile("barrier.cluster.arrive.relaxed;");
#endif
  }

  /// Takes each warp's sums from its memory, as [row][kPitch], and writes the outputs.
  __device__ void finish() const {
    const int count = min(kRows, product_.rows - first_row()) * kOutputs;
    __syncthreads();
#if __CUDA_ARCH__ >= 900
    if (schedule_.cluster_bits > 0) return finish_in_cluster(count);
#endif
#pragma unroll 1
    for (int i = thread(); i < count; i += threads()) write(i, sum_of_warps<1>(i)[0]);
  }

 private:
  __device__ static int thread() { return static_cast<int>(threadIdx.x); }
  __device__ static int threads() { return static_cast<int>(blockDim.x); }
  __device__ static int block() { return static_cast<int>(blockIdx.x); }
  [[nodiscard]] __device__ int rank() const { return block() & (schedule_.cluster() - 1); }
  [[nodiscard]] __device__ int share() const { return warp_ << schedule_.cluster_bits | rank(); }
  [[nodiscard]] __device__ WarpMemory memory_of(int warp) const {
    return {warp, schedule_.warp_bytes};
  }
  [[nodiscard]] __device__ Barrier inbox_barrier() const { return memory_of(0).barrier(1); }

#if __CUDA_ARCH__ >= 900
  /// Each block adds up a range of the sums, which all send to its inbox.
  __device__ void finish_in_cluster(int count) const {
    const int range_bits = __ffs(kRows * kOutputs) - 1 - schedule_.cluster_bits;
    const int range = 1 << range_bits;
    const int own = max(0, min(range, count - rank() * range));
    const float* const inbox = memory_of(warp_count()).inbox();
    asm volatile("barrier.cluster.wait;" ::: "memory");
    if (thread() == 0) inbox_barrier().expect(4 * own * schedule_.cluster());
#pragma unroll 1
    for (int i = 4 * thread(); i < count; i += 4 * threads()) {
      send(i >> range_bits, shared_address(inbox + rank() * range + (i & (range - 1))),
           inbox_barrier(), sum_of_warps<4>(i));
    }
    if (thread() < own) inbox_barrier().wait(0);
#pragma unroll 1
    for (int i = thread(); i < own; i += threads()) {
      float sum = 0;
#pragma unroll 2
      for (int sender = 0; sender < schedule_.cluster(); ++sender) sum += inbox[sender * range + i];
      write(rank() * range + i, sum);
    }
  }
#endif

  template <int kCount>
  [[nodiscard]] __device__ std::array<float, kCount> sum_of_warps(unsigned first) const {
    struct alignas(4 * kCount) Floats : std::array<float, kCount> {};
    const unsigned place = (first / kOutputs * kPitch + first % kOutputs) / kCount;
    Floats sums{};
#pragma unroll 4
    for (int warp = 0; warp < warp_count(); ++warp) {
      const Floats terms = memory_of(warp).template as<Floats>()[place];
#pragma unroll
      for (int i = 0; i < kCount; ++i) sums[i] += terms[i];
    }
    return sums;
  }

  __device__ void write(unsigned i, float sum) const {
    const int output = first_output() + static_cast<int>(i % kOutputs);
    if (output >= product_.tiling.outputs) return;
    const float bias = product_.bias != nullptr ? product_.bias[output] : 0;
    product_.y[first_row() + i / kOutputs][output] =
        narrow(activate(sum, bias, product_.epilogue), kBf16);
  }

  const Product& product_;
  const Schedule& schedule_;
  int warp_ = uniform(warp_id());
};

}  // namespace sparseline::cuda::compact
