#include "io/mapped_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/fail.hpp"

namespace sparseline::io {

MappedFile map_file(const std::filesystem::path& path) {
  std::error_code error;
  const std::size_t size = std::filesystem::file_size(path, error);
  if (error) fail("{}", error.message());
  if (size == 0) return {};
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) fail("{}", last_error());
  void* const start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
  close(file);
  if (start == MAP_FAILED) fail<SystemError>("{}: cannot be mapped into memory", path.string());
  return {{static_cast<const std::byte*>(start), size},
          {start, [size](void* mapped) { munmap(mapped, size); }}};
}

}  // namespace sparseline::io
