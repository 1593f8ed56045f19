#include "fetch/disk.hpp"

#include <system_error>
#include <utility>

#include "core/fail.hpp"
#include "core/units.hpp"

namespace sparseline::fetch {

OpenFile open_to_append(const std::filesystem::path& path) {
  OpenFile file(std::fopen(path.c_str(), "abe"), std::fclose);
  if (!file) {
    fail<SystemError>("{}: cannot be written: {}", path.string(), last_error());
  }
  std::setvbuf(file.get(), nullptr, _IONBF, 0);
  return file;
}

void Room::require() const {
  const std::filesystem::space_info space = std::filesystem::space(folder);
  // Some network file systems report no size at all.
  if (space.capacity > 0 && std::cmp_less(space.available, bytes)) {
    fail_with(folder.string() + ": the disk is too full");
  }
}

void Room::fail_with(std::string_view cause) const {
  const auto available = static_cast<double>(std::filesystem::space(folder).available);
  fail<SystemError>("{}; {} needs {}, and {} is free", cause, purpose,
                    bytes > 0 ? with_unit(static_cast<double>(bytes), "B") : "more room",
                    with_unit(available, "B"));
}

}  // namespace sparseline::fetch
