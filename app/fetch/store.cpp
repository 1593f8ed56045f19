#include "fetch/store.hpp"

#include <sys/file.h>
#include <unistd.h>

#include <system_error>
#include <utility>

#include "core/fail.hpp"
#include "fetch/download.hpp"

namespace sparseline::fetch {
namespace {

/// The kernel frees the lock however the program ends.
OpenFile lock_folder(const std::filesystem::path& downloads, const Settings& settings) {
  const std::string name = settings.folder.string();
  std::error_code error;
  create_directories(downloads, error);
  if (error == std::errc::no_space_on_device) fail<SystemError>("{}: {}", name, error.message());
  if (error) fail("{}: cannot be written: {}", name, error.message());
  OpenFile lock = open_to_append(downloads / "lock");
  if (flock(fileno(lock.get()), LOCK_EX | LOCK_NB) == 0) return lock;
  if (errno == EWOULDBLOCK) settings.warn(name + ": waiting for another fetch to finish");
  if (flock(fileno(lock.get()), LOCK_EX) != 0) {
    fail<SystemError>("{}: cannot be locked: {}", name, last_error());
  }
  return lock;
}

}  // namespace

Store::Store(Settings settings)
    : settings_(std::move(settings)),
      downloads_(settings_.folder / "sparseline-downloads"),
      scratch_(downloads_ / "scratch"),
      lock_(lock_folder(downloads_, settings_)) {
  remove_all(scratch_);
  create_directory(scratch_);
}

Store::~Store() {
  std::error_code ignored;
  remove_all(scratch_, ignored);
}

bool Store::has(const std::filesystem::path& result, const Read& check) const {
  if (!exists(result)) return false;
  if (is_directory(result)) fail("{}: is a folder, but a file is needed", result.string());
  settings_.progress(0, "checking " + result.filename().string());
  try {
    check(result);
    return true;
  } catch (const InputError& error) {
    settings_.warn(fmt::format("{}; fetching it again", error.what()));
    return false;
  }
}

std::filesystem::path Store::get(const std::string& remote, const Read& read) {
  const std::string& base = settings_.base_url;
  std::filesystem::path file = downloads_ / std::filesystem::path(remote).filename();
  if (!exists(file)) download(base + (base.ends_with('/') ? "" : "/") + remote, file, settings_);
  settings_.progress(0, "reading " + file.filename().string());
  try {
    read(file);
  } catch (const InputError& error) {
    remove(file);
    fail("{}; the download was removed", error.what());
  }
  return file;
}

void publish(const std::filesystem::path& file, const std::filesystem::path& result) {
  const OpenFile written = open_to_append(file);
  if (fsync(fileno(written.get())) != 0) {
    fail<SystemError>("{}: writing failed: {}", result.string(), last_error());
  }
  rename(file, result);
}

}  // namespace sparseline::fetch
