#include "chain/runner.hpp"

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include "chain/planner.hpp"
#include "core/fail.hpp"
#include "core/matrix_tools.hpp"
#include "core/meaning.hpp"
#include "core/parallel.hpp"
#include "measure/timer.hpp"

namespace sparseline {
namespace {

/// With fewer layers to spare a dead row, a dense call would lose more by counting than it gains.
constexpr int kLeastDroppingLayers = 24;

std::unique_ptr<Backend> make_backend(const EngineOptions& options, const Choices& choices,
                                      const Team& team) {
  if (options.device == Device::automatic) throw std::logic_error("a runner needs a device");
  check_arithmetic(options);
  if (options.device == Device::cuda) return make_cuda_backend(options, choices, team.devices);
  if (options.precision == Precision::fp16) fail("fp16 runs only on the device cuda");
  return options.device == Device::cpu ? make_cpu_backend(options, choices)
                                       : make_reference_backend();
}

/// The most workers on one device.
std::int64_t crowding(const std::vector<int>& devices) {
  std::int64_t most = 1;
  for (const int device : devices)
    most = std::max<std::int64_t>(most, std::ranges::count(devices, device));
  return most;
}

}  // namespace

Runner::Runner(const Network& network, const EngineOptions& options, const Choices& choices,
               std::span<const Calls> tuned_for, Team team)
    : options_(options),
      team_(std::move(team)),
      layers_(static_cast<int>(network.layers().size())),
      first_droppable_(first_droppable(network)),
      inputs_(network.inputs()),
      outputs_(network.outputs()),
      ending_(network.ending()) {
  const ThreadLimit limit(options.threads);
  options_.threads = thread_count();
  weight_seconds_ = measure::seconds([&] {
    // The device's name finds the tuned choices, and only they make the back end that is loaded.
    const auto empty = make_backend(options_, choices, team_);
    budget_ = {*empty, options.memory, crowding(team_.devices)};
    device_name_ = empty->device_name();
  });
  std::optional<Choices> tuned;
  plan_seconds_ = measure::seconds(
      [&] { tuned = find_tuned(network, options_, device_name_, choices.portable, tuned_for); });
  tuned_ = tuned.has_value();
  load(network, tuned.value_or(choices));
  dense_capacity_ = budget_.capacity(*backend_, dense_overhead());
  for (int i = 0; i < std::max<std::int64_t>(1, std::ssize(team_.devices)); ++i) {
    workers_.emplace_back(backend_->make_batch(first_droppable_, i), layers_, outputs_);
  }
}

RowOverhead Runner::dense_overhead() const {
  return {.sent = 4 * static_cast<double>(inputs_ + outputs_)};
}

void Runner::load(const Network& network, const Choices& choices) {
  constexpr std::int64_t kFairBatch = 256;
  for (const Allowance& allowance : budget_.allowances(network, options_.rows)) {
    backend_ = make_backend(options_, choices, team_);
    for (const auto layers : ranges_of(network)) {
      plan_seconds_ += measure::seconds([&] { backend_->plan(layers, allowance); });
      weight_seconds_ += measure::seconds([&] { backend_->upload(); });
    }
    if (budget_.holds(*backend_, std::clamp<std::int64_t>(options_.rows, 1, kFairBatch),
                      dense_overhead()))
      return;
  }
}

void Runner::upload(const SparseMatrix& input) {
  if (input.columns() != inputs_) {
    fail("the input has {} columns, but the network has {} inputs", input.columns(), inputs_);
  }
  rows_ = team_.peers != nullptr ? options_.rows : input.rows();
  relay_.reset();
  // A batch's outputs are fetched whole, before their zeros are dropped.
  const double fetched = keeps_values_ ? 4 * static_cast<double>(outputs_) : 0;
  const RowOverhead as_one{.sent = 8 + 8 * static_cast<double>(input.nonzeros()) /
                                           std::max(1.0, static_cast<double>(rows_)),
                           .parked = fetched};
  input_seconds_ = measure::seconds([&] {
    if (workers_.size() == 1 && team_.peers == nullptr && budget_.holds(*backend_, rows_, as_one)) {
      workers_.front().batch().upload(input);
      return;
    }
    // Merged rows cannot be pooled, so merging has all the layers after the first rebatch point.
    auto rebatch_points = Relay::rebatch_points(
        *backend_, layers_, first_droppable_, team_.peers != nullptr && !options_.merge_duplicates);
    RowOverhead overhead = Relay::overhead(input, rebatch_points);
    overhead.parked += fetched;
    const std::int64_t capacity = budget_.capacity(*backend_, overhead);
    relay_ = std::make_unique<Relay>(*backend_, workers_, team_.peers, layers_,
                                     std::move(rebatch_points), input, capacity);
  });
}

const std::vector<std::int64_t>& Runner::infer(int pause) {
  const ThreadLimit limit(options_.threads);
  if (relay_) {
    tally_ = relay_->run(options_.merge_duplicates, keeps_values_);
  } else {
    Worker& worker = workers_.front();
    worker.restart();
    worker.run(layers_, options_.merge_duplicates, pause);
    tally_ = {worker.survivors(false), {}, worker.merged_rows()};
  }
  if (ending_ == Ending::none) return tally_.survivors.rows;
  // An ending makes something of a row of zeros.
  categories_.resize(rows_);
  std::iota(categories_.begin(), categories_.end(), 0);
  return categories_;
}

std::vector<Segment> Runner::time_segments(std::span<const int> stops) {
  const ThreadLimit limit(options_.threads);
  Batch& batch = workers_.front().batch();
  batch.restart();
  std::vector<Segment> segments;
  for (int done = 0; const int stop : stops) {
    if (stop <= done || batch.size() == 0) continue;
    Segment& segment = segments.emplace_back(Segment{done, done, batch.size(), 0});
    segment.seconds = batch.seconds_of([&] { done = segment.end_layer = batch.advance(stop); });
  }
  return segments;
}

bool Runner::dense_calls_wait() const { return layers_ - first_droppable_ >= kLeastDroppingLayers; }

void Runner::run_dense(DenseCall call) {
  check_shape(call.rows, inputs_);
  if (call.rows == 0) return;
  if (std::less<const float*>{}(call.input, call.output + call.rows * outputs_) &&
      std::less<const float*>{}(call.output, call.input + call.rows * inputs_)) {
    fail("the output overlaps the input");
  }
  const ThreadLimit limit(options_.threads);
  call.ending = ending_;
  call.drops_rows = dense_calls_wait();
  Worker& worker = workers_.front();
  const auto run_layers = [&] {
    if (call.drops_rows) {
      worker.run(layers_, false);
    } else {
      worker.batch().advance(layers_);
    }
  };
  for (std::int64_t left = call.rows; left > 0; left -= call.rows) {
    call.rows = std::min(left, dense_capacity_);
    worker.batch().bind(call);
    worker.restart();
    worker.batch().complete(std::cref(run_layers));
    call.input += call.rows * inputs_;
    call.output += call.rows * outputs_;
  }
}

Result Runner::result() {
  const ThreadLimit limit(options_.threads);
  if (relay_ && !keeps_values_) tally_ = relay_->run(options_.merge_duplicates, true);
  const Survivors& left = tally_.survivors;
  Result alive{left.rows, relay_ ? left.dense(outputs_) : workers_.front().values(left.rows)};
  if (ending_ == Ending::none) return alive;
  Result all{categories_, std::vector<float>(rows_ * outputs_)};
  for (std::int64_t i = 0; i < std::ssize(alive.categories); ++i) {
    std::copy_n(&alive.values[i * outputs_], outputs_, &all.values[alive.categories[i] * outputs_]);
  }
  parallel_ranges(rows_, 1 + (1 << 16) / outputs_, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t row = begin; row < end; ++row) {
      apply_ending(ending_, std::span(all.values).subspan(row * outputs_, outputs_));
    }
  });
  return all;
}

SparseMatrix Runner::sparse_result() {
  const ThreadLimit limit(options_.threads);
  if (ending_ != Ending::none) return SparseMatrix::from_dense(rows_, outputs_, result().values);
  if (!relay_) return workers_.front().survivors(true).as_matrix(rows_, outputs_);
  if (!keeps_values_) tally_ = relay_->run(options_.merge_duplicates, true);
  return tally_.survivors.as_matrix(rows_, outputs_);
}

std::vector<std::int64_t> Runner::live_rows() {
  std::vector<std::int64_t> lifetimes = tally_.lifetimes;
  lifetimes.resize(layers_ + 1);
  if (!relay_) workers_.front().count_lifetimes(lifetimes);
  std::vector<std::int64_t> live(layers_);
  for (int lifetime = 0; lifetime <= layers_; ++lifetime) {
    live[std::min(layers_ - 1, std::max(lifetime, first_droppable_ - 1))] += lifetimes[lifetime];
  }
  std::partial_sum(live.rbegin(), live.rend(), live.rbegin());
  return live;
}

}  // namespace sparseline
