#pragma once

#include <array>
#include <optional>

#include "chain/cuda/passes/passes.hpp"
#include "device/cuda_staging.hpp"

namespace sparseline::cuda {

/// A sparse input on the GPU, and the next on its way there.
class InputFeed {
 public:
  /// No kernel may still be reading an input. Returns once this one has arrived.
  void upload(const SparseMatrix& input) {
    const bool sent = ahead_ && ahead_->offsets().data() == input.offsets().data();
    if (sent) {
      std::swap(current_, next_);
    } else {
      staging_.upload(copies_, copies_of(input, current_));
    }
    copies_.wait();
    ahead_.reset();
  }

  void send_ahead(const SparseMatrix& input) {
    for (const auto& [to, from, bytes] : copies_of(input, next_)) copies_.copy(to, from, bytes);
    ahead_ = input;
  }

  [[nodiscard]] SparseRows rows(const std::int32_t* slot_of) const {
    return {current_.offsets.get(), current_.indices.get(), current_.values.get(), slot_of};
  }

 private:
  struct Arrays {
    device::Buffer<std::int64_t> offsets;
    device::Buffer<std::int32_t> indices;
    device::Buffer<float> values;
  };

  static std::array<device::Staging::Copy, 3> copies_of(const SparseMatrix& input, Arrays& arrays) {
    const auto copy = [](auto& to, auto from) {
      return device::Staging::Copy{to.reserve(from.size()), from.data(), from.size_bytes()};
    };
    return {copy(arrays.offsets, input.offsets()), copy(arrays.indices, input.indices()),
            copy(arrays.values, input.values())};
  }

  device::Stream copies_;
  device::Staging staging_;
  Arrays current_;
  Arrays next_;
  std::optional<SparseMatrix> ahead_;
};

}  // namespace sparseline::cuda
