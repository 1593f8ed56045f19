#include "core/resources.hpp"

#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <memory>
#include <optional>
#include <string>

#include "core/parallel.hpp"

namespace sparseline {
namespace {

namespace fs = std::filesystem;

/// The number after the word `key`.
std::optional<double> figure_in(const fs::path& file, std::string_view key) {
  std::ifstream words(file);
  double figure = 0;
  for (std::string word; words >> word;) {
    if (word == key && words >> figure) return figure;
  }
  return std::nullopt;
}

/// Version 2 writes no limit as "max", and version 1 as -1.
double next_limit(std::istream& words) {
  double limit = 0;
  return words >> limit && limit >= 0 ? limit : INFINITY;
}

double limit_in(const fs::path& file) {
  std::ifstream words(file);
  return next_limit(words);
}

// Only anonymous memory counts as used. The rest is mostly cached files, which give way.

Resources room_in_version_1(const fs::path& group) {
  const double period = limit_in(group / "cpu.cfs_period_us");
  return {limit_in(group / "memory.limit_in_bytes") -
              figure_in(group / "memory.stat", "total_rss").value_or(0),
          limit_in(group / "cpu.cfs_quota_us") / (std::isfinite(period) ? period : 1)};
}

Resources room_in_version_2(const fs::path& group) {
  std::ifstream share(group / "cpu.max");
  const double quota = next_limit(share);
  return {limit_in(group / "memory.max") - figure_in(group / "memory.stat", "anon").value_or(0),
          std::isfinite(quota) ? quota / next_limit(share) : quota};
}

double room_under(decltype(RLIMIT_AS) resource, std::string_view used) {
  rlimit limit{};
  if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return INFINITY;
  return static_cast<double>(limit.rlim_cur) -
         1024 * figure_in("/proc/self/status", used).value_or(0);
}

}  // namespace

Resources room_in_cgroups(const fs::path& root, const fs::path& groups) {
  Resources room{INFINITY, INFINITY};
  std::ifstream lines(groups);
  for (std::string number, controllers, name; std::getline(lines, number, ':') &&
                                              std::getline(lines, controllers, ':') &&
                                              std::getline(lines, name);) {
    if (!controllers.empty() && controllers != "memory" && !controllers.starts_with("cpu"))
      continue;
    fs::path group = fs::path(name).relative_path();
    for (bool more = true; more; more = !group.empty(), group = group.parent_path()) {
      const Resources own = controllers.empty() ? room_in_version_2(root / group)
                                                : room_in_version_1(root / controllers / group);
      room = {std::min(room.bytes, own.bytes), std::min(room.cores, own.cores)};
    }
  }
  return room;
}

double address_room() {
  return std::min(room_under(RLIMIT_AS, "VmSize:"), room_under(RLIMIT_DATA, "VmData:"));
}

double memory_room() {
  const double free = 1024 * figure_in("/proc/meminfo", "MemAvailable:").value_or(INFINITY);
  return std::min({free, room_in_cgroups().bytes, address_room()});
}

void prefer_huge_pages(void* start, std::size_t bytes) {
  constexpr std::size_t kHugePageBytes = std::size_t{2} << 20U;
  if (std::align(kHugePageBytes, kHugePageBytes, start, bytes) == nullptr) return;
  madvise(start, bytes / kHugePageBytes * kHugePageBytes, MADV_HUGEPAGE);
}

void touch_pages(void* start, std::size_t bytes) {
  constexpr std::int64_t kPageBytes = 4096;
  parallel_ranges(static_cast<std::int64_t>(bytes), 2048 * kPageBytes,
                  [&](std::int64_t begin, std::int64_t end) {
                    for (auto at = begin; at < end; at += kPageBytes)
                      static_cast<volatile char*>(start)[at] = 0;
                  });
}

}  // namespace sparseline
