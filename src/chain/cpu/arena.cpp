#include "chain/cpu/arena.hpp"

#include <memory>
#include <new>

#include "core/numbers.hpp"
#include "core/resources.hpp"

namespace sparseline::cpu {
namespace {

constexpr std::size_t kHugePageBytes = std::size_t{2} << 20U;
constexpr std::size_t kHugePage = kHugePageBytes / sizeof(float);

}  // namespace

std::size_t Arena::most_committed_bytes(std::size_t count) {
  return count * sizeof(float) + (count > kHugePage ? kHugePageBytes : 0);
}

float* Arena::allocate(std::size_t count) {
  allocated_ += count;
  if (allocated_ <= kHugePage) return add_slab(count).data();
  if (room_.size() < count) {
    const std::size_t wanted = round_up(16 * kHugePage, count);
    const std::span slab = add_slab(wanted + kHugePage);
    void* start = slab.data();
    std::size_t bytes = slab.size_bytes();
    std::align(kHugePageBytes, wanted * sizeof(float), start, bytes);
    room_ = {static_cast<float*>(start), wanted};
    prefer_huge_pages(start, room_.size_bytes());
  }
  float* const taken = room_.data();
  room_ = room_.subspan(count);
  return taken;
}

std::span<float> Arena::add_slab(std::size_t count) {
  auto slab = hwy::AllocateAligned<float>(count);
  if (!slab) throw std::bad_alloc();
  return {slabs_.emplace_back(std::move(slab)).get(), count};
}

}  // namespace sparseline::cpu
