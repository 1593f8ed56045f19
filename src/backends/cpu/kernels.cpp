#include "backends/cpu/kernels.hpp"

// The kernels keep arrays of vectors, which scalable instruction sets do not allow.
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/loose-inl.hpp"
#include "backends/cpu/tiles-inl.hpp"

namespace sparseline::cpu {
namespace HWY_NAMESPACE {

namespace {

Kernels kernels() { return {hwy::TargetName(HWY_TARGET), kBlockRows, run_tiles, run_loose}; }

}  // namespace
}  // namespace HWY_NAMESPACE

#if HWY_ONCE
HWY_EXPORT(kernels);

Kernels best_kernels() { return HWY_DYNAMIC_DISPATCH(kernels)(); }
#endif

}  // namespace sparseline::cpu
