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

  /// Waits for the matrix, or throws what was wrong with it. Nothing if the file is still to be
  /// read.
  std::optional<SparseMatrix> take();

 private:
  std::atomic<bool> is_abandoned_ = false;
  std::future<SparseMatrix> reading_;
};

}  // namespace sparseline::io
