#include "kernels/cuda/scattered/reader.cuh"

namespace sparseline::cuda::scattered {
namespace {

/// The sum of the 32 floats in this lane's line. The lanes start in different banks.
__device__ float sum_of_line(const float4* lines) {
  float sum = 0;
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    const float4 four = lines[lane_id() * 8 + (i ^ lane_id() % 8)];
    sum += (four.x + four.y) + (four.z + four.w);
  }
  return sum;
}

/// One row needs no copy of the tile. Each lane has its own sum for every output, in its own bank.
template <bool kBf16>
__global__ void __launch_bounds__(compact::kWarpShapes[0].most_warps* kWarp, 1)
    multiply_one_row(const __grid_constant__ compact::Product product,
                     const __grid_constant__ compact::Schedule schedule) {
  const compact::SplitK<0, kBf16> split(product, schedule);
  const auto walk = compact::Walk<1>::of(split, product.tiling, schedule);
  const compact::WarpMemory memory = split.memory();
  auto* const sums = memory.as<float>();
  Bits* const inputs = memory.as<Bits>() + compact::kTileWeights;
  int input = split.first_tile() * compact::kTileInputs + 2 * lane_id();
  const auto load_pair = [&] {
    return input < product.tiling.inputs
               ? __ldg(reinterpret_cast<const Word*>(product.x.data + input))
               : 0;
  };
  clear(memory.as<uint4>());
  compact::RecordStream<1> stream(product.weights, walk, schedule, memory.barrier(0),
                                  memory.as<uint4>() + kScratchBytes / 16);
  split.start();
  wait_then_admit_next_kernel();
  Word pair = load_pair();

  for (int step = 0; step < walk.steps; ++step) {
    const auto record = stream.next();
    inputs[Cursor::key_of(2 * lane_id())] = static_cast<Bits>(pair);
    inputs[Cursor::key_of(2 * lane_id() + 1)] = static_cast<Bits>(pair >> 16U);
    input += walk.stride * compact::kTileInputs;
    pair = load_pair();
    __syncwarp();
    const unsigned octets = octets_in(record.vectors);
#pragma unroll 1
    for (unsigned own = lane_id(); own < octets; own += kWarp) {
      const uint4 octet = record.data[own];
      const Code code = reinterpret_cast<const Code*>(record.data + octets)[own];
      std::array<float, kOctet> x{};
      follow(code, [&](int i, Cursor at) { x[i] = compact::widen(inputs[at.key()], kBf16); });
      follow(code, [&](int i, Cursor at) {
        float& sum = sums[at.output() * kWarp + lane_id()];
        sum = fmaf(compact::widen(value_at(octet, i), kBf16), x[i], sum);
      });
    }
  }

  __syncwarp();
  const float sum = sum_of_line(memory.as<float4>());
  __syncwarp();
  sums[lane_id()] = sum;
  split.finish();
}

void multiply(const Queue& queue, const compact::Product& product,
              const compact::Schedule& schedule) {
  if (product.rows > 1 || schedule.shape != 0) {
    compact::multiply_with<Reader>(queue, product, schedule);
    return;
  }
  launch(
      queue, grid_of(product.tiling, schedule),
      queue.target.element == ElementType::bf16 ? multiply_one_row<true> : multiply_one_row<false>,
      product, schedule);
}

}  // namespace

const compact::Launches& launches() {
  static const compact::Launches all{multiply, multiply_wide, compact::expand_with<Decoder>};
  return all;
}

}  // namespace sparseline::cuda::scattered
