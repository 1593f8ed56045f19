#pragma once

// What a container, a job or `ulimit` leaves this process. No limit is infinity.

#include <cstddef>
#include <filesystem>
#include <vector>

namespace sparseline {

struct Resources {
  double bytes;
  double cores;  ///< A quota of time, so it need not be whole.
};

/// What is left under the limits of some cgroups, of version 1 or 2, and of those above them.
/// `groups` lists them as /proc/self/cgroup does.
Resources room_in_cgroups(const std::filesystem::path& root = "/sys/fs/cgroup",
                          const std::filesystem::path& groups = "/proc/self/cgroup");

/// The bytes that can still be mapped under `ulimit -v` and `ulimit -d`.
double address_room();

/// The bytes that can be allocated within all these limits, and without swapping.
double memory_room();

/// For memory that is about to be filled: far fewer page faults, if the system has such pages.
void prefer_huge_pages(void* start, std::size_t bytes);

/// For memory that one thread is about to fill: all threads take its page faults first.
void touch_pages(void* start, std::size_t bytes);

/// Reserves room for so many values, with both of the above.
template <class T>
void reserve_pages(std::vector<T>& values, std::size_t count) {
  values.reserve(count);
  prefer_huge_pages(values.data(), count * sizeof(T));
  touch_pages(values.data() + values.size(), (count - values.size()) * sizeof(T));
}

}  // namespace sparseline
