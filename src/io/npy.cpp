#include "io/npy.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <ranges>
#include <regex>
#include <utility>

#include "core/element.hpp"
#include "core/fail.hpp"
#include "core/matrix_tools.hpp"
#include "core/numbers.hpp"
#include "core/resources.hpp"
#include "io/elements.hpp"
#include "io/fields.hpp"

namespace sparseline::io {
namespace {

static_assert(std::endian::native == std::endian::little, "binary files are read as they lie");

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::size_t kLongestNpyHeader = 4096;

template <class T>
void fill(Reader& reader, std::span<T> values) {
  const std::span bytes(reinterpret_cast<char*>(values.data()), values.size_bytes());
  if (reader.read(bytes) < bytes.size()) fail("{}: the array is cut off", reader.name());
}

std::string read_exactly(Reader& reader, std::size_t count) {
  std::string bytes(count, '\0');
  fill<char>(reader, bytes);
  return bytes;
}

/// Grows in steps that end at `all`, so that the last copies little.
template <class T>
void make_room(std::vector<T>& values, std::int64_t needed, std::int64_t all) {
  constexpr int kGrowth = 16;
  while (all / kGrowth >= needed) all /= kGrowth;
  reserve_pages(values, all);
}

/// Reads in pieces, so that a header which promises too much costs no memory.
template <class Stored, class T>
std::vector<T> convert(Reader& reader, std::int64_t count) {
  const std::int64_t longest_piece = reader.reads_in_parallel() ? 1 << 23 : 1 << 15;
  if (count > reader.most_bytes() / std::int64_t{sizeof(Stored)}) {
    fail("{}: the array is cut off: the header promises {} values, more than the file can hold",
         reader.name(), count);
  }
  std::vector<T> values;
  std::vector<Stored> staged;  // NOLINT(misc-const-correctness): other types go through it.
  while (std::ssize(values) < count) {
    const std::int64_t done = std::ssize(values);
    const std::int64_t piece = std::min(longest_piece, count - done);
    if (std::cmp_greater(done + piece, values.capacity())) make_room(values, done + piece, count);
    values.resize(done + piece);
    if constexpr (std::is_same_v<Stored, T>) {
      fill(reader, std::span(values).subspan(done));
    } else {
      staged.resize(piece);
      fill<Stored>(reader, staged);
      std::ranges::transform(staged, &values[done], [&](Stored stored) {
        if constexpr (std::is_integral_v<T> && std::is_integral_v<Stored>) {
          if (!std::in_range<T>(stored)) fail("{}: index {} is too large", reader.name(), stored);
        }
        return static_cast<T>(+stored);
      });
    }
  }
  return values;
}

}  // namespace

bool is_npy(Reader& reader) { return reader.peek(kMagic.size()) == kMagic; }

NpyHeader read_npy_header(Reader& reader) {
  if (!is_npy(reader)) fail("{}: is not a NumPy array", reader.name());
  const char version = read_exactly(reader, kMagic.size() + 2)[kMagic.size()];
  const std::string size_bytes = read_exactly(reader, version == 1 ? 2 : 4);
  std::uint32_t size = 0;
  std::memcpy(&size, size_bytes.data(), size_bytes.size());
  if (size > kLongestNpyHeader) fail("{}: the array's header is too long", reader.name());
  const std::string text = read_exactly(reader, size);
  const auto find = [&](const char* pattern) {
    std::smatch match;
    if (!std::regex_search(text, match, std::regex(pattern))) {
      fail("{}: the header does not describe a plain array", reader.name());
    }
    return match[1].str();
  };
  NpyHeader header{.type = find(R"('descr': *'([^']*)')"),
                   .column_major = find(R"('fortran_order': *(True|False))") == "True",
                   .shape = {}};
  const std::string shape = find(R"('shape': *\(([0-9, ]*)\))");
  Fields sizes;
  split(shape, ',', sizes);
  for (const Field& field : sizes) {
    header.shape.push_back(within(reader.name(), [&] { return to_integer(field); }));
  }
  return header;
}

template <class T>
std::vector<T> read_npy_values(Reader& reader, const NpyHeader& header) {
  const std::int64_t count = within(reader.name(), [&] { return element_count(header.shape); });
  const std::string& type = header.type;
  if constexpr (std::is_floating_point_v<T>) {
    if (type == "<f4") return convert<float, T>(reader, count);
    if (type == "<f8") return convert<double, T>(reader, count);
    if (type == "<f2") {
      auto values = convert<std::uint16_t, T>(reader, count);
      for (T& value : values) value = from_half(static_cast<std::uint16_t>(value));
      return values;
    }
  }
  if (type == "|b1" || type == "|u1") return convert<std::uint8_t, T>(reader, count);
  if (type == "|i1") return convert<std::int8_t, T>(reader, count);
  if (type == "<i2") return convert<std::int16_t, T>(reader, count);
  if (type == "<u2") return convert<std::uint16_t, T>(reader, count);
  if (type == "<i4") return convert<std::int32_t, T>(reader, count);
  if (type == "<u4") return convert<std::uint32_t, T>(reader, count);
  if (type == "<i8") return convert<std::int64_t, T>(reader, count);
  if (type == "<u8") return convert<std::uint64_t, T>(reader, count);
  fail("{}: arrays of type {} are not supported; save it as {}", reader.name(), shown(type),
       std::is_floating_point_v<T> ? "float32" : "int64");
}

template std::vector<float> read_npy_values(Reader&, const NpyHeader&);
template std::vector<std::int32_t> read_npy_values(Reader&, const NpyHeader&);
template std::vector<std::int64_t> read_npy_values(Reader&, const NpyHeader&);

SparseMatrix read_npy(Reader& reader, const NpyHeader& header) {
  if (header.shape.empty()) fail("{}: holds one number, but a matrix is needed", reader.name());
  const bool one_row = header.shape.size() == 1;
  const auto row_shape = std::span(header.shape).subspan(one_row ? 0 : 1);
  const std::int64_t rows = one_row ? 1 : header.shape.front();
  const std::int64_t columns = within(reader.name(), [&] { return element_count(row_shape); });
  within(reader.name(), [&] { check_shape(rows, columns); });
  const auto values = read_npy_values<float>(reader, header);
  if (!header.column_major) return SparseMatrix::from_dense(rows, columns, values);
  // In Fortran's order the first index runs fastest, also within a row.
  std::vector<std::int64_t> starts(columns);
  for (std::int64_t column = 0; column < columns; ++column) {
    std::int64_t rest = column;
    for (const std::int64_t size : std::views::reverse(row_shape)) {
      starts[column] = starts[column] * size + rest % size;
      rest /= size;
    }
  }
  return build_rows(rows, columns, [&](std::int64_t row, RowBuilder& builder) {
    for (std::int32_t column = 0; column < columns; ++column) {
      builder.add(column, values[starts[column] * rows + row]);
    }
  });
}

std::string npy_header(std::string_view type, const std::vector<std::int64_t>& shape) {
  std::string text = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                 type, fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  // The values start at a multiple of 64 bytes.
  const std::size_t prefix = kMagic.size() + 4;
  text.resize(round_up(prefix + text.size() + 1, 64) - prefix - 1, ' ');
  text += '\n';
  return std::string(kMagic) + '\1' + '\0' + static_cast<char>(text.size() % 256) +
         static_cast<char>(text.size() / 256) + text;
}

void write_npy(OutputFile& file, const SparseMatrix& matrix) {
  file.write(npy_header("<f4", {matrix.rows(), matrix.columns()}));
  std::vector<float> dense(matrix.columns());
  for (std::int64_t row = 0; row < matrix.rows(); ++row) {
    copy_row(matrix, row, dense);
    file.write_array<float>(dense);
  }
}

}  // namespace sparseline::io
