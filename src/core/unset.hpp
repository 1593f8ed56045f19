#pragma once

#include <memory>
#include <vector>

namespace sparseline {

template <class T>
struct UnsetAllocator : std::allocator<T> {
  using std::allocator<T>::allocator;

  void construct(T* place) { std::uninitialized_default_construct_n(place, 1); }
};

/// resize() does not write to it, which spares a large array one pass through memory.
template <class T>
using UnsetVector = std::vector<T, UnsetAllocator<T>>;

}  // namespace sparseline
