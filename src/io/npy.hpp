#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "io/output_file.hpp"
#include "io/reader.hpp"
#include "sparseline/matrix.hpp"

namespace sparseline::io {

/// The start of a NumPy array file.
struct NpyHeader {
  std::string type;  ///< Such as "<f4".
  bool column_major = false;
  std::vector<std::int64_t> shape;
};

bool is_npy(Reader& reader);

NpyHeader read_npy_header(Reader& reader);

/// Reads the numbers that follow the header, converted to T: float, int32_t or int64_t.
template <class T>
std::vector<T> read_npy_values(Reader& reader, const NpyHeader& header);

/// Reads the array that follows the header. The first dimension counts rows, unless it is the only.
SparseMatrix read_npy(Reader& reader, const NpyHeader& header);

/// Writes a dense float32 array.
void write_npy(OutputFile& file, const SparseMatrix& matrix);

/// Whether the reader is at an array in an archive.
bool is_npz(Reader& reader);

/// Reads what scipy.sparse.save_npz writes, or numpy.savez of one array, starting at the archive's
/// first member.
SparseMatrix read_npz(Reader& reader);

/// The shape that such a file gives for its sparse matrix, if that is found without reading the
/// rest. Otherwise it is empty.
std::vector<std::int64_t> peek_npz_shape(const std::filesystem::path& path);

/// Writes what scipy.sparse.load_npz reads, without compression.
void write_npz(OutputFile& file, const SparseMatrix& matrix);

/// The bytes that stand before an array's values.
std::string npy_header(std::string_view type, const std::vector<std::int64_t>& shape);

}  // namespace sparseline::io
