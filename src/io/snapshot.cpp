#include "io/snapshot.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <new>

#include "core/fail.hpp"
#include "core/resources.hpp"
#include "core/warning.hpp"

namespace sparseline::io {
namespace {

/// Memory that a file with no name backs, so it may be paged out. MAP_FAILED if there is no room.
void* map_scratch(std::size_t size) {
  const char* const chosen = std::getenv("TMPDIR");
  const std::filesystem::path folder = chosen != nullptr ? chosen : "/var/tmp";
  struct statfs disk{};
  rlimit largest{};  // A larger file would be answered with a signal.
  if (statfs(folder.c_str(), &disk) != 0 || disk.f_type == TMPFS_MAGIC ||
      disk.f_bavail * disk.f_bsize < size + size / 4 || getrlimit(RLIMIT_FSIZE, &largest) != 0 ||
      largest.rlim_cur < size)
    return MAP_FAILED;
  std::string name = folder / "sparseline-XXXXXX";
  const int file = mkostemp(name.data(), O_CLOEXEC);
  if (file < 0) return MAP_FAILED;
  unlink(name.c_str());
  void* const start = posix_fallocate(file, 0, static_cast<off_t>(size)) == 0
                          ? mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                          : MAP_FAILED;
  close(file);
  return start;
}

bool maps_in_place = false;
std::map<std::filesystem::path, OpenFile> mapped_in_place;

}  // namespace

void map_large_files_in_place() { maps_in_place = true; }

bool has_mapped_file_changed() noexcept {
  return std::ranges::any_of(mapped_in_place,
                             [](const auto& entry) { return entry.second.has_changed(); });
}

void require_mapped_files_unchanged() {
  for (const auto& [path, file] : mapped_in_place) {
    if (file.has_changed()) fail("{}: was overwritten while it was in use", path.string());
  }
}

Snapshot::Snapshot(const std::filesystem::path& path) {
  constexpr double kMostOfMemory = 0.25;  // The plan and the rows need the rest.
  constexpr std::size_t kLargeBytes = std::size_t{128} << 20U;
  std::error_code error;
  const std::size_t size = std::filesystem::file_size(path, error);
  if (error) fail("{}", error.message());
  if (size == 0) return;
  const bool fits = static_cast<double>(size) <= kMostOfMemory * memory_room();
  if (maps_in_place && (!fits || size > kLargeBytes)) {
    mapped_in_place.try_emplace(path, path);
    memory_ = map_file(path);
    return;
  }
  void* const start =
      fits ? mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
           : map_scratch(size);
  if (start == MAP_FAILED) {
    if (fits) throw std::bad_alloc();
    warn(
        fmt::format("neither memory nor TMPDIR has room for a copy of {}, so it must not be "
                    "overwritten while it is in use",
                    path.string()));
    memory_ = map_file(path);
    return;
  }
  if (fits) prefer_huge_pages(start, size);
  memory_ = {{static_cast<const std::byte*>(start), size},
             {start, [size](void* mapped) { munmap(mapped, size); }}};
  file_ = std::make_shared<OpenFile>(path);
}

std::span<const std::byte> Snapshot::read(std::span<const std::byte> part) const {
  if (file_) {
    file_->read(part.data() - bytes().data(), {const_cast<std::byte*>(part.data()), part.size()});
  }
  return part;
}

std::string_view Snapshot::read_text(std::span<const std::byte> part) const {
  return {reinterpret_cast<const char*>(read(part).data()), part.size()};
}

}  // namespace sparseline::io
