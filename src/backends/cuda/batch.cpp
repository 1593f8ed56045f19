#include "backends/cuda/batch.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "backends/cuda/caller.hpp"
#include "backends/cuda/dense_layers.hpp"
#include "backends/cuda/input_feed.hpp"
#include "backends/cuda/live_rows.hpp"
#include "backends/cuda/weight_feed.hpp"
#include "core/numbers.hpp"
#include "measure/gpu_timer.hpp"
#include "plan/gpu/cost.hpp"

namespace sparseline::cuda {
namespace {

using Steps = std::span<const LoadedStep>;

bool has_loose_outputs(const LoadedStep& loaded) {
  const auto* layer = std::get_if<gpu::StreamedStep>(&loaded.step.kernel);
  return layer != nullptr && layer->loose_outputs > 0;
}

bool is_streamed_tiles(const LoadedStep& loaded) {
  return std::holds_alternative<gpu::StreamedStep>(loaded.step.kernel) &&
         !has_loose_outputs(loaded);
}

class CudaBatch final : public Batch {
 public:
  CudaBatch(const Model& model, int first_droppable)
      : model_(model), first_droppable_(first_droppable) {
    if (model.uses_blas) dense_.emplace();
  }

  void upload(const SparseMatrix& input) override {
    caller_.begin();
    input_rows_ = static_cast<std::int32_t>(input.rows());
    pushes_ = gpu::choose_push(model_.steps.front().step, input, model_.target.for_layer(0));
    live_.reserve(input_rows_);
    stream_.wait();
    input_.upload(input);
  }

  void send_ahead(const SparseMatrix& input) override { input_.send_ahead(input); }

  void attach() override { device::check(cudaSetDevice(model_.gpu)); }

  void bind(const DenseCall& call) override {
    caller_.begin(call);
    input_rows_ = static_cast<std::int32_t>(call.rows);
    pushes_ = false;
    live_.reserve(input_rows_);
  }

  void finish() override {
    const DenseCall& call = caller_.call();
    const Lines& output = caller_.output();
    // With no row left, the host writes its own zeros and saves a trip.
    if (live_.bound() == 0 && !call.stream && call.ending == Ending::none) {
      std::fill_n(call.output, call.rows * output.width, 0.0F);
      return;
    }
    if (current_.data != output.data) {
      const bool dropped = live_.bound() < input_rows_;
      if (dropped) {
        stream_.clear(static_cast<float*>(output.data),
                      std::size_t{1} * input_rows_ * output.width);
      }
      export_rows(context_, {current_, output, live_.view()}, model_.outputs.slot_of.get(),
                  dropped ? live_.list() : nullptr);
    }
    end_rows(context_, call.ending, output, input_rows_);
    caller_.end();
  }

  void restart() override {
    context_.stream = stream_.get();
    drops_ = !caller_.is_dense() || caller_.call().drops_rows;
    live_.restart(input_rows_, drops_);
    holder_ = 0;
    left_ = weights_.steps();
    done_ = 0;
    dying_ = drops_;
  }

  int advance(int end) override {
    const std::int32_t before = live_.bound();
    while (done_ < end) {
      if (model_.target.choices.by_layer) target_.choices = model_.target.choices.at(done_);
      const int at_hand = weights_.require(done_, stream_);
      if (std::holds_alternative<gpu::OnChipStep>(left_.front().step.kernel)) {
        run_on_chip_step(end);
      } else if (left_.front().step.takes_any_pitch()) {
        run_plain_step();
      } else {
        run_streamed_steps(std::min(end, at_hand));
      }
      if (done_ < end && dying_ && done_ >= first_droppable_ && !has_loose_outputs(left_.front())) {
        live_.compact(done_);
      }
    }
    if (drops_ && done_ >= first_droppable_) {
      live_.compact(done_);
      live_.settle();
      dying_ = live_.bound() < before / 2;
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

  void resume(const Crossing& at, std::span<const float> values) override {
    caller_.begin();
    input_rows_ = static_cast<std::int32_t>(std::ssize(values) / at.slots);
    live_.reserve(input_rows_);
    restart();
    done_ = at.layer;
    dying_ = false;
    while (left_.front().step.end_layer() <= done_) left_ = left_.subspan(1);
    const auto slots = static_cast<std::int32_t>(at.slots);
    current_ = {buffers_[holder_].reserve(values.size_bytes()), slots, 0};
    stream_.copy(current_.data, values.data(), values.size_bytes());
    stream_.wait();
    if (!target_.half) return;
    rewrite(slots, 0, [&](const Transfer& transfer) { import_rows(context_, transfer, nullptr); });
  }

  [[nodiscard]] double hashing_cost() const override {
    const gpu::Step& next = left_.front().step;
    return gpu::merge_seconds(current_.width, size(), target_) * next.layers() /
           gpu::step_cost(next, size(), target_).seconds;
  }

  std::vector<std::uint64_t> hashes() override {
    stream_.clear(hashes_.reserve(size()), size());
    hash_rows(context_, current_, live_.view(), hashes_.get());
    return stream_.download(hashes_.get(), size());
  }

  std::vector<bool> drop_equal(std::span<const RowPair> pairs) override {
    stream_.upload(pairs_, pairs);
    stream_.clear(differs_.reserve(pairs.size()), pairs.size());
    mark_equal_rows(context_, current_, live_.view(), pairs_.get(),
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
    const Lines plain{spare().reserve(values.size_bytes()), width, 0};
    export_rows(context_, {current_, plain, live_.view()}, slot_of);
    stream_.copy(values.data(), plain.data, values.size_bytes());
    stream_.wait();
  }

  device::Buffer<std::byte>& spare() { return buffers_[1 - holder_]; }

  [[nodiscard]] int line_shift() const {
    return std::countr_zero<unsigned>(gpu::choose_pitch(live_.bound(), target_));
  }

  Lines lines_in(device::Buffer<std::byte>& buffer, std::int64_t rows, std::int32_t width,
                 int shift) const {
    return {buffer.reserve(round_up(rows, 1 << shift) * width * target_.element_bytes()), width,
            shift};
  }

  /// Calls write(transfer) to fill the spare buffer, which then holds the batch.
  void rewrite(std::int32_t width, int shift, const auto& write) {
    const Lines out = lines_in(spare(), live_.bound(), width, shift);
    write(Transfer{current_, out, live_.view()});
    current_ = out;
    holder_ = 1 - holder_;
    live_.gaps_closed();
  }

  void change_layout(int shift) {
    rewrite(current_.width, shift, [&](const Transfer& transfer) { relayout(context_, transfer); });
  }

  void expand_input() {
    rewrite(left_.front().step.widths.front(), 0, [&](const Transfer& transfer) {
      if (caller_.is_dense()) {
        import_rows(context_, {caller_.input(), transfer.out, transfer.live},
                    model_.input_in_slot.get());
      } else {
        expand(context_, input(), input_rows_, transfer.out);
      }
    });
  }

  void run_plain_step() {
    const LoadedStep& loaded = left_.front();
    const auto* const dense = std::get_if<gpu::DenseStep>(&loaded.step.kernel);
    if (done_ == 0 && caller_.is_dense() && model_.inputs.in_place) {
      current_ = caller_.input();
    } else if (done_ == 0) {
      expand_input();
    }
    const bool reads_gaps = dense == nullptr || dense->split;
    if (current_.shift != 0 || (!reads_gaps && live_.view().gapped != nullptr)) change_layout(0);
    const auto run = [&](Transfer transfer) {
      if (!drops_) transfer.live.reach = nullptr;
      if (dense_ && dense != nullptr) {
        dense_->run(context_, loaded, transfer);
      } else {
        run_resident(context_, loaded.step, loaded.image, transfer);
      }
    };
    if (left_.size() == 1 && !drops_ && model_.outputs.in_place) {
      run({current_, caller_.output(), live_.view()});
      current_ = caller_.output();
    } else {
      rewrite(loaded.step.widths.back(), 0, run);
    }
    left_ = left_.subspan(1);
    ++done_;
  }

  void run_on_chip_step(int end) {
    const auto& [step, image] = left_.front();
    const auto& kernel = std::get<gpu::OnChipStep>(step.kernel);
    const int stop = kernel.is_cones() ? step.end_layer() : std::min(end, step.end_layer());
    const bool reads_input = done_ == 0 && kernel.shape.parts == 1 && !caller_.is_dense();
    if (done_ == 0 && !reads_input) expand_input();
    if (done_ > 0 && current_.shift != 0) change_layout(0);
    const OnChipCall call{kernel,
                          image,
                          step.first_layer,
                          done_ - step.first_layer,
                          stop - step.first_layer,
                          gpu::choose_planes(kernel.shape, stop - done_, live_.bound(), target_),
                          done_ >= first_droppable_,
                          dying_,
                          reads_input ? input() : SparseRows{}};
    if (stop == step.end_layer()) left_ = left_.subspan(1);
    rewrite(step.widths[call.end], 0,
            [&](const Transfer& transfer) { run_on_chip(context_, call, transfer); });
    done_ = stop;
  }

  static LayerCall call_of(const LoadedStep& loaded) {
    return {std::get<gpu::StreamedStep>(loaded.step.kernel), loaded.image, loaded.step.first_layer};
  }

  void run_streamed_steps(int end) {
    const Steps candidates =
        left_.first(dying_ || done_ == 0 ? 0 : std::min<std::size_t>(left_.size(), end - done_));
    const Steps tiled(candidates.begin(), std::ranges::find_if_not(candidates, is_streamed_tiles));
    std::int32_t widest = left_.front().step.widths.front();
    for (const LoadedStep& loaded : tiled) widest = std::max(widest, loaded.step.widths.back());
    const std::int64_t slice = gpu::choose_slice_rows(widest, live_.bound(), target_);
    const bool sliced = tiled.size() > 1 && slice < live_.bound() && live_.view().count == nullptr;
    if (sliced) {
      run_in_slices(tiled, slice);
    } else {
      run_layer(left_.front());
    }
    left_ = left_.subspan(sliced ? tiled.size() : 1);
    done_ += sliced ? static_cast<int>(tiled.size()) : 1;
  }

  void run_layer(const LoadedStep& loaded) {
    const LayerCall call = call_of(loaded);
    const std::int32_t width = loaded.step.widths.back();
    if (done_ == 0 && pushes_) {
      rewrite(width, 0,
              [&](const Transfer& transfer) { run_pushed(context_, call, input(), transfer); });
      return;
    }
    if (done_ == 0) expand_input();
    // The tile kernel reads across gaps, and plain rows too where a panel is one piece of them.
    const bool plain = current_.shift == 0;
    if (call.step.loose_outputs > 0 ? plain || live_.view().gapped != nullptr
                                    : plain && done_ > 0) {
      change_layout(line_shift());
    }
    rewrite(width, line_shift(), [&](const Transfer& transfer) {
      if (call.step.runs.count > 0) run_streamed(context_, call, transfer);
      if (std::holds_alternative<gpu::EdgeLists>(call.step.loose)) {
        run_gathered(context_, call, transfer);
      }
      if (std::holds_alternative<gpu::Stages>(call.step.loose)) {
        run_staged(context_, call, transfer);
      }
    });
  }

  /// Takes a slice of rows through all the steps before the next, between two buffers that fit L2.
  void run_in_slices(Steps steps, std::int64_t slice) {
    const int shift = line_shift();
    slice = round_up(slice, 1 << std::max(shift, current_.shift));
    const auto from_row = [&](Lines lines, std::int64_t row) {
      lines.data =
          static_cast<std::byte*>(lines.data) + row * lines.width * target_.element_bytes();
      return lines;
    };
    rewrite(steps.back().step.widths.back(), shift, [&](const Transfer& whole) {
      for (std::int64_t first = 0; first < whole.live.bound; first += slice) {
        Transfer part = whole;
        part.live.bound = static_cast<std::int32_t>(std::min(slice, whole.live.bound - first));
        part.live.reach += first;
        if (part.live.gapped != nullptr) {
          part.live.gapped += first;
        } else {
          part.in = from_row(part.in, first);
        }
        for (std::size_t i = 0; i < steps.size(); ++i) {
          part.out = i + 1 == steps.size()
                         ? from_row(whole.out, first)
                         : lines_in(slices_[i % 2], slice, steps[i].step.widths.back(), shift);
          run_streamed(context_, call_of(steps[i]), part);
          part.in = part.out;
          part.live.gapped = nullptr;
        }
      }
    });
  }

  const Model& model_;
  int first_droppable_;
  gpu::Target target_ = model_.target;  ///< With the choices of the layer at hand.
  Caller caller_{model_};
  const device::Stream& stream_ = caller_.stream();
  std::optional<DenseLayers> dense_;
  Context context_{stream_.get(), target_};
  LiveRows live_{stream_, target_};

  std::int32_t input_rows_ = 0;
  bool drops_ = true;
  bool pushes_ = false;
  InputFeed input_;
  WeightFeed weights_{model_};

  std::array<device::Buffer<std::byte>, 2> buffers_;
  std::array<device::Buffer<std::byte>, 2> slices_;
  std::size_t holder_ = 0;
  Lines current_;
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
