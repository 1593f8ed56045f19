#include "chain/cuda/run/live_rows.hpp"

#include <algorithm>

namespace sparseline::cuda {

void LiveRows::reserve(std::int32_t rows) {
  if (rows <= reserved_) return;
  reserved_ = -1;
  fetched_.resize(rows);
  rows_.reserve(rows);
  staged_.reserve(rows);
  reach_.reserve(rows);
  lifetimes_.reserve(rows);
  flags_.reserve(rows);
  scratch_bytes_ = std::max(scratch_bytes_, compaction_scratch_bytes(rows));
  scratch_.reserve(scratch_bytes_);
  reserved_ = rows;
}

void LiveRows::restart(std::int32_t rows, bool listed) {
  input_rows_ = bound_ = rows;
  exact_ = true;
  gapped_ = false;
  if (listed) list_all_rows({stream_.get(), target_}, view(), lists());
}

void LiveRows::compact(int least) {
  tells_host_ = compact_rows({stream_.get(), target_}, view(), least, lists());
  had_gaps_ = gapped_;
  gapped_ = true;
  exact_ = false;
}

void LiveRows::settle() {
  std::int32_t* const count = lists().host_count;
  if (!tells_host_) stream_.copy(count, count_.get(), sizeof *count);
  stream_.wait();
  if (*count == bound_) gapped_ = had_gaps_;
  bound_ = *count;
  exact_ = true;
}

std::span<const RowSource> LiveRows::fetch() {
  if (!exact_) settle();
  if (bound_ == 0) return {};
  stream_.copy(fetched_.data(), rows_.get(), bound_ * sizeof(RowSource));
  stream_.wait();
  return std::span(fetched_).first(bound_);
}

RowSet LiveRows::view() const {
  return {bound_, exact_ ? nullptr : count_.get(), gapped_ ? rows_.get() : nullptr, reach_.get()};
}

std::vector<std::int32_t> LiveRows::numbers() const {
  std::vector<std::int32_t> numbers(bound_);
  std::ranges::transform(stream_.download(rows_.get(), bound_), numbers.begin(),
                         &RowSource::number);
  return numbers;
}

RowLists LiveRows::lists() const {
  return {rows_.get(),      count_.get(),  static_cast<std::int32_t*>(host_count_.get()),
          lifetimes_.get(), staged_.get(), flags_.get(),
          scratch_.get(),   scratch_bytes_};
}

}  // namespace sparseline::cuda
