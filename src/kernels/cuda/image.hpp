#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

namespace sparseline::cuda {

/// An array of T inside an Image.
template <class T>
struct Offset {
  std::size_t bytes = 0;

  [[nodiscard]] const T* in(const std::byte* image) const {
    return reinterpret_cast<const T*>(image + bytes);
  }
};

/// The arrays of one kernel, as they will lie in the device's memory.
class Image {
 public:
  struct Piece {
    std::size_t offset;
    std::span<const std::byte> bytes;
    std::shared_ptr<const void> owner;
  };

  /// Each array starts a cache line.
  template <class T, class Allocator>
  Offset<T> add(std::vector<T, Allocator> values) {
    constexpr std::size_t kAlignment = 256;
    const auto owner = std::make_shared<decltype(values)>(std::move(values));
    const auto bytes = std::as_bytes(std::span(*owner));
    pieces_.push_back({size_, bytes, owner});
    size_ += (bytes.size() + kAlignment - 1) / kAlignment * kAlignment;
    return {pieces_.back().offset};
  }

  [[nodiscard]] const std::vector<Piece>& pieces() const { return pieces_; }
  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  std::vector<Piece> pieces_;
  std::size_t size_ = 0;
};

}  // namespace sparseline::cuda
