#include "io/early_npz.hpp"

#include "core/fail.hpp"
#include "core/limits.hpp"
#include "core/parallel.hpp"
#include "io/npy.hpp"
#include "sparseline/interrupt.hpp"

namespace sparseline::io {

EarlyNpz::EarlyNpz(const std::filesystem::path& path) : path_(path) {
  constexpr std::uintmax_t kLeastBytes = 4 << 20;
  std::error_code is_no_file;
  if (file_size(path, is_no_file) < kLeastBytes || is_no_file || thread_count() == 1) return;
  Reader reader = Reader::single(path);
  if (!is_npz(reader)) return;
  const auto read = [this](Reader npz, int threads) {
    const ThreadLimit limit(threads);
    const InterruptCheck check([&] {
      if (is_abandoned_) fail("{}: is no longer needed", npz.name());
    });
    return read_npz(npz);
  };
  // With no launch policy, take() reads the file if no thread can be started.
  reading_ = std::async(read, std::move(reader), thread_count() / 2);
}

std::optional<std::int64_t> EarlyNpz::rows_of(std::int64_t columns) const {
  if (!reading_.valid()) return std::nullopt;
  const auto shape = peek_npz_shape(path_);
  if (shape.size() != 2 || shape[1] != columns || shape[0] < 1 || shape[0] > kMaxRows)
    return std::nullopt;
  return shape[0];
}

std::optional<SparseMatrix> EarlyNpz::take() {
  return reading_.valid() ? std::optional(reading_.get()) : std::nullopt;
}

}  // namespace sparseline::io
