// Whatever Sparseline writes, it reads back the same.

#include <fmt/format.h>

#include <bit>
#include <cmath>

#include "core/limits.hpp"
#include "core/matrix_tools.hpp"
#include "io/categories.hpp"
#include "io/layer_files.hpp"
#include "io/matrix_file.hpp"
#include "io/packed.hpp"
#include "support.hpp"

namespace sparseline::test {
namespace {

using RoundTrip = WithFolder;

float any_finite_float(Random& random) {
  const auto half = [&] { return static_cast<std::uint32_t>(pick(random, 0, 0xffff)); };
  const auto value = std::bit_cast<float>(half() << 16U | half());
  return std::isfinite(value) ? value : 0;
}

/// Small whole numbers can pass for indices or a header, and large ones for thousands.
SparseMatrix any_matrix(Random& random, int rows, int columns, bool with_nan) {
  const int kind = pick(random, 0, 3);
  std::vector<float> values(static_cast<std::size_t>(rows) * columns);
  for (float& value : values) {
    value = kind == 0 ? any_finite_float(random)
                      : static_cast<float>(pick(random, kind == 1 ? 1 : 0, kind == 3 ? 1100 : 2));
    if (with_nan && pick(random, 0, 3) == 0) value = NAN;
  }
  return SparseMatrix::from_dense(rows, columns, values);
}

std::string spelled(const SparseMatrix& matrix) {
  return fmt::format("{} x {}: {}", matrix.rows(), matrix.columns(),
                     fmt::join(to_dense(matrix), " "));
}

std::string spelled(const Network& network) {
  std::string text = fmt::format("ending {}", static_cast<int>(network.ending()));
  for (const auto& [weights, bias, rule, clamp, activation] : network.layers()) {
    text += fmt::format("\n{} + {}, rule {}, from {} to {}, {} of {}", spelled(weights),
                        fmt::join(bias, " "), static_cast<int>(rule), clamp.low, clamp.high,
                        static_cast<int>(activation.function), activation.alpha);
  }
  return text;
}

TEST_F(RoundTrip, Matrices) {
  Random random = seeded(21);
  for (int trial = 0; trial < 150; ++trial) {
    const int rows = pick(random, 0, 4);
    const SparseMatrix matrix = any_matrix(random, rows, pick(random, 1, 5), trial % 5 == 0);
    for (const std::string_view format : {"tsv", "csv", "mtx", "npy", "npz"}) {
      const auto path = folder() / fmt::format("matrix.{}", format);
      SCOPED_TRACE(fmt::format("{} as {}", spelled(matrix), format));
      io::write_matrix(path, matrix);
      // Triples cannot list empty rows at their end.
      const ReadOptions options{.rows = format == "tsv" ? std::optional(rows) : std::nullopt};
      ASSERT_EQ(spelled(read_input(path, matrix.columns(), options)), spelled(matrix));
    }
  }
}

TEST_F(RoundTrip, PackedNetworks) {
  Random random = seeded(22);
  for (int trial = 0; trial < 40; ++trial) {
    std::vector<Layer> layers;
    for (int inputs = pick(random, 1, 5), left = pick(random, 1, 12); left > 0; --left) {
      const int outputs = pick(random, 1, 5);
      Layer& layer = layers.emplace_back(awkward_layer(random, inputs, outputs, 0));
      layer.weights = any_matrix(random, std::exchange(inputs, outputs), outputs, false);
      if (trial % 2 == 0) layer.clamp = {.high = any_finite_float(random)};
      if (trial % 5 < 3) continue;
      layer.activation = all_activations()[pick(random, 0, 6)];
      if (layer.activation.alpha != 0) layer.activation.alpha = any_finite_float(random);
    }
    const Model model{Network(layers, static_cast<Ending>(trial % 4)),
                      static_cast<Flattening>(trial % 3)};
    const auto path = folder() / "net.safetensors";
    write_model(path, model);
    ASSERT_EQ(spelled(read_network(path)), spelled(model.network));
    ASSERT_EQ(read_model(path).flattening, model.flattening);
    ASSERT_EQ(io::open_safetensors(path).metadata["version"],
              trial % 5 < 3 && trial % 4 < 3 ? "1" : "2");
  }
}

TEST_F(RoundTrip, LayerFiles) {
  Random random = seeded(23);
  for (int trial = 0; trial < 30; ++trial) {
    const int width = pick(random, 1, 5);
    const SparseMatrix weights = any_matrix(random, width, width, false);
    const auto path = folder() / std::to_string(trial);
    io::write_layer_files(path, Network({Layer{weights}}));
    ASSERT_EQ(spelled(read_network(path, {.bias = 0}).layers()[0].weights), spelled(weights));
  }
}

TEST_F(RoundTrip, Categories) {
  Random random = seeded(24);
  for (std::vector<std::int64_t> rows; rows.size() < 12;) {
    io::OutputFile file(folder() / "rows.txt");
    io::write_categories(file, rows);
    file.commit();
    ASSERT_EQ(io::read_categories(file.target()), rows);
    rows.push_back(rows.empty() ? 0 : 2 * rows.back() + pick(random, 1, 1000));
  }
}

TEST_F(RoundTrip, FullSizeRowOfText) {
  const std::vector<float> row(kMaxWidth, -0.1234567F);
  io::write_matrix(folder() / "wide.csv", SparseMatrix::from_dense(1, kMaxWidth, row));
  EXPECT_TRUE(to_dense(read_input(folder() / "wide.csv", kMaxWidth)) == row);
}

TEST_F(RoundTrip, FullSizeHeaderIsNotWrittenIfItCouldNotBeRead) {
  io::OutputFile file(folder() / "deep.safetensors");
  io::Safetensors contents;
  contents.metadata["network"] = std::string(kMaxJsonBytes, 'x');
  EXPECT_THAT(input_error([&] { io::write_safetensors(file, contents); }),
              ::testing::HasSubstr("limited to 100 MB"));
}

}  // namespace
}  // namespace sparseline::test
