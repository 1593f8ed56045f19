#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>

namespace sparseline::io {

/// A file that any number of threads may read at once. Input errors do not name it.
class OpenFile {
 public:
  explicit OpenFile(const std::filesystem::path& path);
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile();

  /// When it was opened.
  [[nodiscard]] std::int64_t size() const { return first_version_.front(); }

  /// A signal's handler may call it.
  [[nodiscard]] bool has_changed() const { return version() != first_version_; }

  /// Throws if the file has changed since it was opened.
  void read(std::int64_t offset, std::span<std::byte> bytes) const;

 private:
  [[nodiscard]] std::array<std::int64_t, 3> version() const;

  int descriptor_;
  std::array<std::int64_t, 3> first_version_{};
};

}  // namespace sparseline::io
