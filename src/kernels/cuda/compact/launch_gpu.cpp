#include <bit>

#include "device/shared_cublas.hpp"
#include "kernels/cuda/compact/layer.hpp"

namespace sparseline::cuda::compact {
namespace {

Rows<const Bits> aligned_input(const Layer& layer, const Call& call) {
  const auto& [in, out, rows] = call.operands;
  const Rows<const Bits> given{static_cast<const Bits*>(in.data), in.stride};
  if (std::bit_cast<std::uintptr_t>(in.data) % sizeof(Vector) == 0 &&
      in.stride % kVectorValues == 0 && in.width % kVectorValues == 0) {
    return given;
  }
  const Rows<Bits> copy{reinterpret_cast<Bits*>(call.workspace), layer.padded_inputs()};
  align_rows({call.stream, layer.target}, given, copy, rows.bound, in.width);
  return {copy.data, copy.stride};
}

/// The dense weights of some strips.
Rows<const Bits> dense_part(const Layer& layer, const Call& call, std::byte* room,
                            int first_strip) {
  if (layer.dense) {
    const Rows<const Bits> all{layer.dense->in(call.image), layer.padded_inputs()};
    return {all[std::int64_t{first_strip} * kTileOutputs], all.stride};
  }
  const Rows<Bits> part{reinterpret_cast<Bits*>(room),
                        std::int64_t{layer.tiling.strip_tiles()} * kTileInputs};
  layer.packing->expand({{call.stream, layer.target}, call.image, nullptr}, first_strip,
                        std::min(layer.part_strips, layer.tiling.strips() - first_strip), part);
  return {part.data, part.stride};
}

void multiply_by_library(const Layer& layer, const Call& call, const Batch& whole) {
  const Layer::Workspace places = layer.workspace(whole.rows);
  const std::span library(call.workspace + places.library, call.workspace + places.part);
  const int part_outputs = layer.part_strips * kTileOutputs;
  const Rows<float> sums{reinterpret_cast<float*>(call.workspace + places.sums), part_outputs};
  const bool bare = layer.is_bare();
  const int rows_at_once = bare ? whole.rows : kSumRows;
  for (int output = 0; output < layer.tiling.outputs; output += part_outputs) {
    const int outputs = std::min(part_outputs, layer.tiling.outputs - output);
    const Rows<const Bits> weights =
        dense_part(layer, call, call.workspace + places.part, output / kTileOutputs);
    for (int row = 0; row < whole.rows; row += rows_at_once) {
      const Rows<Bits> y{whole.y[row] + output, whole.y.stride};
      const device::Product product{.m = std::min(rows_at_once, whole.rows - row),
                                    .n = outputs,
                                    .k = layer.padded_inputs(),
                                    .a = {whole.x[row], static_cast<int>(whole.x.stride)},
                                    .b = {weights.data, static_cast<int>(weights.stride), true},
                                    .c = bare ? static_cast<void*>(y.data) : sums.data,
                                    .c_pitch = static_cast<int>(bare ? y.stride : sums.stride),
                                    .arithmetic = layer.target.element == ElementType::bf16
                                                      ? device::Arithmetic::bf16
                                                      : device::Arithmetic::fp16,
                                    .narrow_result = bare};
      device::SharedCublas::here().multiply(product, call.stream, library);
      if (bare) continue;
      finish_sums({call.stream, layer.target}, {sums.data, sums.stride}, y, product.m, outputs,
                  whole.bias != nullptr ? whole.bias + output : nullptr, whole.epilogue);
    }
  }
}

}  // namespace

void enqueue(const Layer& layer, const Call& call) {
  const auto& [in, out, rows] = call.operands;
  const Batch whole{rows.bound,
                    aligned_input(layer, call),
                    {static_cast<Bits*>(out.data), out.stride},
                    layer.bias ? layer.bias->in(call.image) : nullptr,
                    layer.epilogue};
  if (rows.bound <= layer.direct_rows) {
    layer.packing->multiply({{call.stream, layer.target},
                             call.image,
                             call.workspace + layer.workspace(rows.bound).library},
                            whole);
  } else {
    multiply_by_library(layer, call, whole);
  }
}

}  // namespace sparseline::cuda::compact
