#pragma once

#include <filesystem>

#include "io/output_file.hpp"
#include "io/reader.hpp"
#include "io/triples.hpp"
#include "sparseline/io.hpp"

namespace sparseline::io {

/// Reads the current member in whichever format docs/formats.md gives for its content and name.
SparseMatrix read_matrix(Reader& reader, const MatrixHints& hints);

/// Reads a file that holds one matrix: any of the above, compressed or not, or SciPy's .npz.
SparseMatrix read_matrix(const std::filesystem::path& path, const MatrixHints& hints);

/// read_input() in its two steps: all the rows, and those of them that the options ask for.
/// `npz` is the file's matrix, if an EarlyNpz has read it.
SparseMatrix read_whole_input(const std::filesystem::path& path, std::int64_t columns,
                              const ReadOptions& options,
                              const std::optional<SparseMatrix>& npz = {});
SparseMatrix rows_asked_for(const SparseMatrix& input, const std::filesystem::path& path,
                            const ReadOptions& options);

/// Reads one row or one column of numbers, such as biases.
std::vector<float> read_values(const std::filesystem::path& path);

using MatrixWriter = void (*)(OutputFile&, const SparseMatrix&);

/// The writer for the path's extension: .tsv, .csv, .mtx, .npy or .npz.
MatrixWriter matrix_writer(const std::filesystem::path& path);

void write_matrix(const std::filesystem::path& path, const SparseMatrix& matrix);

}  // namespace sparseline::io
