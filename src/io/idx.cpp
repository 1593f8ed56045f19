#include "io/idx.hpp"

#include "core/fail.hpp"
#include "io/reader.hpp"

namespace sparseline::io {

IdxArray read_idx(const std::filesystem::path& path) {
  Reader reader = Reader::single(path);
  std::string header;
  reader.append(header, 4);
  if (header.size() < 4 || !header.starts_with(std::string_view("\0\0\x08", 3))) {
    fail("{}: is not an IDX file of bytes", reader.name());
  }
  IdxArray array;
  double promised = 1;
  for (int dimension = 0; dimension < static_cast<unsigned char>(header[3]); ++dimension) {
    std::string big_endian;
    if (!reader.append(big_endian, 4)) fail("{}: the header is cut off", reader.name());
    std::int64_t size = 0;
    for (const unsigned char byte : big_endian) size = size * 256 + byte;
    array.shape.push_back(size);
    promised *= static_cast<double>(size);
  }
  array.bytes = reader.read_all();
  if (static_cast<double>(array.bytes.size()) != promised) {
    fail("{}: the header promises {} bytes but the file holds {}", reader.name(), promised,
         array.bytes.size());
  }
  return array;
}

}  // namespace sparseline::io
