#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string_view>

#include "io/mapped_file.hpp"
#include "io/open_file.hpp"

namespace sparseline::io {

/// A file in memory, which later writes to the file do not reach. Only the parts that are asked for
/// are read. A file that would take too much of the free memory is read to a temporary file,
/// which is mapped. Input errors do not name the file.
class Snapshot {
 public:
  Snapshot() = default;
  explicit Snapshot(const std::filesystem::path& path);

  /// Where the file's bytes lie, once they are read.
  [[nodiscard]] std::span<const std::byte> bytes() const { return memory_.bytes; }

  /// Reads a part of bytes(), and returns it. Throws if the file has changed since it was opened.
  [[nodiscard]] std::span<const std::byte> read(std::span<const std::byte> part) const;

  [[nodiscard]] std::string_view read_text(std::span<const std::byte> part) const;

  /// Keeps the bytes alive, but not the file open.
  [[nodiscard]] const std::shared_ptr<const void>& owner() const { return memory_.owner; }

 private:
  std::shared_ptr<const OpenFile> file_;  ///< None if the file itself is mapped.
  MappedFile memory_;
};

/// From now on a Snapshot of a large file maps the file itself, which saves the copy.
/// This is for a program that opens them on one thread, and asks the two functions below.
void map_large_files_in_place();

/// A signal's handler may call it.
bool has_mapped_file_changed() noexcept;

void require_mapped_files_unchanged();

}  // namespace sparseline::io
