#include "kernels/cuda/compact/instructions.cuh"
#include "kernels/cuda/delta/format.hpp"

namespace sparseline::cuda::delta {
namespace {

/// The octets that a thread has on their way.
constexpr int kDepth = 4;

/// As __ldcs, which Clang lacks.
template <class T>
__device__ T load_code(const T* from) {
  T code;
  if constexpr (sizeof(T) == 2) asm volatile("ld.global.cs.u16 %0, [%1];" : "=h"(code) : "l"(from));
  if constexpr (sizeof(T) == 4) asm volatile("ld.global.cs.u32 %0, [%1];" : "=r"(code) : "l"(from));
  if constexpr (sizeof(T) == 8) asm volatile("ld.global.cs.u64 %0, [%1];" : "=l"(code) : "l"(from));
  return code;
}

template <int kGapBits>
struct Octet {
  uint4 values;
  Code<kGapBits> code;

  [[nodiscard]] __device__ Word pair(int i) const {
    return std::array{values.x, values.y, values.z, values.w}[i / 2];
  }

  /// Calls visit(i, address) for each entry, where inputs are kPitch bytes apart and `next` is the
  /// address that a gap of one leads to. Returns that for the next octet.
  template <int kPitch>
  __device__ Word follow(Word next, const auto& visit) const {
    const std::array<Word, 2> gaps = gaps_in_bytes();
#pragma unroll
    for (int i = 0; i < kOctet; i += 4) {
      Word skipped = 0;
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        skipped = __dp4a(gaps[i / 4], 0x01010101U * kPitch >> 8 * (3 - j), next);
        visit(i + j, skipped + (i + j) * kPitch);
      }
      next = skipped;
    }
    return next + kOctet * kPitch;
  }

 private:
  [[nodiscard]] __device__ std::array<Word, 2> gaps_in_bytes() const {
    if constexpr (kGapBits == 8) {
      return {static_cast<Word>(code), static_cast<Word>(code >> 32U)};
    } else {
      constexpr Word kMask = 0x01010101U * ((1U << kGapBits) - 1);
      const Word spread = kGapBits == 4 ? code : __byte_perm(code, code >> 4U, kLowHalves);
      return {spread & kMask, spread >> kGapBits & kMask};
    }
  }
};

/// Calls visit(octet) for a thread's run, after between(), during which the first are on their way.
template <int kGapBits>
__device__ void walk(const Weights& weights, int piece, int run, const auto& between,
                     const auto& visit) {
  const Shape& shape = weights.shape;
  const std::int64_t first = shape.place_of(piece, run, 0);
  const auto* values = reinterpret_cast<const uint4*>(weights.values) + first;
  const auto* codes = reinterpret_cast<const Code<kGapBits>*>(weights.codes) + first;
  const auto load = [&] {
    const Octet<kGapBits> octet{compact::load_once(values), load_code(codes)};
    values += shape.runs;
    codes += shape.runs;
    return octet;
  };
  std::array<Octet<kGapBits>, kDepth> octets{};
#pragma unroll
  for (int i = 0; i < kDepth; ++i) {
    if (i < shape.steps) octets[i] = load();
  }
  between();
  for (int left = shape.steps; left > 0; left -= kDepth) {
#pragma unroll
    for (int i = 0; i < kDepth; ++i) {
      if (i >= left) break;
      visit(octets[i]);
      if (i + kDepth < left) octets[i] = load();
    }
  }
}

template <bool kBf16>
__device__ float half_of(Word pair, int half) {
  if (kBf16 && half == 1) return __uint_as_float(pair & 0xFFFF0000U);
  return compact::widen(static_cast<Bits>(pair >> 16 * half), kBf16);
}

/// One input of all rows.
template <int kRows>
__device__ uint4 load_inputs(Word address) {
  uint4 x{};
  if constexpr (kRows == 1) asm volatile("ld.shared.u16 %0, [%1];" : "=r"(x.x) : "r"(address));
  if constexpr (kRows == 2) asm volatile("ld.shared.u32 %0, [%1];" : "=r"(x.x) : "r"(address));
  if constexpr (kRows == 4)
    asm volatile("ld.shared.v2.u32 {%0, %1}, [%2];" : "=r"(x.x), "=r"(x.y) : "r"(address));
  if constexpr (kRows == 8) {
    asm volatile("ld.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(x.x), "=r"(x.y), "=r"(x.z), "=r"(x.w)
                 : "r"(address));
  }
  return x;
}

/// Copies x to shared memory as [input][row], with zeros after it.
template <int kRows>
__device__ void stage_inputs(const compact::Batch& batch, int vectors, Vector* staged) {
#pragma unroll 2
  for (int i = static_cast<int>(threadIdx.x); i < vectors; i += static_cast<int>(blockDim.x)) {
    std::array<Vector, kRows> rows{};
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      if (row < batch.rows && i + 1 < vectors)
        rows[row] = reinterpret_cast<const Vector*>(batch.x[row])[i];
    }
#pragma unroll
    for (int part = 0; part < kRows; ++part) {
      Vector mixed;
#pragma unroll
      for (int j = 0; j < kOctet; ++j) mixed[j] = rows[j % kRows][(part * kOctet + j) / kRows];
      staged[i * kRows + part] = mixed;
    }
  }
}

/// A thread's sum of a part of an output goes to the place of its run plus that output. So an
/// output's parts are neighbours.
template <int kGapBits, int kRows, bool kBf16>
__global__ void __launch_bounds__(1024, 1)
    multiply_runs(const __grid_constant__ Weights weights,
                  const __grid_constant__ compact::Batch batch) {
  constexpr int kPitch = kRows * sizeof(Bits);
  const Shape& shape = weights.shape;
  extern __shared__ uint4 shared_vectors[];
  auto* const parts = reinterpret_cast<float*>(shared_vectors + kRows * shape.input_vectors());
  int* const part_ends = reinterpret_cast<int*>(parts + kRows * shape.parts());
  const auto piece = static_cast<int>(blockIdx.x);
  const auto thread = static_cast<int>(threadIdx.x);
  // The threads that fill the last warp repeat the last run, and keep nothing.
  const bool has_run = thread < shape.runs;
  const int run = min(thread, shape.runs - 1);

  // Loads would come back in their order, and hold up those of x.
  if (compact::uniform(warp_id()) == 0) {
    const std::int64_t first = shape.place_of(piece, 0, 0);
    const int count = min(shape.steps, kDepth) * shape.runs;
    compact::prefetch_in_bulk(weights.values + first, count);
    compact::prefetch_in_bulk(reinterpret_cast<const uint4*>(weights.codes) + first * kGapBits / 16,
                              count * kGapBits / 16);
  }
  const Start start = weights.starts[std::int64_t{piece} * shape.runs + run];
  const int first_output = weights.first_outputs[piece];
  const int outputs = weights.first_outputs[piece + 1] - first_output;
  wait_then_admit_next_kernel();
  stage_inputs<kRows>(batch, shape.input_vectors(), reinterpret_cast<Vector*>(shared_vectors));
  if (thread == 0) part_ends[0] = 0;

  const Word begin = shared_address(shared_vectors);
  const Word end = begin + kPitch * shape.tiling.inputs;
  Word next = begin + kPitch * start.input;
  int output = start.output;
  std::array<float, kRows> sums{};
  const auto keep_part = [&] {
#pragma unroll
    for (int row = 0; row < kRows; ++row) parts[(run + output) * kRows + row] = sums[row];
  };
  walk<kGapBits>(
      weights, piece, run, [&] { __syncthreads(); },
      [&](const Octet<kGapBits>& octet) {
        next = octet.template follow<kPitch>(next, [&](int i, Word address) {
          const uint4 x = load_inputs<kRows>(address);
          const float weight = half_of<kBf16>(octet.pair(i), i % 2);
#pragma unroll
          for (int row = 0; row < kRows; ++row) {
            sums[row] =
                fmaf(weight, half_of<kBf16>(std::array{x.x, x.y, x.z, x.w}[row / 2], row % 2),
                     sums[row]);
          }
        });
        if (next < end) return;
        if (has_run) {
          keep_part();
          part_ends[output + 1] = run + output + 1;
        }
        ++output;
        next = begin;
        sums = {};
      });
  if (has_run) keep_part();
  __syncthreads();

  // Eight lanes add up an output's parts in one row.
  constexpr int kLanes = 8;
  for (int first = 0; first < outputs * kRows; first += static_cast<int>(blockDim.x) / kLanes) {
    const int own = (first + thread / kLanes) / kRows;
    const int row = (first + thread / kLanes) % kRows;
    const bool exists = own < outputs && row < batch.rows;
    const float bias = exists && batch.bias != nullptr ? batch.bias[first_output + own] : 0;
    float sum = 0;
    if (exists) {
      for (int part = part_ends[own] + thread % kLanes; part < part_ends[own + 1]; part += kLanes)
        sum += parts[part * kRows + row];
    }
#pragma unroll
    for (int distance = 1; distance < kLanes; distance *= 2)
      sum += __shfl_xor_sync(kAllLanes, sum, distance);
    if (exists && thread % kLanes == 0) {
      batch.y[row][first_output + own] =
          compact::narrow(activate(sum, bias, batch.epilogue), kBf16);
    }
  }
}

/// The outputs that are written out, and how many of them a block takes.
struct Expansion {
  int first_output;
  int outputs;
  int block_outputs;
  compact::Rows<Bits> dense;
};

/// A block scatters a few outputs of a piece into shared memory.
template <int kGapBits>
__global__ void expand_runs(const __grid_constant__ Weights weights,
                            const __grid_constant__ Expansion expansion) {
  const Shape& shape = weights.shape;
  extern __shared__ uint4 shared_vectors[];
  const auto piece = static_cast<int>(blockIdx.x % shape.pieces);
  const auto thread = static_cast<int>(threadIdx.x);
  const auto threads = static_cast<int>(blockDim.x);
  const int origin = weights.first_outputs[piece];
  const int share = static_cast<int>(blockIdx.x / shape.pieces) * expansion.block_outputs;
  const int first = max(share, expansion.first_output - origin);
  const int last = min(
      share + expansion.block_outputs,
      min(weights.first_outputs[piece + 1], expansion.first_output + expansion.outputs) - origin);
  if (first >= last) return;
  const int pitch = shape.input_vectors();
  for (int i = thread; i < (last - first) * pitch; i += threads) shared_vectors[i] = {};
  __syncthreads();

  const Start* const starts = weights.starts + std::int64_t{piece} * shape.runs;
  const Word begin = shared_address(shared_vectors);
  // A thread looks at all its runs before it walks one, so that a warp's lanes walk together.
  unsigned wanted = 0;
#pragma unroll 4
  for (int run = thread; run < shape.runs; run += threads) {
    const bool reaches = run + 1 == shape.runs || starts[run + 1].output >= first;
    if (reaches && starts[run].output < last) wanted |= 1U << run / threads;
  }
  for (; wanted != 0; wanted &= wanted - 1) {
    const int run = thread + (__ffs(static_cast<int>(wanted)) - 1) * threads;
    Word next = 2 * starts[run].input;
    int output = starts[run].output;
    walk<kGapBits>(
        weights, piece, run, [] {},
        [&](const Octet<kGapBits>& octet) {
          const bool inside = first <= output && output < last;
          const Word line = begin + (output - first) * pitch * 16;
          next = octet.template follow<2>(next, [&](int i, Word offset) {
            if (inside)
              compact::store_shared(line + offset, static_cast<Bits>(octet.pair(i) >> i % 2 * 16));
          });
          if (next < 2 * static_cast<Word>(shape.tiling.inputs)) return;
          next = 0;
          ++output;
        });
  }
  __syncthreads();

  for (int output = first; output < last; ++output) {
    auto* const to =
        reinterpret_cast<uint4*>(expansion.dense[origin + output - expansion.first_output]);
    for (int i = thread; i + 1 < pitch; i += threads)
      to[i] = shared_vectors[(output - first) * pitch + i];
  }
}

}  // namespace

void multiply(const Queue& queue, const Weights& weights, const compact::Batch& batch, int rows) {
  const Shape& shape = weights.shape;
  const Grid grid{.blocks = shape.pieces,
                  .threads = shape.threads(),
                  .shared_bytes = shape.shared_bytes(rows),
                  .overlaps = true};
  const bool bf16 = queue.target.element == ElementType::bf16;
  with_constant<2, 4, 8>(shape.gap_bits, [&](auto kGapBits) {
    with_one_of<kRowCounts>(rows, [&](auto kRows) {
      launch(queue, grid,
             bf16 ? multiply_runs<kGapBits, kRows, true> : multiply_runs<kGapBits, kRows, false>,
             weights, batch);
    });
  });
}

void expand(const Queue& queue, const Weights& weights, int first_output, int outputs,
            compact::Rows<Bits> dense) {
  constexpr int kUsualBytes = 36 * 1024;
  const Shape& shape = weights.shape;
  const int output_bytes = 16 * shape.input_vectors();
  const int block_outputs = std::max(1, kUsualBytes / output_bytes);
  const Grid grid{
      .blocks = std::int64_t{shape.pieces} * ceil_div(shape.most_outputs, block_outputs),
      .threads = kUsualThreads,
      .shared_bytes = block_outputs * output_bytes};
  with_constant<2, 4, 8>(shape.gap_bits, [&](auto kGapBits) {
    launch(queue, grid, expand_runs<kGapBits>, weights,
           Expansion{first_output, outputs, block_outputs, dense});
  });
}

}  // namespace sparseline::cuda::delta
