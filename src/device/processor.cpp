#include "device/processor.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <optional>

#include "core/resources.hpp"

namespace sparseline::device {
namespace {

std::optional<std::string> proc_entry(const char* file, std::string_view key) {
  std::ifstream entries(file);
  for (std::string line; std::getline(entries, line);) {
    const std::size_t colon = line.find(": ");
    if (line.starts_with(key) && colon != std::string::npos) return line.substr(colon + 2);
  }
  return std::nullopt;
}

}  // namespace

std::string processor_name() { return proc_entry("/proc/cpuinfo", "model name").value_or("CPU"); }

std::string describe_processor(std::string_view instruction_set, int threads) {
  return fmt::format("{}, {}, {} thread{}", processor_name(), instruction_set, threads,
                     threads == 1 ? "" : "s");
}

bool processor_has(std::string_view flag) {
  static const std::string flags =
      fmt::format(" {} ", proc_entry("/proc/cpuinfo", "flags").value_or(""));
  return flags.find(fmt::format(" {} ", flag)) != std::string::npos;
}

double processor_clock() {
  return 1e6 * std::stod(proc_entry("/proc/cpuinfo", "cpu MHz").value_or("3000"));
}

double cache_bytes(int level) {
  constexpr std::array kNames{_SC_LEVEL1_DCACHE_SIZE, _SC_LEVEL2_CACHE_SIZE, _SC_LEVEL3_CACHE_SIZE};
  constexpr std::array kTypical{32 << 10, 512 << 10, 32 << 20};
  // In a virtual machine, sysconf may add up all the caches of the host's processor.
  static const std::array<double, 4> listed = [] {
    std::array<double, 4> bytes{};
    std::error_code absent;
    for (const auto& cache :
         std::filesystem::directory_iterator("/sys/devices/system/cpu/cpu0/cache", absent)) {
      std::size_t its_level = 0;
      std::string type;
      double kibibytes = 0;
      std::ifstream(cache.path() / "level") >> its_level;
      std::ifstream(cache.path() / "type") >> type;
      std::ifstream(cache.path() / "size") >> kibibytes;
      if (its_level < bytes.size() && type != "Instruction") bytes[its_level] = 1024 * kibibytes;
    }
    return bytes;
  }();
  if (listed.at(level) > 0) return listed.at(level);
  const auto reported = static_cast<double>(sysconf(kNames.at(level - 1)));
  return reported > 0 ? reported : kTypical.at(level - 1);
}

double available_memory() { return memory_room(); }

}  // namespace sparseline::device
