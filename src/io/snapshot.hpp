#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string_view>

#include "io/mapped_file.hpp"

namespace sparseline::io {

/// A file in memory, which later writes to the file do not reach. Only the parts that are asked for
/// are read. A file that would take too much of the free memory is read to a temporary file,
/// which is mapped.
/// Input errors do not name the file.
class Snapshot {
 public:
  Snapshot() = default;
  explicit Snapshot(const std::filesystem::path& path);

  /// Where the file's bytes lie, once they are read.
  [[nodiscard]] std::span<const std::byte> bytes() const { return memory_.bytes; }

  /// Reads a part of bytes(), and returns it. Throws if the file has changed since it was opened.
  [[nodiscard]] std::span<const std::byte> read(std::span<const std::byte> part) const;

  [[nodiscard]] std::string_view read_text(std::span<const std::byte> part) const;

  /// False if TMPDIR had no room for a copy either. The file itself is then mapped.
  [[nodiscard]] bool is_private() const { return file_ != nullptr; }

  /// Keeps the bytes alive, but not the file open.
  [[nodiscard]] const std::shared_ptr<const void>& owner() const { return memory_.owner; }

 private:
  struct File;

  std::shared_ptr<const File> file_;
  MappedFile memory_;
};

}  // namespace sparseline::io
