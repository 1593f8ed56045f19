#include "io/output_file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <system_error>
#include <utility>

#include "core/fail.hpp"
#include "io/snapshot.hpp"

namespace sparseline::io {
namespace {

namespace fs = std::filesystem;

/// A hidden name, which no reader takes for a layer.
fs::path temporary_beside(const fs::path& target) {
  static std::atomic<int> serial = 0;
  return target.parent_path() / fmt::format(".sparseline-{}-{}.partial", getpid(), serial++);
}

/// A pipe, a device, or the file behind /dev/stdout. A rename would replace it.
bool is_stream(const fs::path& path) {
  std::error_code absent;
  return fs::is_other(path, absent) || fs::equivalent(path, "/dev/stdout", absent) ||
         fs::equivalent(path, "/dev/stderr", absent);
}

std::string path_of(int descriptor) { return fmt::format("/proc/self/fd/{}", descriptor); }

}  // namespace

fs::path destination_of(const fs::path& path) {
  constexpr int kMaxLinks = 40;  // As in Linux.
  fs::path found = fs::absolute(path);
  for (int links = 0; links < kMaxLinks; ++links) {
    std::error_code error;
    found = fs::weakly_canonical(found, error);
    // A pipe or a deleted file that is open as /dev/stdin has no other name.
    if (std::error_code absent; error && fs::exists(path, absent)) return fs::absolute(path);
    if (error) fail("{}: {}", path.string(), error.message());
    if (!found.has_filename()) found = found.parent_path();
    if (!fs::is_symlink(found)) return found;
    found = found.parent_path() / fs::read_symlink(found);
  }
  fail("{}: Too many levels of symbolic links", path.string());
}

OutputFile::OutputFile(fs::path target) : target_(std::move(target)) {
  if (std::error_code ignored; is_directory(target_, ignored))
    fail("{}: is a folder, but a file is needed", target_.string());
  if (is_stream(target_)) {
    file_ = std::fopen(target_.c_str(), "abe");
  } else {
    resolved_ = destination_of(target_);
    temporary_ = temporary_beside(resolved_);
    // A file with no name leaves nothing behind a killed process. Network file systems have none.
    const int nameless =
        open(resolved_.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
    is_nameless_ = nameless >= 0 && fs::exists(path_of(nameless));
    if (nameless >= 0 && !is_nameless_) close(nameless);
    file_ = is_nameless_ ? fdopen(nameless, "wb") : std::fopen(temporary_.c_str(), "wbe");
  }
  if (file_ == nullptr) fail("{}: cannot be written: {}", target_.string(), last_error());
}

OutputFile::~OutputFile() {
  if (file_ != nullptr) std::fclose(file_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void OutputFile::write(std::string_view bytes) {
  if (bytes.empty()) return;
  if (std::fwrite(bytes.data(), 1, bytes.size(), file_) != bytes.size()) fail_writing();
}

void OutputFile::flush() {
  if (std::fflush(file_) != 0) fail_writing();
}

void OutputFile::commit() {
  require_mapped_files_unchanged();
  flush();
  if (struct stat old{}; !temporary_.empty() && stat(resolved_.c_str(), &old) == 0)
    fchmod(fileno(file_), old.st_mode);
  if (is_nameless_) {
    unlink(temporary_.c_str());  // Of a killed process that had the same number.
    if (linkat(AT_FDCWD, path_of(fileno(file_)).c_str(), AT_FDCWD, temporary_.c_str(),
               AT_SYMLINK_FOLLOW) != 0)
      fail_writing();
  }
  if (std::fclose(std::exchange(file_, nullptr)) != 0) fail_writing();
  if (temporary_.empty()) return;
  if (std::rename(temporary_.c_str(), resolved_.c_str()) != 0) fail_writing();
  temporary_.clear();
}

void OutputFile::fail_writing() const {
  fail<SystemError>("{}: writing failed: {}", target_.string(), last_error());
}

void commit_together(std::initializer_list<std::optional<OutputFile>*> files) {
  for (const auto step : {&OutputFile::flush, &OutputFile::commit}) {
    for (std::optional<OutputFile>* const file : files) {
      if (file->has_value()) (file->value().*step)();
    }
  }
}

GrowingFile::GrowingFile(const fs::path& target)
    : name_(target),
      descriptor_(open(target.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) fail("{}: cannot be written: {}", name_, last_error());
}

GrowingFile::~GrowingFile() { close(descriptor_); }

void GrowingFile::append(std::string_view record) {
  for (std::string_view rest = record; !rest.empty();) {
    const auto written = ::write(descriptor_, rest.data(), rest.size());
    if (written < 0) {
      const std::string cause = last_error();
      std::ignore = ftruncate(descriptor_, size_);
      fail<SystemError>("{}: writing failed: {}", name_, cause);
    }
    rest.remove_prefix(written);
  }
  size_ += std::ssize(record);
}

OutputFolder::OutputFolder(const fs::path& target) : target_(destination_of(target)) {
  if (fs::exists(target_) && !(fs::is_directory(target_) && fs::is_empty(target_))) {
    fail("{}: already exists; name a new or empty folder", target.string());
  }
  // Each call for a target has the same name, and the lock tells whether the last one still lives.
  temporary_ = target_.parent_path() /
               (".sparseline-" + target_.filename().string().substr(0, 200) + ".partial");
  std::error_code error;
  fs::create_directories(temporary_, error);
  if (error) fail("{}: cannot be written: {}", target.string(), error.message());
  lock_ = open(temporary_.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (lock_ < 0) fail("{}: cannot be written: {}", target.string(), last_error());
  if (flock(lock_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    close(lock_);
    fail("{}: another process is writing it", target.string());
  }
  for (const auto& left : fs::directory_iterator(temporary_)) fs::remove_all(left);
}

OutputFolder::~OutputFolder() {
  std::error_code ignored;
  if (!temporary_.empty()) fs::remove_all(temporary_, ignored);
  close(lock_);
}

void OutputFolder::commit() {
  fs::rename(temporary_, target_);
  temporary_.clear();
}

}  // namespace sparseline::io
