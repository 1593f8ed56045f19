#include "report/provenance.hpp"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <nettle/sha2.h>
#include <sys/utsname.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "core/fail.hpp"
#include "core/version.hpp"
#include "device/processor.hpp"

namespace sparseline::report {
namespace {

#ifdef __clang__
constexpr std::string_view kCompiler = __VERSION__;
#else
constexpr std::string_view kCompiler = "GCC " __VERSION__;
#endif

/// Returns the file's size.
std::int64_t add_to_hash(const std::filesystem::path& path, sha256_ctx& hash) {
  std::ifstream file(path, std::ios::binary);
  std::vector<char> piece(std::size_t{1} << 16U);
  std::int64_t bytes = 0;
  while (file) {
    file.read(piece.data(), std::ssize(piece));
    sha256_update(&hash, file.gcount(), reinterpret_cast<const std::uint8_t*>(piece.data()));
    bytes += file.gcount();
  }
  if (!file.eof()) fail("{}: {}", path.string(), last_error());
  return bytes;
}

}  // namespace

nlohmann::ordered_json provenance(const std::string& command) {
  utsname system{};
  uname(&system);
  return {{"date", fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr)))},
          {"version", kVersion},
          {"compiler", kCompiler},
          {"host", fmt::format("{}; {} {} {}", device::processor_name(), system.sysname,
                               system.release, system.machine)},
          {"command", command}};
}

nlohmann::ordered_json identify(const std::filesystem::path& path,
                                std::span<const std::filesystem::path> parts) {
  nlohmann::ordered_json identity{{"path", path.string()}};
  if (is_other(path)) return identity;
  sha256_ctx hash{};
  sha256_init(&hash);
  std::int64_t bytes = is_directory(path) ? 0 : add_to_hash(path, hash);
  for (const auto& part : parts) bytes += add_to_hash(part, hash);
  std::array<std::uint8_t, SHA256_DIGEST_SIZE> digest{};
  sha256_digest(&hash, digest.size(), digest.data());
  identity["bytes"] = bytes;
  identity["sha256"] = fmt::format("{:02x}", fmt::join(digest, ""));
  return identity;
}

Facts setting_facts(const nlohmann::ordered_json& provenance) {
  const auto text = [&](const char* key) { return provenance[key].get<std::string>(); };
  return {
      {"date", text("date")},
      {"software", fmt::format("Sparseline {}, built by {}", text("version"), text("compiler"))},
      {"host", text("host")}};
}

Facts file_facts(const nlohmann::ordered_json& files) {
  Facts facts;
  for (const auto& [role, file] : files.items()) {
    facts.emplace_back(role, fmt::format("{}, SHA-256 {}", file.value("path", ""),
                                         file.value("sha256", "unknown, as it is a pipe")));
  }
  return facts;
}

}  // namespace sparseline::report
