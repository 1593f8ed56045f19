#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "io/open_file.hpp"

namespace sparseline::io {

/// Reads an .npz that is not compressed, and checks its CRCs, on all threads. libarchive can use
/// only one, and does not tell a member's CRC; minizip 1.1 misreads the sizes in Zip64. Input
/// errors do not name the file.
class StoredNpz {
 public:
  struct Member {
    std::string name;
    std::int64_t offset;
    std::int64_t size;
    std::uint32_t crc;
  };

  /// Null unless it is a zip file with a sound directory, all of whose members are stored arrays.
  static std::unique_ptr<StoredNpz> open(const std::filesystem::path& path);

  /// Moves to the next member. Null after the last.
  const Member* next();

  /// Returns how many of the member's bytes it has read, which is fewer only if those ended.
  std::size_t read(std::span<std::byte> bytes);

 private:
  explicit StoredNpz(const std::filesystem::path& path) : file_(path) {}

  OpenFile file_;
  std::vector<Member> members_;
  std::size_t begun_ = 0;  ///< Of the members.
  std::int64_t done_ = 0;  ///< Of the last one's bytes.
  std::uint32_t crc_ = 0;  ///< Of those.
};

}  // namespace sparseline::io
