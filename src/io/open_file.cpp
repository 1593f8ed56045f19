#include "io/open_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "core/fail.hpp"
#include "core/interrupt.hpp"

namespace sparseline::io {

OpenFile::OpenFile(const std::filesystem::path& path)
    : descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (descriptor_ < 0) fail("{}", last_error());
  first_version_ = version();
}

OpenFile::~OpenFile() { close(descriptor_); }

std::array<std::int64_t, 3> OpenFile::version() const {
  struct stat status{};
  fstat(descriptor_, &status);
  return {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

void OpenFile::read(std::int64_t offset, std::span<std::byte> bytes) const {
  constexpr std::size_t kPiece = std::size_t{64} << 20U;
  while (!bytes.empty()) {
    poll_interrupt();
    const auto count = pread(descriptor_, bytes.data(), std::min(kPiece, bytes.size()), offset);
    if (count < 0) fail("{}", last_error());
    if (count == 0 || has_changed()) fail("the file changed while it was read");
    bytes = bytes.subspan(count);
    offset += count;
  }
}

}  // namespace sparseline::io
