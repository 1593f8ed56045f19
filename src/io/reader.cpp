#include "io/reader.hpp"

#include <archive.h>
#include <archive_entry.h>
#include <zlib.h>

#include <algorithm>
#include <clocale>
#include <system_error>

#include "core/fail.hpp"
#include "core/interrupt.hpp"

namespace sparseline::io {

namespace {

/// libarchive gives no name that the thread's locale cannot spell.
class Utf8Locale {
 public:
  Utf8Locale() {
    static auto* const utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    previous_ = uselocale(utf8);
  }
  Utf8Locale(const Utf8Locale&) = delete;
  Utf8Locale& operator=(const Utf8Locale&) = delete;
  ~Utf8Locale() { uselocale(previous_); }

 private:
  locale_t previous_;
};

const char* cause_in(archive* handle) {
  const char* const cause = archive_error_string(handle);
  return cause != nullptr ? cause : "no detail";
}

}  // namespace

/// The file's bytes, decompressed. That is a stage of its own, so that it can be read to its
/// checksum after the archive in it has ended.
struct Reader::Source {
  /// zlib passes other files through. libarchive could inflate gzip too, but checks no CRC.
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file;
  std::string block = std::string(kBlockBytes, '\0');
  std::unique_ptr<archive, int (*)(archive*)> stream{archive_read_new(), archive_read_free};
  int status = ARCHIVE_OK;

  void open() {
    archive_read_support_filter_bzip2(stream.get());
    archive_read_support_filter_xz(stream.get());
    archive_read_support_filter_zstd(stream.get());
    archive_read_support_format_raw(stream.get());
    archive_read_support_format_empty(stream.get());
    archive_entry* entry = nullptr;
    status = archive_read_open(stream.get(), this, nullptr, inflate, nullptr);
    if (status == ARCHIVE_OK) status = archive_read_next_header(stream.get(), &entry);
  }

  [[nodiscard]] bool is_gzip() const { return gzdirect(file.get()) == 0; }
  [[nodiscard]] bool is_filtered() const { return archive_filter_count(stream.get()) > 1; }

  static la_ssize_t inflate(archive* handle, void* self, const void** bytes) {
    auto& source = *static_cast<Source*>(self);
    *bytes = source.block.data();
    const int count = gzread(source.file.get(), source.block.data(), source.block.size());
    int fault = Z_OK;
    gzerror(source.file.get(), &fault);
    if (fault == Z_OK) return count;
    archive_set_error(handle, EIO, "%s",
                      fault == Z_ERRNO ? "it cannot be read" : "gzip's checks fail");
    return -1;
  }

  static la_ssize_t read(archive* handle, void* self, const void** bytes) {
    auto& [file, block, stream, status] = *static_cast<Source*>(self);
    std::size_t count = 0;
    la_int64_t offset = 0;
    if (status == ARCHIVE_OK)
      status = archive_read_data_block(stream.get(), bytes, &count, &offset);
    if (status >= ARCHIVE_OK) return static_cast<la_ssize_t>(count);
    archive_set_error(handle, EIO, "%s", cause_in(stream.get()));
    return -1;
  }
};

Reader::Reader(const std::filesystem::path& path)
    : path_(path.string()), archive_(archive_read_new(), archive_read_free) {
  gzFile file = gzopen(path.c_str(), "rbe");
  if (file == nullptr) fail("{}: {}", path_, last_error());
  source_ = std::make_shared<Source>(Source{{file, gzclose}});
  if (std::error_code ignored; is_directory(path, ignored))
    fail("{}: is a folder, but a file is needed", path_);
  stored_ = within(path_, [&] { return StoredNpz::open(path); });
  if (stored_) return;
  source_->open();
  archive* const handle = archive_.get();
  archive_read_support_format_tar(handle);
  archive_read_support_format_zip(handle);
  archive_read_support_format_raw(handle);
  archive_read_support_format_empty(handle);
  if (archive_read_open(handle, source_.get(), nullptr, Source::read, nullptr) != ARCHIVE_OK) {
    fail_reading();
  }
}

void Reader::finish_member() {
  if (!is_begun_ || !is_archive()) return;
  for (std::string rest; append(rest, kBlockBytes);) rest.clear();
}

void Reader::verify_rest() {
  finish_member();
  if (stored_) return;
  const void* ignored = nullptr;
  for (la_ssize_t count = 1; count > 0 && (source_->is_gzip() || source_->is_filtered());) {
    poll_interrupt();
    count = Source::read(archive_.get(), source_.get(), &ignored);
    if (count < 0) fail_reading();
    check_unpacked(unpacked_ += count);
  }
}

Reader Reader::single(const std::filesystem::path& path) {
  Reader reader(path);
  if (!reader.next() && reader.is_archive()) fail("{}: the archive is empty", reader.path_);
  return reader;
}

bool Reader::next() {
  finish_member();
  is_begun_ = false;
  peeked_.clear();
  member_.clear();
  if (stored_) {
    const StoredNpz::Member* const member = stored_->next();
    if (member == nullptr) return false;
    member_ = member->name;
    check_unpacked(most_bytes_ = member->size);
    return true;
  }
  const Utf8Locale locale;
  for (;;) {
    archive_entry* entry = nullptr;
    const int status = archive_read_next_header(archive_.get(), &entry);
    if (status == ARCHIVE_EOF) return false;
    if (status < ARCHIVE_WARN) fail_reading();
    const char* const name = is_archive() ? archive_entry_pathname(entry) : path_.c_str();
    if (archive_entry_filetype(entry) == AE_IFDIR) continue;
    member_ = std::filesystem::path(name != nullptr ? name : "?").filename().string();
    is_link_ = archive_entry_hardlink(entry) != nullptr || archive_entry_symlink(entry) != nullptr;
    const bool is_sized = is_archive() && archive_entry_size_is_set(entry) != 0;
    most_bytes_ = is_sized ? archive_entry_size(entry) : bound_from_size();
    check_unpacked(most_bytes_);
    // macOS adds a hidden twin of each file to the archives that it makes.
    if (!is_archive() || !member_.starts_with('.')) return true;
  }
}

std::int64_t Reader::bound_from_size() const {
  constexpr std::int64_t kBestGzipRatio = 1032;
  std::error_code is_a_stream;
  const auto size = static_cast<std::int64_t>(std::filesystem::file_size(path_, is_a_stream));
  if (is_a_stream || is_archive() || source_->is_filtered()) return kMaxUnpackedBytes;
  return std::min(kMaxUnpackedBytes, source_->is_gzip() ? size * kBestGzipRatio : size);
}

void Reader::check_unpacked(std::int64_t bytes) const {
  if (bytes > kMaxUnpackedBytes) fail("{}: unpacks to more than the limit of 1 TiB", path_);
}

void Reader::expect_last() {
  if (is_archive() && next()) fail("{}: the archive holds several files, but one is needed", path_);
  verify_rest();
}

bool Reader::is_archive() const {
  if (stored_) return true;
  const int format = archive_format(archive_.get());
  return format != ARCHIVE_FORMAT_RAW && format != ARCHIVE_FORMAT_EMPTY;
}

std::string Reader::name() const {
  return is_archive() && !member_.empty() ? fmt::format("{}({})", path_, member_) : path_;
}

std::size_t Reader::read(std::span<char> bytes) {
  poll_interrupt();
  std::size_t filled = peeked_.copy(bytes.data(), bytes.size());
  peeked_.erase(0, filled);
  if (member_.empty()) return filled;
  // A link has no bytes, and would read as a layer with no edges.
  if (is_link_) fail("{}: is a link; pack the files with tar -h --hard-dereference", name());
  is_begun_ = true;
  if (stored_) {
    const auto rest = std::as_writable_bytes(bytes.subspan(filled));
    return filled + within(path_, [&] { return stored_->read(rest); });
  }
  while (is_begun_ && filled < bytes.size()) {
    const auto got = archive_read_data(archive_.get(), &bytes[filled], bytes.size() - filled);
    if (got < 0) fail_reading();
    is_begun_ = got > 0;
    filled += got;
    check_unpacked(unpacked_ += got);
  }
  return filled;
}

bool Reader::append(std::string& text, std::size_t count) {
  const std::size_t start = text.size();
  text.resize(start + count);
  text.resize(start + read(std::span(text).subspan(start)));
  return text.size() == start + count;
}

std::string_view Reader::peek(std::size_t count) {
  std::string head;
  append(head, count);
  peeked_.insert(0, head);
  return std::string_view(peeked_).substr(0, count);
}

std::string Reader::read_all() {
  const auto check = [&](std::uintmax_t size) {
    if (size > kMaxTextBytes) fail("{}: is longer than the limit of 256 MiB", name());
  };
  // Packing makes no text longer, so such a file need not be read.
  if (std::error_code ignored; !is_archive() && std::filesystem::is_regular_file(path_, ignored))
    check(std::filesystem::file_size(path_));
  std::string bytes;
  for (bool more = true; more; check(bytes.size())) more = append(bytes, kBlockBytes);
  return bytes;
}

void Reader::fail_reading() const {
  fail("{}: the file is damaged or cut off ({})", path_, cause_in(archive_.get()));
}

}  // namespace sparseline::io
