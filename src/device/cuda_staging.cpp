#include "device/cuda_staging.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "core/parallel.hpp"

namespace sparseline::device {
namespace {

constexpr std::size_t kLeastStagedBytes = std::size_t{16} << 20U;

/// These fill the bus.
constexpr int kMostThreads = 16;

bool is_pageable(const void* address) {
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, address));
  return attributes.type == cudaMemoryTypeUnregistered;
}

void cut_into_pieces(std::span<const Staging::Copy> copies, std::size_t piece_bytes,
                     std::vector<Staging::Copy>& pieces) {
  pieces.clear();
  for (const auto& [to, from, bytes] : copies) {
    for (std::size_t done = 0; done < bytes; done += piece_bytes) {
      pieces.push_back({static_cast<std::byte*>(to) + done,
                        static_cast<const std::byte*>(from) + done,
                        std::min(piece_bytes, bytes - done)});
    }
  }
}

}  // namespace

void Staging::run(const Stream& stream, std::span<const Copy> copies, bool uploads) {
  const int threads = std::min(thread_count(), kMostThreads);
  std::size_t bytes = 0;
  for (const Copy& copy : copies) bytes += copy.bytes;
  // It decides, since only large arrays are ever pinned.
  const auto largest = std::ranges::max_element(copies, {}, &Copy::bytes);
  if (threads == 1 || bytes < kLeastStagedBytes ||
      !is_pageable(uploads ? largest->from : largest->to)) {
    for (const Copy& copy : copies) stream.copy(copy.to, copy.from, copy.bytes);
    return;
  }
  stream.wait();
  if (!buffers_) {
    streams_.resize(kMostThreads);
    buffers_ = allocate_pinned(2 * kMostThreads * buffer_bytes_);
  }
  cut_into_pieces(copies, buffer_bytes_, pieces_);
  const int gpu = current_gpu();
  std::atomic<std::size_t> taken = 0;
  parallel_for(threads, [&](std::int64_t thread) {
    check(cudaSetDevice(gpu));
    const Stream& own = streams_[thread];
    std::byte* buffer = static_cast<std::byte*>(buffers_.get()) + 2 * thread * buffer_bytes_;
    std::byte* other = buffer + buffer_bytes_;
    for (std::size_t next = taken++; next < pieces_.size(); next = taken++) {
      const auto [to, from, size] = pieces_[next];
      if (uploads) {
        std::memcpy(buffer, from, size);
        own.wait();
        own.copy(to, buffer, size);
        std::swap(buffer, other);  // It is filled while this one is on the bus.
      } else {
        own.copy(buffer, from, size);
        own.wait();
        std::memcpy(to, buffer, size);
      }
    }
    own.wait();
  });
}

}  // namespace sparseline::device
