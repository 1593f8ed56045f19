#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include "core/limits.hpp"
#include "io/stored_npz.hpp"

struct archive;

namespace sparseline::io {

/// How much is read at a time. A fuzzer's short files must cross blocks too.
inline constexpr std::size_t kBlockBytes = kFuzzing ? 256 : std::size_t{1} << 18U;

/// Reads the members of an archive in turn. A plain or compressed file is its own only member.
class Reader {
 public:
  explicit Reader(const std::filesystem::path& path);

  /// Opens a file that must have one member, and moves to it.
  static Reader single(const std::filesystem::path& path);

  /// Moves to the next member that is no folder. Returns false after the last.
  bool next();

  /// A compression's checksum is at the very end, so a reader that stops early must call this.
  void verify_rest();

  /// Throws if another member follows, and verifies the rest.
  void expect_last();

  [[nodiscard]] bool is_archive() const;

  /// The member's file name, without its folders.
  [[nodiscard]] const std::string& member() const { return member_; }

  /// What messages call the member.
  [[nodiscard]] std::string name() const;

  /// Returns how many bytes it has read, which is fewer only if the member ended.
  std::size_t read(std::span<char> bytes);

  /// Appends up to `count` bytes to `text`. Returns false if the member ended first.
  bool append(std::string& text, std::size_t count);

  /// The member's next bytes, which stay unread.
  std::string_view peek(std::size_t count);

  /// Throws once the member is longer than kMaxTextBytes.
  std::string read_all();

  /// Whether all threads share a long read().
  [[nodiscard]] bool reads_in_parallel() const { return stored_ != nullptr; }

  /// The most that the member can hold, as far as that is known before reading it.
  [[nodiscard]] std::int64_t most_bytes() const { return most_bytes_; }

 private:
  struct Source;

  /// A zip checks a member's CRC only if that is read to its end.
  void finish_member();
  [[noreturn]] void fail_reading() const;
  void check_unpacked(std::int64_t bytes) const;
  [[nodiscard]] std::int64_t bound_from_size() const;

  std::string path_;
  std::string member_;
  std::string peeked_;
  bool is_link_ = false;
  bool is_begun_ = false;  ///< And not read to its end.
  std::int64_t most_bytes_ = 0;
  std::int64_t unpacked_ = 0;
  std::unique_ptr<StoredNpz> stored_;  ///< If set, it reads in place of the next two.
  std::shared_ptr<Source> source_;
  std::unique_ptr<archive, int (*)(archive*)> archive_;
};

}  // namespace sparseline::io
