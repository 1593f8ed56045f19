#include "support.hpp"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "chain/backend.hpp"
#include "core/matrix_tools.hpp"

namespace sparseline::test {
namespace {

/// Keeps the user's tunings and machine profile out of the tests.
class OwnCache : public ::testing::Environment {
 public:
  void SetUp() override { setenv("XDG_CACHE_HOME", folder_.c_str(), 1); }
  void TearDown() override { std::filesystem::remove_all(folder_); }

 private:
  std::filesystem::path folder_ =
      std::filesystem::temp_directory_path() / ("sparseline-cache-" + std::to_string(getpid()));
};

const auto* const own_cache = ::testing::AddGlobalTestEnvironment(new OwnCache);

}  // namespace

bool has_gpu() { return has_cuda_driver() && !why_no_cuda(); }

std::vector<Device> devices() {
  return has_gpu() ? std::vector{Device::cpu, Device::cuda} : std::vector{Device::cpu};
}

Random seeded(std::uint64_t seed) { return {seed, generate::Purpose::weights, 0}; }

int pick(Random& random, int least, int most) {
  return least + static_cast<int>(random.next() % (most - least + 1));
}

SparseMatrix dense(const std::vector<std::vector<float>>& rows) {
  std::vector<float> values;
  for (const auto& row : rows) values.insert(values.end(), row.begin(), row.end());
  return SparseMatrix::from_dense(std::ssize(rows), std::ssize(rows.front()), values);
}

std::vector<float> all_rows(const Result& result, std::int64_t rows, std::int64_t columns) {
  std::vector<float> values(rows * columns);
  for (std::int64_t i = 0; i < std::ssize(result.categories); ++i) {
    std::copy_n(&result.values[i * columns], columns, &values[result.categories[i] * columns]);
  }
  return values;
}

SparseMatrix awkward_weights(Random& random, int inputs, int outputs, double structured) {
  std::vector<Entry> entries;
  const auto order = random.permutation(outputs);
  auto pool = random.permutation(inputs);
  for (int first = 0; first < outputs;) {
    const bool group = random.unit() < structured;
    int members =
        std::min(outputs - first, group ? 16 * pick(random, 1, 2) - pick(random, 0, 5) : 1);
    if (group && outputs - first - members < 8) members = outputs - first;
    const int fan_in =
        std::min(inputs, group ? pick(random, 28, 70) : std::max(0, pick(random, -3, 20)));
    // Neighbouring groups share some inputs.
    std::ranges::rotate(pool,
                        pool.begin() + std::min(inputs - 1, group ? 16 : pick(random, 0, inputs)));
    for (int i = 0; i < members * fan_in; ++i) {
      entries.push_back({pool[i % fan_in], order[first + i / fan_in],
                         random.between(-1.5, 2) / std::sqrt(static_cast<float>(fan_in))});
    }
    first += members;
  }
  return from_entries(inputs, outputs, {entries});
}

Layer awkward_layer(Random& random, int inputs, int outputs, double structured) {
  Layer layer{awkward_weights(random, inputs, outputs, structured)};
  layer.bias.resize(std::array{0, 1, outputs}[pick(random, 0, 2)]);
  const double highest = pick(random, 0, 1) == 0 ? 0 : 0.5;
  for (float& bias : layer.bias) bias = random.between(-1, highest);
  layer.bias_rule = pick(random, 0, 1) == 0 ? BiasRule::always : BiasRule::where_nonzero;
  layer.clamp = std::array<Clamp, 6>{
      {{}, {.low = 0}, {.low = 0}, {0, 1.5}, {-1, 1}, {.high = 2}}}[pick(random, 0, 5)];
  return layer;
}

Network awkward_network(Random& random) {
  const double structured = std::array{0.0, 0.2, 1.0, 1.0}[pick(random, 0, 3)];
  const int narrowest = structured == 1 ? 33 : 1;
  std::vector<Layer> layers(pick(random, 1, 6));
  int inputs = pick(random, narrowest, 300);
  for (Layer& layer : layers) {
    const int outputs = pick(random, narrowest, 300);
    layer = awkward_layer(random, std::exchange(inputs, outputs), outputs, structured);
    if (pick(random, 0, 3) == 0) continue;
    // Only layers with the same activation are fused.
    layer.clamp = layers.front().clamp;
    layer.bias_rule = layers.front().bias_rule;
  }
  return Network(std::move(layers));
}

std::vector<Activation> all_activations() {
  return {{Activation::tanh},      {Activation::sigmoid}, {Activation::gelu},
          {Activation::gelu_tanh}, {Activation::silu},    {Activation::leaky_relu, 0.3F},
          {Activation::elu, 1.5F}};
}

Network with_layers(const Network& network, const std::function<void(Layer&)>& change) {
  std::vector<Layer> layers(network.layers().begin(), network.layers().end());
  for (Layer& layer : layers) change(layer);
  return Network(std::move(layers), network.ending());
}

Network with_activations(const Network& network, int first) {
  const auto all = all_activations();
  return with_layers(network, [&](Layer& layer) { layer.activation = all[first++ % all.size()]; });
}

SparseMatrix awkward_input(Random& random, std::int64_t rows, std::int64_t columns) {
  std::vector<Entry> entries;
  for (std::int32_t row = 0; row < rows; ++row) {
    random.sample(columns, random.between(-0.2, 1.1), [&](std::int32_t column) {
      entries.push_back({row, column, random.between(-1, 2)});
    });
  }
  return from_entries(rows, columns, {entries});
}

std::string input_error(const std::function<void()>& action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  return "nothing was thrown";
}

WithFolder::WithFolder()
    : folder_(std::filesystem::temp_directory_path() /
              ("sparseline-test-" + std::to_string(getpid()))) {
  std::filesystem::create_directories(folder_);
}

WithFolder::~WithFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

std::filesystem::path WithFolder::write(const std::string& name, std::string_view contents) {
  std::filesystem::path path = folder_ / name;
  std::filesystem::create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary) << contents;
  return path;
}

std::string contents_of(const std::filesystem::path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

}  // namespace sparseline::test
