#include "chain/cuda/run/batch.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "chain/cuda/fused/fused.hpp"
#include "chain/cuda/run/caller.hpp"
#include "chain/cuda/run/input_feed.hpp"
#include "chain/cuda/run/live_rows.hpp"
#include "chain/cuda/run/masked_start.hpp"
#include "chain/cuda/run/micro_batches.hpp"
#include "chain/cuda/run/weight_feed.hpp"
#include "core/matrix_tools.hpp"
#include "core/numbers.hpp"
#include "kernels/cuda/copy.hpp"
#include "kernels/cuda/cost.hpp"
#include "measure/gpu_timer.hpp"

namespace sparseline::cuda {
namespace {

/// In layers. Where rows die more slowly, compacting after each step costs more than it saves.
constexpr double kHalfLife = 4;

using Steps = std::span<const LoadedStep>;

class CudaBatch final : public Batch {
 public:
  CudaBatch(const Model& model, int first_droppable)
      : model_(model), first_droppable_(first_droppable) {}

  void upload(const SparseMatrix& input) override {
    caller_.begin();
    input_rows_ = static_cast<std::int32_t>(input.rows());
    const Step& first = model_.steps.front().step;
    pushes_ = first.pushed && first.config.push.value_or(
                                  is_worth_pushing(*first.pushed, *first.kernel, input)) != 0;
    masks_ = !first.masked.empty() && first_droppable_ == 0 && input_rows_ > 0 &&
             first.config.mask.value_or(is_worth_masking(input)) != 0;
    live_.reserve(input_rows_);
    stream_.wait();
    input_.upload(input);
  }

  void send_ahead(const SparseMatrix& input) override { input_.send_ahead(input); }

  void attach() override { device::check(cudaSetDevice(model_.gpu)); }

  void bind(const DenseCall& call) override {
    caller_.begin(call);
    input_rows_ = static_cast<std::int32_t>(call.rows);
    pushes_ = masks_ = false;
    live_.reserve(input_rows_);
    // A call with fewer rows must not allocate, but may write out layers that this one fuses.
    const std::int64_t padded = round_up(call.rows, block_rows_for(call.rows, target_));
    for (auto& buffer : buffers_) lines_in(buffer, padded, inner_width_, 0);
  }

  void complete(const std::function<void()>& run_layers) override {
    const DenseCall& call = caller_.call();
    const Activations& output = caller_.output();
    if (call.stream || !call.drops_rows || call.ending != Ending::none) {
      run_layers();
    } else if (run_and_fetch_if_few_live(run_layers)) {
      return;
    }
    if (current_.data != output.data) {
      const bool dropped = live_.bound() < input_rows_;
      if (dropped) {
        stream_.clear(static_cast<float*>(output.data),
                      std::size_t{1} * input_rows_ * output.width);
      }
      export_rows(queue_, {current_, output, live_.view()}, model_.outputs.slot_of.get(),
                  dropped ? live_.list() : nullptr);
    }
    end_rows(queue_, call.ending, output, input_rows_);
    caller_.end();
  }

  void restart() override {
    queue_.stream = stream_.get();
    drops_ = !caller_.is_dense() || caller_.call().drops_rows;
    live_.restart(input_rows_, drops_);
    holder_ = 0;
    left_ = weights_.steps();
    done_ = 0;
    dying_ = drops_;
  }

  int advance(int end) override {
    if (done_ == 0 && masks_) {
      run_masked_layers();
      if (done_ >= end) return done_;
    }
    const std::int32_t before = live_.bound();
    const int first = done_;
    while (done_ < end) {
      const int at_hand = weights_.require(done_, stream_);
      const Step& step = left_.front().step;
      if (step.on_chip) {
        run_on_chip_step(*step.on_chip, end);
      } else if (step.is(Layout::row_major)) {
        run_row_major_steps(std::min(end, at_hand));
      } else {
        run_blocked_steps(std::min(end, at_hand));
      }
      if (done_ < end && dying_ && done_ >= first_droppable_ && gains_by_compaction()) {
        live_.compact(done_);
      }
    }
    if (drops_ && done_ >= first_droppable_) {
      live_.compact(done_);
      live_.settle();
      dying_ = live_.bound() < before * std::exp2(-std::max(1.0, (done_ - first) / kHalfLife));
    }
    return done_;
  }

  double seconds_of(const std::function<void()>& work) override {
    return measure::gpu_seconds(stream_, work);
  }

  [[nodiscard]] std::int64_t size() const override { return live_.bound(); }
  std::vector<std::int32_t> rows() override { return live_.numbers(); }
  std::vector<std::int32_t> lifetimes() override { return live_.lifetimes(); }

  void download(std::span<float> values) override {
    export_to_host(values, model_.outputs.neurons, model_.outputs.slot_of.get());
  }

  void save(std::span<float> values) override { export_to_host(values, current_.width, nullptr); }

  void resume(const RebatchPoint& at, std::span<const float> values) override {
    caller_.begin();
    input_rows_ = static_cast<std::int32_t>(std::ssize(values) / at.slots);
    live_.reserve(input_rows_);
    restart();
    done_ = at.layer;
    dying_ = false;
    pass_finished_steps();
    const auto slots = static_cast<std::int32_t>(at.slots);
    current_ = {buffers_[holder_].reserve(values.size_bytes()), slots, 0};
    stream_.copy(current_.data, values.data(), values.size_bytes());
    stream_.wait();
    if (target_.element == ElementType::fp32) return;
    rewrite(slots, 0, [&](const Operands& operands) { import_rows(queue_, operands, nullptr); });
  }

  [[nodiscard]] double hashing_cost() const override {
    constexpr double kRoundTripSeconds = 45e-6;
    const double bytes = real(size()) * current_.width * target_.element_bytes();
    const Step& next = left_.front().step;
    return (kRoundTripSeconds + memory_seconds(bytes, target_.limits)) * next.layers() /
           next.cost(size()).seconds;
  }

  std::vector<std::uint64_t> hashes() override {
    stream_.clear(hashes_.reserve(size()), size());
    hash_rows(queue_, current_, live_.view(), hashes_.get());
    return stream_.download(hashes_.get(), size());
  }

  std::vector<bool> drop_equal(std::span<const RowPair> pairs) override {
    stream_.upload(pairs_, pairs);
    stream_.clear(differs_.reserve(pairs.size()), pairs.size());
    mark_equal_rows(queue_, current_, live_.view(), pairs_.get(),
                    static_cast<std::int32_t>(pairs.size()), differs_.get());
    live_.compact(0);
    live_.settle();
    std::vector<bool> dropped;
    for (const std::uint8_t differs : stream_.download(differs_.get(), pairs.size())) {
      dropped.push_back(differs == 0);
    }
    return dropped;
  }

 private:
  [[nodiscard]] SparseRows input() const { return input_.rows(model_.inputs.slot_of.get()); }

  void export_to_host(std::span<float> values, std::int32_t width, const std::int32_t* slot_of) {
    const Activations row_major{spare().reserve(values.size_bytes()), width, 0};
    export_rows(queue_, {current_, row_major, live_.view()}, slot_of);
    caller_.download({values.data(), row_major.data, values.size_bytes()});
  }

  /// The host writes the dead rows' zeros itself while the GPU works, before it knows how many die.
  /// The live rows then arrive at the start of the output.
  bool run_and_fetch_if_few_live(const std::function<void()>& run_layers) {
    const std::int64_t width = caller_.output().width;
    const std::span output(caller_.call().output, input_rows_ * width);
    const bool are_few = fill_with_zeros(output, [&] {
      run_layers();
      return live_.bound() <= input_rows_ / 4;
    });
    if (!are_few) return false;
    const std::span<const RowSource> live = live_.fetch();
    if (!live.empty()) download(output.first(live.size() * width));
    spread_rows(output, width, std::ssize(live), [&](std::int64_t i) { return live[i].number; });
    return true;
  }

  device::Buffer<std::byte>& spare() { return buffers_[1 - holder_]; }

  /// A blocked kernel that cannot read across gaps would need a copy for each compaction.
  [[nodiscard]] bool gains_by_compaction() const {
    const Step& next = left_.front().step;
    return !next.is(Layout::blocked) || next.gathers_rows();
  }

  [[nodiscard]] int line_shift() const {
    return std::countr_zero<unsigned>(
        left_.front().step.config.block_rows_for(live_.bound(), target_));
  }

  Activations lines_in(device::Buffer<std::byte>& buffer, std::int64_t rows, std::int32_t width,
                       int shift) const {
    return {buffer.reserve(round_up(rows, 1 << shift) * width * target_.element_bytes()), width,
            shift};
  }

  /// Calls write(operands) to fill the spare buffer, which then holds the batch.
  void rewrite(std::int32_t width, int shift, const auto& write) {
    const Activations out = lines_in(spare(), live_.bound(), width, shift);
    write(Operands{current_, out, live_.view()});
    current_ = out;
    holder_ = 1 - holder_;
    live_.gaps_closed();
  }

  void change_layout(int shift) {
    rewrite(current_.width, shift, [&](const Operands& operands) { relayout(queue_, operands); });
  }

  void expand_input() {
    rewrite(left_.front().step.widths.front(), 0, [&](const Operands& operands) {
      if (caller_.is_dense()) {
        import_rows(queue_, {caller_.input(), operands.out, operands.rows},
                    model_.input_in_slot.get());
      } else {
        expand(queue_, input(), input_rows_, operands.out);
      }
    });
  }

  /// Calls multiply(operands) for a step of one layer. Whatever writes last marks the live rows.
  void run_layer(const Queue& queue, const Step& step, Operands operands, const auto& multiply) {
    operands.rows.mark = step.end_layer();
    if (!drops_) operands.rows.marks = nullptr;
    const RowSet marked = operands.rows;
    if (step.activation) operands.rows.marks = nullptr;
    multiply(operands);
    if (step.activation) activate_rows(queue, step.activation, operands.out, marked);
  }

  void launch(const Queue& queue, const LoadedStep& loaded, const Operands& layer) {
    const Kernel& kernel = *loaded.step.kernel;
    run_layer(queue, loaded.step, layer, [&](const Operands& operands) {
      kernel.launch({queue.stream, loaded.image,
                     workspace_.reserve(kernel.workspace_bytes(operands.rows.bound)), operands});
    });
  }

  void pass_finished_steps() {
    while (!left_.empty() && left_.front().step.end_layer() <= done_) left_ = left_.subspan(1);
  }

  /// Only the rows that outlive them are written out in full.
  void run_masked_layers() {
    weights_.require(0, stream_);
    const MaskedRows last =
        masked_.run(left_.front(), input(), live_.view(), buffers_[holder_], spare());
    done_ = static_cast<int>(left_.front().step.masked.size());
    pass_finished_steps();
    live_.compact(done_);
    const bool blocked = !left_.empty() && left_.front().step.is(Layout::blocked);
    rewrite(last.tiles * kTile, blocked ? line_shift() : 0,
            [&](const Operands& operands) { unmask(queue_, last, operands.rows, operands.out); });
    live_.settle();
  }

  void run_row_major_steps(int end) {
    const LoadedStep& loaded = left_.front();
    if (done_ == 0 && caller_.is_dense() && model_.inputs.in_place) {
      current_ = caller_.input();
    } else if (done_ == 0) {
      expand_input();
    }
    if (current_.shift != 0 || (!loaded.step.gathers_rows() && live_.view().gather != nullptr)) {
      change_layout(0);
    }
    FusedLayers fused;
    for (const auto& [step, image] :
         left_.first(std::min<std::size_t>(left_.size(), end - done_))) {
      if (!step.fuses(live_.bound()) || !fused.add(*step.kernel, image)) break;
    }
    const int count = std::max(1, fused.count());
    const auto run = [&](Operands operands) {
      if (!drops_) operands.rows.marks = nullptr;
      count > 1 ? run_fused(queue_, fused, done_, operands) : launch(queue_, loaded, operands);
    };
    if (std::ssize(left_) == count && !drops_ && model_.outputs.in_place) {
      run({current_, caller_.output(), live_.view()});
      current_ = caller_.output();
    } else {
      rewrite(left_[count - 1].step.widths.back(), 0, run);
    }
    left_ = left_.subspan(count);
    done_ += count;
  }

  void run_on_chip_step(const OnChipStep& kernel, int end) {
    const auto& [step, image] = left_.front();
    const int stop = kernel.is_cones() ? step.end_layer() : std::min(end, step.end_layer());
    const bool reads_input = done_ == 0 && kernel.shape.parts == 1 && !caller_.is_dense();
    if (done_ == 0 && !reads_input) expand_input();
    if (done_ > 0 && current_.shift != 0) change_layout(0);
    const OnChipCall call{kernel,
                          image,
                          step.first_layer,
                          done_ - step.first_layer,
                          stop - step.first_layer,
                          done_ >= first_droppable_,
                          dying_,
                          drops_ && stop == end && stop >= first_droppable_,
                          reads_input ? input() : SparseRows{}};
    if (stop == step.end_layer()) left_ = left_.subspan(1);
    rewrite(step.widths[call.end], 0,
            [&](const Operands& operands) { run_on_chip(queue_, call, operands); });
    done_ = stop;
  }

  void run_blocked_steps(int end) {
    const Steps candidates =
        left_.first(dying_ || done_ == 0 ? 0 : std::min<std::size_t>(left_.size(), end - done_));
    const Steps alike(
        candidates.begin(),
        std::ranges::find_if_not(candidates, &Step::takes_micro_batches, &LoadedStep::step));
    const Step& first = left_.front().step;
    std::int32_t widest = first.widths.front();
    for (const LoadedStep& loaded : alike) widest = std::max(widest, loaded.step.widths.back());
    const std::int64_t at_once = first.config.micro_batch_rows(widest, live_.bound(), target_);
    const bool divisible = alike.size() > 1 && live_.view().count == nullptr;
    const auto launcher = [this](const auto&... all) { launch(all...); };
    std::size_t count = alike.size();
    if (divisible && at_once < live_.bound()) {
      rewrite(alike.back().step.widths.back(), line_shift(),
              [&](const Operands& whole) { micro_batches_.run(alike, whole, at_once, launcher); });
    } else if (divisible && goes_in_halves(alike)) {
      if (count % 2 == 0) --count;  // So that the rows end in the spare buffer.
      rewrite(widest, current_.shift, [&](const Operands& whole) {
        micro_batches_.run_in_halves(alike.first(count), whole, launcher);
      });
    } else {
      run_blocked_layer(left_.front());
      count = 1;
    }
    left_ = left_.subspan(count);
    done_ += static_cast<int>(count);
  }

  /// For rows that go through main memory. The halves must keep their places from layer to layer.
  [[nodiscard]] bool goes_in_halves(Steps steps) const {
    const auto keeps_width = [&](const LoadedStep& loaded) {
      return loaded.step.widths.back() == current_.width;
    };
    const bool in_l2 = stays_in_l2(current_.width, live_.bound(), target_);
    return steps.front().step.config.streams.value_or(in_l2 ? 1 : 2) == 2 &&
           live_.view().gather == nullptr && current_.shift == line_shift() &&
           std::ranges::all_of(steps, keeps_width);
  }

  void run_blocked_layer(const LoadedStep& loaded) {
    const Step& step = loaded.step;
    if (done_ == 0 && pushes_ && step.pushed) {
      const auto push = [&, &pushed = *step.pushed](const Operands& operands) {
        run_pushed(queue_, pushed, loaded.image, input(), operands);
      };
      rewrite(step.widths.back(), 0,
              [&](const Operands& operands) { run_layer(queue_, step, operands, push); });
      return;
    }
    if (done_ == 0) expand_input();
    // The network's inputs lie so that a panel is one piece of a row, which is as good as a block.
    const bool row_major = current_.shift == 0;
    if (step.gathers_rows() ? row_major && done_ > 0
                            : row_major || live_.view().gather != nullptr) {
      change_layout(line_shift());
    }
    rewrite(step.widths.back(), line_shift(),
            [&](const Operands& operands) { launch(queue_, loaded, operands); });
  }

  const Model& model_;
  int first_droppable_;
  const Target& target_ = model_.target;
  std::int32_t inner_width_ = model_.widest_between_steps();
  Caller caller_{model_};
  const device::Stream& stream_ = caller_.stream();
  Queue queue_{stream_.get(), target_};
  LiveRows live_{stream_, target_};

  std::int32_t input_rows_ = 0;
  bool drops_ = true;
  bool pushes_ = false;
  bool masks_ = false;
  InputFeed input_;
  WeightFeed weights_{model_};
  MaskedStart masked_{stream_, target_};
  MicroBatches micro_batches_{stream_, target_};

  std::array<device::Buffer<std::byte>, 2> buffers_;
  device::Buffer<std::byte> workspace_;
  std::size_t holder_ = 0;
  Activations current_;
  Steps left_;  ///< The step that holds layer done_, and those after it.
  int done_ = 0;
  bool dying_ = true;  ///< Whether compacting after every step is likely to pay.

  device::Buffer<std::uint64_t> hashes_;
  device::Buffer<RowPair> pairs_;
  device::Buffer<std::uint8_t> differs_;
};

}  // namespace

std::unique_ptr<Batch> make_batch(const Model& model, int first_droppable) {
  return std::make_unique<CudaBatch>(model, first_droppable);
}

}  // namespace sparseline::cuda
