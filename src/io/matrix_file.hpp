#pragma once

#include <filesystem>

#include "io/output_file.hpp"
#include "io/reader.hpp"
#include "io/triples.hpp"
#include "sparseline/matrix.hpp"

namespace sparseline::io {

/// Reads the current member as triples, Matrix Market or .npy, whichever its content is.
SparseMatrix read_matrix(Reader& reader, const MatrixHints& hints);

/// Reads a file that holds one matrix: any of the above, compressed or not, or SciPy's .npz.
SparseMatrix read_matrix(const std::filesystem::path& path, const MatrixHints& hints);

using MatrixWriter = void (*)(OutputFile&, const SparseMatrix&);

/// The writer for the path's extension: .tsv, .mtx, .npy or .npz.
MatrixWriter matrix_writer(const std::filesystem::path& path);

void write_matrix(const std::filesystem::path& path, const SparseMatrix& matrix);

}  // namespace sparseline::io
