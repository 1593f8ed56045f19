// A network on the reference kernel, row by row.

#include <algorithm>
#include <cstring>
#include <numeric>
#include <string_view>

#include "chain/backend.hpp"
#include "core/meaning.hpp"
#include "core/parallel.hpp"
#include "device/processor.hpp"
#include "kernels/reference/reference.hpp"

namespace sparseline {
namespace {

class ReferenceBatch final : public Batch {
 public:
  ReferenceBatch(std::span<const Layer> layers, int first_droppable)
      : layers_(layers), first_droppable_(first_droppable) {}

  void upload(const SparseMatrix& input) override { input_ = input; }

  void bind(const DenseCall& call) override {
    call_ = call;
    const std::int64_t inputs = layers_.front().weights.rows();
    input_ = SparseMatrix::from_dense(call.rows, inputs, std::span(call.input, call.rows * inputs));
  }

  void complete(const std::function<void()>& run_layers) override {
    run_layers();
    const std::int64_t width = layers_.back().weights.columns();
    const std::span output(call_.output, call_.rows * width);
    std::ranges::fill(output, 0.0F);
    for (const Row& row : rows_) std::ranges::copy(row.values, &output[row.number * width]);
    for (std::int64_t row = 0; row < call_.rows; ++row) {
      apply_ending(call_.ending, output.subspan(row * width, width));
    }
  }

  void restart() override {
    done_ = 0;
    lifetimes_.assign(input_.rows(), 0);
    rows_.clear();
    for (std::int32_t number = 0; number < input_.rows(); ++number) rows_.push_back({number, {}});
  }

  int advance(int end) override {
    parallel_for(size(), [&](std::int64_t place) { advance_row(rows_[place], end); });
    forget_dropped();
    return done_ = end;
  }

  [[nodiscard]] std::int64_t size() const override { return std::ssize(rows_); }

  std::vector<std::int32_t> rows() override {
    std::vector<std::int32_t> numbers(rows_.size());
    std::ranges::transform(rows_, numbers.begin(), &Row::number);
    return numbers;
  }

  std::vector<std::int32_t> lifetimes() override { return lifetimes_; }

  void download(std::span<float> values) override {
    auto to = values.begin();
    for (const Row& row : rows_) to = std::ranges::copy(row.values, to).out;
  }

  void save(std::span<float> values) override {
    for (const Row& row : rows_) {
      std::memcpy(values.data(), row.values.data(), row.bits().size());
      values = values.subspan(2 * row.values.size());
    }
  }

  void resume(const RebatchPoint& at, std::span<const float> values) override {
    done_ = at.layer;
    lifetimes_.assign(values.size() / at.slots, 0);
    rows_.clear();
    for (std::int32_t number = 0; number < std::ssize(lifetimes_); ++number) {
      Row& row = rows_.emplace_back(Row{number, std::vector<double>(at.slots / 2)});
      std::memcpy(row.values.data(), &values[number * at.slots], row.bits().size());
    }
  }

  [[nodiscard]] double hashing_cost() const override { return 0.1; }

  std::vector<std::uint64_t> hashes() override {
    std::vector<std::uint64_t> all(rows_.size());
    std::ranges::transform(rows_, all.begin(), std::hash<std::string_view>{}, &Row::bits);
    return all;
  }

  std::vector<bool> drop_equal(std::span<const RowPair> pairs) override {
    std::vector<bool> dropped;
    for (const auto [row, twin] : pairs) {
      dropped.push_back(rows_[row].bits() == rows_[twin].bits());
      if (dropped.back()) rows_[row].values.clear();
    }
    forget_dropped();
    return dropped;
  }

 private:
  struct Row {
    std::int32_t number;
    std::vector<double> values;  ///< Empty once the row is dropped.

    [[nodiscard]] std::string_view bits() const {
      return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(double)};
    }
  };

  void advance_row(Row& row, int end) {
    if (done_ == 0) {
      row.values.resize(input_.columns());
      const auto indices = input_.indices(row.number);
      for (std::size_t i = 0; i < indices.size(); ++i) {
        row.values[indices[i]] = input_.values(row.number)[i];
      }
    }
    for (int layer = done_; layer < end; ++layer) {
      row.values = apply_layer(layers_[layer], row.values);
      if (std::ranges::any_of(row.values, [](double value) { return value != 0; })) {
        lifetimes_[row.number] = layer + 1;
      } else if (layer + 1 >= first_droppable_) {
        row.values = std::vector<double>();
        return;
      }
    }
  }

  void forget_dropped() {
    std::erase_if(rows_, [](const Row& row) { return row.values.empty(); });
  }

  std::span<const Layer> layers_;
  int first_droppable_;
  SparseMatrix input_;
  DenseCall call_{};
  int done_ = 0;
  std::vector<Row> rows_;
  std::vector<std::int32_t> lifetimes_;
};

class ReferenceBackend final : public Backend {
 public:
  [[nodiscard]] std::string device_name() const override { return "reference (float64)"; }

  [[nodiscard]] double free_bytes() const override { return device::available_memory(); }

  void plan(std::span<const Layer> layers, const Allowance& /*allowance*/) override {
    layers_.insert(layers_.end(), layers.begin(), layers.end());
    for (const Layer& layer : layers)
      widest_ = std::max({widest_, layer.weights.rows(), layer.weights.columns()});
  }

  [[nodiscard]] double bytes_for(std::int64_t rows, const RowOverhead& overhead) const override {
    return static_cast<double>(rows) * (8 * static_cast<double>(widest_) + overhead.parked);
  }

  /// A double travels in two slots.
  [[nodiscard]] RebatchPoint rebatch_point(int layer) const override {
    return {layer, 2 * layers_[layer - 1].weights.columns()};
  }

  /// It has no plan.
  [[nodiscard]] std::vector<StepSummary> steps(std::int64_t /*rows*/) const override { return {}; }

  [[nodiscard]] std::unique_ptr<Batch> make_batch(int first_droppable,
                                                  int /*worker*/) const override {
    return std::make_unique<ReferenceBatch>(layers_, first_droppable);
  }

 private:
  std::vector<Layer> layers_;
  std::int64_t widest_ = 0;
};

}  // namespace

std::unique_ptr<Backend> make_reference_backend() { return std::make_unique<ReferenceBackend>(); }

}  // namespace sparseline
