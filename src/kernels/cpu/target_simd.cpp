#include "core/parallel.hpp"
#include "device/processor.hpp"
#include "kernels/cpu/target.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/target_simd.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/line-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace sparseline::cpu::HWY_NAMESPACE {
namespace {

Target vectors() {
  static_assert(BlockLine::kRows <= kMostBlockRows);
  return {hwy::TargetName(HWY_TARGET), BlockLine::kRows};
}

}  // namespace
}  // namespace sparseline::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sparseline::cpu {

HWY_EXPORT(vectors);

Target Target::here() {
  Target target = HWY_DYNAMIC_DISPATCH(vectors)();
  target.threads = thread_count();
  target.l1_bytes = device::cache_bytes(1);
  target.l2_bytes = device::cache_bytes(2);
  target.l3_bytes = device::cache_bytes(3);
  if (target.block_rows == kMostBlockRows) {
    target.has_vnni = device::processor_has("avx512_vnni");
    target.has_vbmi = device::processor_has("avx512vbmi");
    target.has_amx = device::processor_has("amx_int8");
  } else if (target.block_rows == kMostBlockRows / 2) {
    target.has_vnni = device::processor_has("avx_vnni");
  }
  return target;
}

}  // namespace sparseline::cpu
#endif
