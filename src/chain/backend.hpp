#pragma once

#include <cmath>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "chain/choices.hpp"
#include "chain/row_pair.hpp"
#include "chain/summary.hpp"
#include "measure/timer.hpp"
#include "select/candidate.hpp"
#include "sparseline/engine.hpp"

namespace sparseline {

/// Dense rows in and out, one after another, in memory that the caller owns.
struct DenseCall {
  const float* input;
  float* output;
  std::int64_t rows;
  /// Set if the rows lie in the GPU's memory: the cudaStream_t to work on.
  std::optional<void*> stream{};
  Ending ending = Ending::none;
  bool drops_rows = false;  ///< If not, the host never waits for the GPU between layers.
};

/// A place between layers where rows can leave one batch and enter another with the same plan.
struct RebatchPoint {
  int layer = 0;           ///< The number of layers done.
  std::int64_t slots = 0;  ///< The floats in a row there.
};

/// The bytes that a back end's weights may take on its device.
struct Allowance {
  double preloaded = INFINITY;  ///< For the first layers, which stay there.
  double shard = INFINITY;      ///< The others are loaded two shards of about this size at a time.
};

/// What each row brings along, in bytes.
struct RowOverhead {
  double sent = 0;    ///< To the device, unless that is the host.
  double parked = 0;  ///< On the host.
};

/// Rows on their way through the layers, with the stream and the workspace that they use.
/// Rows lie in any order, and no row's bits depend on the others.
class Batch {
 public:
  virtual ~Batch() = default;

  /// Puts the input, as it is, in the device's memory.
  virtual void upload(const SparseMatrix& input) = 0;

  /// Starts sending the input of the next upload(), while this one runs.
  virtual void send_ahead(const SparseMatrix& /*input*/) {}

  /// Lets the calling thread work on this batch's device.
  virtual void attach() {}

  /// In place of upload(). Only restart(), advance(), size() and complete() may follow, and they
  /// allocate nothing unless the call has more rows or survivors than any before.
  virtual void bind(const DenseCall& call) = 0;

  /// Calls run_layers(), which advances until the last layer is done or no row is left, and
  /// completes the bound call's output.
  virtual void complete(const std::function<void()>& run_layers) = 0;

  /// Goes back to before the first layer, with every row of the input. Nothing is remembered.
  virtual void restart() = 0;

  /// Runs the layers before `end`, and a few more if `end` lies inside a fused group. Drops dead
  /// rows where that is allowed. Returns the number of layers done.
  virtual int advance(int end) = 0;

  /// The device's time for what `work` does with this batch.
  virtual double seconds_of(const std::function<void()>& work) { return measure::seconds(work); }

  [[nodiscard]] virtual std::int64_t size() const = 0;

  /// The input row at each place.
  virtual std::vector<std::int32_t> rows() = 0;

  /// For each input row, the last layer (from 1) that left it non-zero.
  virtual std::vector<std::int32_t> lifetimes() = 0;

  /// After the last layer: the outputs at each place, in the caller's neuron order.
  virtual void download(std::span<float> values) = 0;

  /// At a rebatch point: the activations at each place, as resume() takes them.
  virtual void save(std::span<float> values) = 0;

  /// In place of upload() and restart(): starts at a rebatch point, with saved rows as its input. A
  /// row that dies at once has the lifetime 0.
  virtual void resume(const RebatchPoint& at, std::span<const float> values) = 0;

  /// The time that hashes() takes, as a share of one layer's.
  [[nodiscard]] virtual double hashing_cost() const = 0;

  /// A hash of the activations at each place.
  virtual std::vector<std::uint64_t> hashes() = 0;

  /// Drops each pair's `row` if it has the same bits as its `twin`, and says which were dropped.
  virtual std::vector<bool> drop_equal(std::span<const RowPair> pairs) = 0;
};

/// The weights on the device of each worker. They are planned and uploaded by ranges of layers, in
/// order.
class Backend {
 public:
  virtual ~Backend() = default;

  [[nodiscard]] virtual std::string device_name() const = 0;

  /// The versions of what it runs on, for a report.
  [[nodiscard]] virtual std::string software() const { return {}; }

  /// On the device that has least.
  [[nodiscard]] virtual double free_bytes() const = 0;

  /// Every range gets the same allowance, which is for all of them together.
  virtual void plan(std::span<const Layer> layers, const Allowance& allowance) = 0;

  /// Moves the range just planned to the device.
  virtual void upload() {}

  /// The plan, with predictions for this many live rows.
  [[nodiscard]] virtual std::vector<StepSummary> steps(std::int64_t rows) const = 0;

  /// The other ways to run the first of some layers on this many rows, likely winners first.
  [[nodiscard]] virtual std::vector<Candidate> candidates(std::span<const Layer> /*layers*/,
                                                          std::int64_t /*rows*/) const {
    return {};
  }

  /// The most that the weights and a batch of this many rows take on the device.
  [[nodiscard]] virtual double bytes_for(std::int64_t rows, const RowOverhead& overhead) const = 0;

  /// The first with at least this many layers done.
  [[nodiscard]] virtual RebatchPoint rebatch_point(int layer) const = 0;

  /// While the result lives, the device may copy this memory of the host's faster.
  [[nodiscard]] virtual std::shared_ptr<void> pin(std::span<const std::byte> /*memory*/) const {
    return nullptr;
  }

  /// Dead rows may be dropped once `first_droppable` layers are done. A batch must not outlive
  /// its back end.
  [[nodiscard]] virtual std::unique_ptr<Batch> make_batch(int first_droppable,
                                                          int worker) const = 0;
};

std::unique_ptr<Backend> make_reference_backend();
std::unique_ptr<Backend> make_cpu_backend(const EngineOptions& options, const Choices& choices);

/// With a worker on each of the GPUs, whose first becomes the current one, or else on that. Throws
/// SystemError with the cause if there is no GPU to use.
std::unique_ptr<Backend> make_cuda_backend(const EngineOptions& options, const Choices& choices,
                                           std::span<const int> gpus);

/// Makes the GPU of this number current, counting round and round. Throws as the above.
void use_nth_gpu(int number);

/// This is quick to tell, unlike the next.
bool has_cuda_driver();

/// Why make_cuda_backend would fail, if it would.
std::optional<std::string> why_no_cuda();

}  // namespace sparseline
