#include "kernels/cpu/sparse/sparse.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/sparse/kernel_simd.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/sparse/bundles-inl.hpp"
#include "kernels/cpu/sparse/tiles-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace sparseline::cpu::HWY_NAMESPACE {
namespace {

template <class Line>
HWY_NOINLINE std::uint64_t run_tiled(const LayerPlan& layer, std::int32_t first_slot,
                                     std::int32_t end_slot, const float* in, float* out) {
  return run_tiles(Line{}, layer, first_slot / kTile, end_slot / kTile, in, out);
}

template <class Line, ElementType kType>
HWY_NOINLINE std::uint64_t run_part(const sparse::Packed& packed, std::size_t number,
                                    const float* in, float* out) {
  const LayerPlan& layer = packed.layer;
  const auto [first_slot, end_slot] = packed.outline.parts[number];
  const std::int32_t first_loose = std::clamp(layer.first_loose(), first_slot, end_slot);
  const std::uint64_t live = run_tiled<Line>(layer, first_slot, first_loose, in, out);
  if (first_loose == end_slot) return live;
  if (packed.in_passes) {
    std::fill(out + first_loose * Line::kRows, out + end_slot * Line::kRows, 0.0F);
    run_bundles<Line, true, false, kType>(layer, packed.bundles[number], in, out);
  } else {
    constexpr bool kFinishes = Line::kRows > 1;
    const std::uint64_t loose =
        run_bundles<Line, false, kFinishes, kType>(layer, packed.bundles[number], in, out);
    if (kFinishes) return live | loose;
  }
  return live | finish_in_place(Line{}, layer, first_loose, end_slot, out);
}

template <ElementType kType>
std::uint64_t run_sparse(const sparse::Packed& packed, std::size_t part, const Operands& operands) {
  return with_line(operands.rows, [&]<class Line>(Line) HWY_ATTR {
    return run_part<Line, kType>(packed, part, operands.in.data, operands.out.data);
  });
}

sparse::Function* sparse_function(ElementType type) {
  if (type == ElementType::fp32) return run_sparse<ElementType::fp32>;
  return type == ElementType::fp16 ? run_sparse<ElementType::fp16> : run_sparse<ElementType::bf16>;
}

}  // namespace
}  // namespace sparseline::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sparseline::cpu {

HWY_EXPORT(sparse_function);

sparse::Function* sparse::best_function(ElementType type) {
  return HWY_DYNAMIC_DISPATCH(sparse_function)(type);
}

}  // namespace sparseline::cpu
#endif
