// The list of live rows. Compaction moves no activations: the next step reads across the gaps.

#include <cub/device/device_select.cuh>

#include "backends/cuda/kernels/launch.cuh"
#include "core/numbers.hpp"

namespace sparseline::cuda {
namespace {

__global__ void list_rows(const Live live, const RowLists lists) {
  const auto row = static_cast<int>(thread_in_grid());
  if (row >= live.bound) return;
  lists.rows[row] = {row, row};
  lists.lifetimes[row] = live.reach[row] = 0;
}

__global__ void flag_rows(const Live live, int least, const RowLists lists) {
  const auto row = static_cast<int>(thread_in_grid());
  if (row >= live.bound) return;
  const bool listed = row < count_of(live);
  const int reach = live.reach[row];
  const int number = lists.rows[row].number;
  live.reach[row] = 0;
  lists.flags[row] = listed && reach >= least ? 1 : 0;
  lists.staged[row] = {place_of(live, row), number};
  if (listed) lists.lifetimes[number] = max(lists.lifetimes[number], reach);
}

void select_flagged(RowLists& lists, std::int32_t rows, cudaStream_t stream) {
  device::check(cub::DeviceSelect::Flagged(lists.scratch, lists.scratch_bytes, lists.staged,
                                           lists.flags, lists.rows, lists.count, rows, stream));
}

}  // namespace

std::size_t compaction_scratch_bytes(std::int32_t rows) {
  RowLists query{};
  select_flagged(query, rows, nullptr);
  return query.scratch_bytes;
}

void list_all_rows(const Context& context, const Live& live, const RowLists& lists) {
  launch(context, {ceil_div(live.bound, kUsualThreads), kUsualThreads}, list_rows, live, lists);
}

void compact(const Context& context, const Live& live, int least, const RowLists& lists) {
  launch(context, {ceil_div(live.bound, kUsualThreads), kUsualThreads}, flag_rows, live, least,
         lists);
  RowLists copy = lists;
  select_flagged(copy, live.bound, context.stream);
}

}  // namespace sparseline::cuda
