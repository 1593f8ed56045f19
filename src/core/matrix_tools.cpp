#include "core/matrix_tools.hpp"

#include <algorithm>
#include <atomic>
#include <numeric>
#include <ranges>

#include "core/fail.hpp"
#include "core/limits.hpp"
#include "core/numbers.hpp"
#include "core/parallel.hpp"

namespace sparseline {
namespace {

constexpr std::int64_t kValuesPerTask = 1 << 16;

/// A counting sort by row. `for_each` passes every entry to its argument. Each of `threads` reads
/// all the entries and places those of its own rows, since the scattered writes take the time.
template <class ForEach>
SparseMatrix sort_into_rows(std::int64_t rows, std::int64_t columns, int threads,
                            ForEach for_each) {
  check_shape(rows, columns);
  const auto in_parallel = [&](auto visit) {
    parallel_ranges(rows, 1 + rows / threads, [&](std::int64_t begin, std::int64_t end) {
      for_each([&](const Entry& entry) {
        if (entry.row >= begin && entry.row < end) visit(entry);
      });
    });
  };
  std::vector<std::int64_t> offsets(rows + 2);
  in_parallel([&](const Entry& entry) { ++offsets[entry.row + 2]; });
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  std::vector<std::int32_t> indices(offsets.back());
  std::vector<float> values(offsets.back());
  in_parallel([&](const Entry& entry) {
    const std::int64_t at = offsets[entry.row + 1]++;
    indices[at] = entry.column;
    values[at] = entry.value;
  });
  offsets.pop_back();
  return {columns, std::move(offsets), std::move(indices), std::move(values)};
}

}  // namespace

void check_shape(std::int64_t rows, std::int64_t columns) {
  if (rows < 0 || columns < 0 || rows > kMaxRows || columns > kMaxWidth) {
    fail("a {} x {} matrix is outside the limit of {} rows and {} columns", rows, columns, kMaxRows,
         kMaxWidth);
  }
}

SparseMatrix from_entries(std::int64_t rows, std::int64_t columns,
                          std::vector<std::vector<Entry>> pieces) {
  return sort_into_rows(rows, columns, thread_count(), [&](auto visit) {
    for (const auto& piece : pieces) std::ranges::for_each(piece, visit);
  });
}

SparseMatrix transposed(const SparseMatrix& matrix, std::span<const std::int32_t> row_of) {
  return sort_into_rows(matrix.columns(), matrix.rows(), 1, [&](auto visit) {
    for (std::int32_t row = 0; row < matrix.rows(); ++row) {
      const auto indices = matrix.indices(row);
      const auto values = matrix.values(row);
      for (std::size_t i = 0; i < indices.size(); ++i) {
        visit(Entry{row_of.empty() ? indices[i] : row_of[indices[i]], row, values[i]});
      }
    }
  });
}

SparseMatrix build_rows(std::int64_t rows, std::int64_t columns,
                        const std::function<void(std::int64_t, RowBuilder&)>& fill) {
  check_shape(rows, columns);
  constexpr std::int64_t kGrain = 128;
  std::vector<RowBuilder> pieces(ceil_div(rows, kGrain));
  std::vector<std::int64_t> offsets(rows + 1);
  parallel_ranges(rows, kGrain, [&](std::int64_t begin, std::int64_t end) {
    RowBuilder piece;
    for (std::int64_t row = begin; row < end; ++row) {
      const auto before = std::ssize(piece.values);
      fill(row, piece);
      offsets[row + 1] = std::ssize(piece.values) - before;
    }
    pieces[begin / kGrain] = std::move(piece);
  });
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  RowBuilder all;
  all.indices.reserve(offsets.back());
  all.values.reserve(offsets.back());
  for (RowBuilder& piece : pieces) {
    all.indices.insert(all.indices.end(), piece.indices.begin(), piece.indices.end());
    all.values.insert(all.values.end(), piece.values.begin(), piece.values.end());
    piece = {};
  }
  return {columns, std::move(offsets), std::move(all.indices), std::move(all.values)};
}

SparseMatrix with_values(const SparseMatrix& matrix, const std::function<float(float)>& change) {
  std::vector<float> values(matrix.nonzeros());
  std::ranges::transform(matrix.values(), values.begin(), change);
  return {matrix.columns(),
          {matrix.offsets().begin(), matrix.offsets().end()},
          {matrix.indices().begin(), matrix.indices().end()},
          std::move(values)};
}

SparseMatrix select_rows(const SparseMatrix& matrix, std::span<const std::int64_t> rows) {
  return build_rows(std::ssize(rows), matrix.columns(), [&](std::int64_t i, RowBuilder& builder) {
    const auto indices = matrix.indices(rows[i]);
    const auto values = matrix.values(rows[i]);
    for (std::size_t k = 0; k < indices.size(); ++k) builder.add(indices[k], values[k]);
  });
}

void copy_row(const SparseMatrix& matrix, std::int64_t row, std::span<float> dense) {
  std::ranges::fill(dense, 0.0F);
  const auto indices = matrix.indices(row);
  const auto values = matrix.values(row);
  for (std::size_t i = 0; i < indices.size(); ++i) dense[indices[i]] = values[i];
}

std::vector<float> to_dense(const SparseMatrix& matrix) {
  std::vector<float> dense(matrix.rows() * matrix.columns());
  for (std::int64_t row = 0; row < matrix.rows(); ++row) {
    copy_row(matrix, row, std::span(dense).subspan(row * matrix.columns(), matrix.columns()));
  }
  return dense;
}

bool fill_with_zeros(std::span<float> dense, const std::function<bool()>& meanwhile) {
  const std::int64_t size = std::ssize(dense);
  const auto fill = [&](std::int64_t begin, std::int64_t end) {
    std::ranges::fill(dense.subspan(begin, end - begin), 0.0F);
  };
  // With fewer values, zeros that turn out to be unwanted slow down what overwrites them.
  constexpr std::int64_t kLeastOverlapped = 1 << 22;
  if (size < kLeastOverlapped) {
    const bool wanted = meanwhile();
    if (wanted) parallel_ranges(size, kValuesPerTask, fill);
    return wanted;
  }
  // Threads take long runs, since those that meet in a new huge page each pay for clearing it.
  constexpr std::int64_t kRun = 16 * kValuesPerTask;
  std::atomic<bool> wanted = true;
  std::atomic<std::int64_t> taken = 0;
  parallel_shares(thread_count(), [&](std::int64_t share) {
    if (share == 0) wanted = meanwhile();
    for (std::int64_t run = 0; wanted && (run = taken.fetch_add(kRun)) < size;) {
      for (std::int64_t i = run; wanted && i < std::min(size, run + kRun); i += kValuesPerTask) {
        fill(i, std::min(size, i + kValuesPerTask));
      }
    }
  });
  return wanted;
}

// The rows whose places lie past all that have yet to move can move together.
void spread_rows(std::span<float> dense, std::int64_t width, std::int64_t count,
                 const std::function<std::int64_t(std::int64_t)>& place_of) {
  const auto row = [&](std::int64_t i) { return dense.subspan(i * width, width); };
  while (count > 0 && place_of(count - 1) >= count) {
    const auto waiting = std::views::iota(std::int64_t{0}, count);
    const std::int64_t first = *std::ranges::lower_bound(waiting, count, {}, std::cref(place_of));
    parallel_ranges(count - first, 1 + kValuesPerTask / width,
                    [&](std::int64_t begin, std::int64_t end) {
                      for (std::int64_t i = first + begin; i < first + end; ++i) {
                        std::ranges::swap_ranges(row(i), row(place_of(i)));
                      }
                    });
    count = first;
  }
}

}  // namespace sparseline
