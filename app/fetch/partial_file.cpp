#include "fetch/partial_file.hpp"

#include <fmt/format.h>

#include <fstream>
#include <system_error>
#include <utility>

#include "io/output_file.hpp"

namespace sparseline::fetch {

PartialFile::PartialFile(std::filesystem::path target)
    : target_(std::move(target)),
      part_(target_.string() + ".part"),
      version_(target_.string() + ".version"),
      file_(open_to_append(part_)),
      size_(static_cast<std::int64_t>(file_size(part_))) {
  if (std::ifstream version(version_); version >> full_size_) {
    std::getline(version >> std::ws, validator_);
  } else {
    clear();
  }
}

PartialFile::~PartialFile() {
  if (size_ > 0) return;
  std::error_code ignored;
  remove(part_, ignored);
  remove(version_, ignored);
}

bool PartialFile::can_resume() const {
  const bool has_checksum = target_.extension() == ".gz";
  return !validator_.empty() || has_checksum;
}

bool PartialFile::is_continued_by(const Reply& reply) const {
  // Some servers honour Range and ignore If-Range.
  return reply.offset == size_ && (reply.validator.empty() || reply.validator == validator_) &&
         (full_size_ == 0 || reply.file_size == full_size_);
}

void PartialFile::clear() {
  resize_file(part_, 0);
  size_ = 0;
  full_size_ = 0;
  validator_.clear();
}

void PartialFile::expect(const Reply& reply) {
  full_size_ = reply.file_size;
  room_for_rest().require();
  if (size_ > 0) return;
  validator_ = reply.validator;
  try {
    io::OutputFile version(version_);
    version.print("{} {}\n", full_size_, validator_);
    version.commit();
  } catch (const Error& error) {
    room_for_rest().fail_with(error.what());
  }
}

void PartialFile::append(std::string_view bytes) {
  const std::size_t written = std::fwrite(bytes.data(), 1, bytes.size(), file_.get());
  size_ += static_cast<std::int64_t>(written);
  if (written == bytes.size()) return;
  const std::string cause = last_error();
  room_for_rest().fail_with(fmt::format("{}: writing failed: {}", part_.string(), cause));
}

void PartialFile::finish() {
  rename(part_, target_);
  remove(version_);
}

Room PartialFile::room_for_rest() const {
  return {target_.parent_path(), (size_ > 0 ? "the rest of " : "") + target_.filename().string(),
          full_size_ - size_};
}

}  // namespace sparseline::fetch
