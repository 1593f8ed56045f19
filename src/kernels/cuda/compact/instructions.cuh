#pragma once

// The PTX that the kernels for compact formats need.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/cuda/compact/tiles.hpp"
#include "kernels/cuda/math.cuh"

namespace sparseline::cuda::compact {

#if __CUDA_ARCH__ >= 900
inline constexpr bool kHopper = true;
#else
inline constexpr bool kHopper = false;
#endif

/// A lane's share of the sums of 16 outputs in 8 rows.
using Accumulator = std::array<float, 4>;

/// The shared memory that the launch asked for.
__device__ inline std::byte* block_memory() {
  extern __shared__ uint4 shared_vectors[];
  return reinterpret_cast<std::byte*>(shared_vectors);
}

// Weights are read once, and should not push the inputs out of the L1 cache.
__device__ inline uint4 load_once(const uint4* from) {
  uint4 v;
  asm volatile("ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
               : "l"(from));
  return v;
}
__device__ inline uint2 load_once(const uint2* from) {
  uint2 v;
  asm volatile("ld.global.nc.L1::no_allocate.v2.u32 {%0, %1}, [%2];"
               : "=r"(v.x), "=r"(v.y)
               : "l"(from));
  return v;
}

/// Keeps the compiler from working a value out again at each use, or from rearranging those uses.
template <class T>
__device__ T opaque(T value) {
  asm volatile("" : "+r"(value));
  return value;
}

/// The shuffle tells the compiler that the lanes agree, and keeps it from working the value out
/// again.
__device__ inline int uniform(int value) { return __shfl_sync(kAllLanes, value, 0); }

__device__ inline void store_shared(Word address, Bits value) {
  asm volatile("st.shared.u16 [%0], %1;" ::"r"(address), "h"(value) : "memory");
}

/// A barrier in shared memory. Its phase ends when all have arrived, and so have the bytes that
/// they said to expect.
struct Barrier {
  Word address;

  /// By one thread.
  __device__ void init(Word arrivals) const {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(address), "r"(arrivals) : "memory");
#if __CUDA_ARCH__ >= 900
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
#endif
  }

  __device__ void arrive() const {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(address) : "memory");
  }

  /// Arrives. On Hopper only.
  __device__ void expect(Word bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                 : "memory");
  }

  __device__ void wait(Word parity) const {
#if __CUDA_ARCH__ >= 900
#define SPARSELINE_WAIT "try_wait"
#else
#define SPARSELINE_WAIT "test_wait"
#endif
    asm volatile(
        "{ .reg .pred done;"
        "  again: mbarrier." SPARSELINE_WAIT
        ".parity.shared.b64 done, [%0], %1;"
        "  @!done bra again; }" ::"r"(address),
        "r"(parity)
        : "memory");
#undef SPARSELINE_WAIT
  }
};

/// A warp's copy to shared memory, which counts as one arrival. On Hopper only.
__device__ inline void copy_in_bulk([[maybe_unused]] Word to, [[maybe_unused]] const void* from,
                                    [[maybe_unused]] unsigned vectors,
                                    [[maybe_unused]] Barrier barrier) {
#if __CUDA_ARCH__ >= 900
  asm volatile(
      "{ .reg .pred one;"
      "  elect.sync _|one, -1;"
      "  @one mbarrier.arrive.expect_tx.shared.b64 _, [%3], %2;"
      "  @one cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
      "      [%0], [%1], %2, [%3]; }" ::"r"(to),
      "l"(from), "r"(16 * vectors), "r"(barrier.address)
      : "memory");
#endif
}

/// By a warp, to the L2 cache. Cards before Hopper do without.
__device__ inline void prefetch_in_bulk([[maybe_unused]] const void* from,
                                        [[maybe_unused]] unsigned vectors) {
#if __CUDA_ARCH__ >= 900
  asm volatile(
      "{ .reg .pred one; elect.sync _|one, -1;"
      "  @one cp.async.bulk.prefetch.L2.global [%0], %1; }" ::"l"(from),
      "r"(16 * vectors));
#endif
}

/// A warp's copy to shared memory on any card.
__device__ inline void copy_by_lanes(uint4* to, const Vector* from, unsigned vectors) {
#pragma unroll 1
  for (unsigned i = lane_id(); i < vectors; i += kWarp) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(to + i)),
                 "l"(from + i)
                 : "memory");
  }
}

/// For this lane's part of copy_by_lanes.
__device__ inline void wait_for_own_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

/// Stores to another block of the cluster, whose barrier counts the bytes. That needs no fence.
__device__ inline void send(int block, Word address, Barrier barrier,
                            const std::array<float, 4>& values) {
  asm volatile(
      "{ .reg .u32 to, bar;"
      "  mapa.shared::cluster.u32 to, %0, %2;"
      "  mapa.shared::cluster.u32 bar, %1, %2;"
      "  st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.f32"
      "      [to], {%3, %4, %5, %6}, [bar]; }" ::"r"(address),
      "r"(barrier.address), "r"(block), "f"(values[0]), "f"(values[1]), "f"(values[2]),
      "f"(values[3])
      : "memory");
}

/// Four 8 x 8 matrices, of whose 32 rows each lane names one.
__device__ inline uint4 load_matrices(Word address) {
  uint4 v;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
               : "r"(address)
               : "memory");
  return v;
}

// The element type is part of an instruction's name, which must be a literal.
#define SPARSELINE_MMA(type)                                                           \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                           \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"           \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                     \
      : "r"(weights.x), "r"(weights.y), "r"(weights.z), "r"(weights.w), "r"(inputs.x), \
        "r"(inputs.y))
#define SPARSELINE_SPARSE_MMA(type)                                                              \
  asm("mma.sp::ordered_metadata.sync.aligned.m16n8k32.row.col.f32." type "." type                \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9, %10, %11}, {%0, %1, %2, %3}, %12, %13;" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                               \
      : "r"(weights.x), "r"(weights.y), "r"(weights.z), "r"(weights.w), "r"(inputs.x),           \
        "r"(inputs.y), "r"(inputs.z), "r"(inputs.w), "r"(metadata), "n"(kSelector))

/// 16 outputs by 16 inputs by 8 rows.
template <bool kBf16>
__device__ void mma(Accumulator& sums, uint4 weights, uint2 inputs) {
  if constexpr (kBf16) {
    SPARSELINE_MMA("bf16");
  } else {
    SPARSELINE_MMA("f16");
  }
}

/// 16 outputs by 32 inputs by 8 rows. `kSelector` says which two of four lanes have the metadata.
template <bool kBf16, int kSelector>
__device__ void sparse_mma(Accumulator& sums, uint4 weights, uint4 inputs, Word metadata) {
  if constexpr (kBf16) {
    SPARSELINE_SPARSE_MMA("bf16");
  } else {
    SPARSELINE_SPARSE_MMA("f16");
  }
}

#undef SPARSELINE_MMA
#undef SPARSELINE_SPARSE_MMA

__device__ inline float widen(Bits value, bool bf16) {
  return bf16 ? __uint_as_float(Word{value} << 16U) : __half2float(__ushort_as_half(value));
}

__device__ inline Bits narrow(float value, bool bf16) {
  return bf16 ? __bfloat16_as_ushort(__float2bfloat16(value))
              : __half_as_ushort(__float2half(value));
}

}  // namespace sparseline::cuda::compact
