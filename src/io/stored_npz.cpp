#include "io/stored_npz.hpp"

#include <sys/stat.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>
#include <utility>

#include "core/fail.hpp"
#include "core/parallel.hpp"

namespace sparseline::io {
namespace {

// The records of a zip file, as they lie.
#pragma pack(push, 1)
struct ZipLocalHeader {
  static constexpr std::uint32_t kSignature = 0x04034B50;
  std::uint32_t signature;
  std::array<char, 22> repeated_in_the_directory;
  std::uint16_t name_bytes, extra_bytes;
};

struct ZipDirectoryEntry {
  static constexpr std::uint32_t kSignature = 0x02014B50;
  std::uint32_t signature, versions;
  std::uint16_t flags, method;
  std::uint32_t time, crc, packed_size, size;
  std::uint16_t name_bytes, extra_bytes, comment_bytes, disk, text_flags, dos_flags, mode;
  std::uint32_t offset;
};

struct ZipExtraField {
  std::uint16_t kind, bytes;
};

struct Zip64End {
  static constexpr std::uint32_t kSignature = 0x06064B50;
  std::uint32_t signature;
  std::array<char, 28> versions_and_disks;
  std::uint64_t entries, directory_bytes, directory_offset;
  std::array<char, 20> locator;
};

struct ZipEnd {
  static constexpr std::uint32_t kSignature = 0x06054B50;
  std::uint32_t signature;
  std::array<char, 6> disks;
  std::uint16_t entries;
  std::uint32_t directory_bytes, directory_offset;
  std::uint16_t comment_bytes;
};
#pragma pack(pop)

/// Zeros if it would lie outside the file.
template <class Record>
Record record_at(const OpenFile& file, std::uint64_t offset) {
  Record record{};
  const std::uint64_t size = file.size();
  if (offset <= size && sizeof record <= size - offset)
    file.read(static_cast<std::int64_t>(offset), std::as_writable_bytes(std::span(&record, 1)));
  return record;
}

/// Numbers that 32 bits cannot hold are in an extra field, in this order.
std::array<std::uint64_t, 3> sizes_and_offset(const OpenFile& file, const ZipDirectoryEntry& entry,
                                              std::uint64_t extras) {
  constexpr std::uint16_t kZip64 = 1;
  std::array<std::uint64_t, 3> numbers{entry.size, entry.packed_size, entry.offset};
  for (std::uint64_t at = extras; at < extras + entry.extra_bytes;) {
    const auto field = record_at<ZipExtraField>(file, at);
    std::uint64_t next = at + sizeof field;
    at = next + field.bytes;
    for (std::uint64_t& number : numbers) {
      if (field.kind == kZip64 && number == UINT32_MAX)
        number = record_at<std::uint64_t>(file, std::exchange(next, next + sizeof number));
    }
  }
  return numbers;
}

bool is_plain_array_name(std::string_view name) {
  return name.ends_with(".npy") && !name.starts_with('.') &&
         std::ranges::all_of(name, [](char letter) {
           return letter > ' ' && letter <= '~' && letter != '/' && letter != '\\';
         });
}

/// Reads the directory's entry there, and moves past it.
std::optional<StoredNpz::Member> stored_array_at(const OpenFile& file, std::uint64_t& at) {
  constexpr unsigned kStored = 0;
  constexpr unsigned kEncrypted = 1;
  const auto entry = record_at<ZipDirectoryEntry>(file, at);
  const std::uint64_t end_of_file = file.size();
  const std::uint64_t name_offset = at + sizeof entry;
  at = name_offset + entry.name_bytes + entry.extra_bytes + entry.comment_bytes;
  if (entry.signature != ZipDirectoryEntry::kSignature || at > end_of_file ||
      entry.method != kStored || (entry.flags & kEncrypted) != 0 || S_ISLNK(entry.mode))
    return std::nullopt;
  std::string name(entry.name_bytes, '\0');
  file.read(static_cast<std::int64_t>(name_offset), std::as_writable_bytes(std::span(name)));
  const auto [size, packed_size, offset] =
      sizes_and_offset(file, entry, name_offset + entry.name_bytes);
  const auto local = record_at<ZipLocalHeader>(file, offset);
  const std::uint64_t start = offset + sizeof local + local.name_bytes + local.extra_bytes;
  if (!is_plain_array_name(name) || local.signature != ZipLocalHeader::kSignature ||
      size != packed_size || start > end_of_file || size > end_of_file - start)
    return std::nullopt;
  return {{name, static_cast<std::int64_t>(start), static_cast<std::int64_t>(size), entry.crc}};
}

/// None unless every member is one.
std::vector<StoredNpz::Member> stored_arrays(const OpenFile& file) {
  const std::uint64_t end_offset = file.size() - sizeof(ZipEnd);
  const auto end = record_at<ZipEnd>(file, end_offset);
  if (end.signature != ZipEnd::kSignature) return {};
  const auto end64 = record_at<Zip64End>(file, end_offset - sizeof(Zip64End));
  const bool is_zip64 = end64.signature == Zip64End::kSignature;
  std::uint64_t at = is_zip64 ? end64.directory_offset : end.directory_offset;
  std::vector<StoredNpz::Member> members;
  for (std::uint64_t left = is_zip64 ? end64.entries : end.entries; left > 0; --left) {
    const auto member = stored_array_at(file, at);
    // Members that overlapped could make a small file take any time.
    if (!member ||
        (!members.empty() && member->offset < members.back().offset + members.back().size))
      return {};
    members.push_back(*member);
  }
  if (at != end_offset - (is_zip64 ? sizeof end64 : 0)) return {};
  return members;
}

}  // namespace

std::unique_ptr<StoredNpz> StoredNpz::open(const std::filesystem::path& path) {
  if (std::error_code ignored; !is_regular_file(path, ignored)) return nullptr;
  std::unique_ptr<StoredNpz> npz(new StoredNpz(path));
  npz->members_ = stored_arrays(npz->file_);
  return npz->members_.empty() ? nullptr : std::move(npz);
}

const StoredNpz::Member* StoredNpz::next() {
  done_ = crc_ = 0;
  return begun_ < members_.size() ? &members_[begun_++] : nullptr;
}

std::size_t StoredNpz::read(std::span<std::byte> bytes) {
  constexpr std::int64_t kPiece = 1 << 19;  // Its CRC is taken while it is in the cache.
  const Member& member = members_[begun_ - 1];
  const std::int64_t count = std::min(std::ssize(bytes), member.size - done_);
  if (count == 0) return 0;
  std::vector<std::pair<uLong, std::int64_t>> crcs_and_sizes(ceil_div(count, kPiece));
  parallel_ranges(count, kPiece, [&](std::int64_t begin, std::int64_t end) {
    const auto piece = bytes.subspan(begin, end - begin);
    file_.read(member.offset + done_ + begin, piece);
    crcs_and_sizes[begin / kPiece] = {
        crc32_z(0, reinterpret_cast<const Bytef*>(piece.data()), piece.size()), end - begin};
  });
  for (const auto& [crc, size] : crcs_and_sizes) crc_ = crc32_combine(crc_, crc, size);
  done_ += count;
  if (done_ == member.size && crc_ != member.crc)
    fail("the file is damaged or cut off (the CRC of {} does not match)", member.name);
  return count;
}

}  // namespace sparseline::io
