#pragma once

#include <atomic>
#include <filesystem>
#include <future>
#include <optional>

#include "sparseline/matrix.hpp"

namespace sparseline::io {

/// Reads an input beside other work, if it is a large .npz. That cannot keep all cores busy, and
/// unlike text it can be read before the network's width is known.
class EarlyNpz {
 public:
  /// Leaves a pipe alone, which could not be opened again.
  explicit EarlyNpz(const std::filesystem::path& path);
  EarlyNpz(const EarlyNpz&) = delete;
  EarlyNpz& operator=(const EarlyNpz&) = delete;

  /// Does not wait for the rest of the file.
  ~EarlyNpz() { is_abandoned_ = true; }

  /// The rows that take() will give, if they are known already and have that many columns.
  [[nodiscard]] std::optional<std::int64_t> rows_of(std::int64_t columns) const;

  /// Waits for the matrix, or throws what was wrong with it. Nothing if the file is still to be
  /// read.
  std::optional<SparseMatrix> take();

 private:
  std::filesystem::path path_;
  std::atomic<bool> is_abandoned_ = false;
  std::future<SparseMatrix> reading_;
};

}  // namespace sparseline::io
