#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

struct archive;

namespace sparseline::io {

/// Reads the members of an archive in turn. A plain or compressed file is its own only member.
class Reader {
 public:
  explicit Reader(const std::filesystem::path& path);

  /// Opens a file that must have one member, and moves to it.
  static Reader single(const std::filesystem::path& path);

  /// Moves to the next regular file. Returns false after the last.
  bool next();

  /// gzip has its checksum at the very end, so a reader that stops early must call this.
  void verify_rest();

  /// Throws if another member follows, and verifies the rest.
  void expect_last();

  [[nodiscard]] bool is_archive() const;

  /// The member's file name, without its folders.
  [[nodiscard]] const std::string& member() const { return member_; }

  /// What messages call the member.
  [[nodiscard]] std::string name() const;

  /// Appends up to `count` bytes to `text`. Returns false if the member ended first.
  bool append(std::string& text, std::size_t count);

  /// The member's next bytes, which stay unread.
  std::string_view peek(std::size_t count);

  std::string read_all();

 private:
  struct Source;

  [[noreturn]] void fail_reading() const;

  std::string path_;
  std::string member_;
  std::string peeked_;
  std::shared_ptr<Source> source_;
  std::unique_ptr<archive, int (*)(archive*)> archive_;
};

std::string lower_case(std::string_view text);

}  // namespace sparseline::io
