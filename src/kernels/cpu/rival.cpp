#include "kernels/cpu/rival.hpp"

#include <algorithm>

#include "core/element.hpp"
#include "core/numbers.hpp"
#include "kernels/cpu/cost.hpp"

namespace sparseline::cpu {
namespace {

/// What oneDNN and OpenBLAS reach on a core.
double products_per_clock(ElementType type, const Target& target) {
  const double fp32 = 0.9 * target.block_rows;
  if (is_integer(type)) {
    if (target.has_amx) return 400;
    return (target.has_vnni ? 3.6 : 1.7) * fp32;
  }
  return type == ElementType::bf16 && target.has_amx ? 200 : fp32;
}

}  // namespace

double dense_library_seconds(ElementType type, std::int64_t rows, std::int64_t inputs,
                             std::int64_t outputs, const Target& target) {
  const double cells = real(inputs * outputs);
  const double fetching = cells * size_of(type) / kMemoryBytesPerClock;
  const double multiplying = cells * real(rows) / products_per_clock(type, target);
  // The one hides about half of the other.
  const auto [less, more] = std::minmax(fetching, multiplying);
  return (more + less / 2) / target.threads / target.clock;
}

}  // namespace sparseline::cpu
