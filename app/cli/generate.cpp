#include <fmt/format.h>

#include "bench/cases.hpp"
#include "challenge/constants.hpp"
#include "cli/command.hpp"
#include "cli/orderly_stop.hpp"
#include "core/fail.hpp"
#include "core/limits.hpp"
#include "core/meaning.hpp"
#include "generate/inputs.hpp"
#include "io/idx.hpp"
#include "io/layer_files.hpp"
#include "io/matrix_file.hpp"
#include "io/packed.hpp"

namespace sparseline::cli {
namespace {

using generate::Form;

struct GenerateOptions {
  std::string out;
  generate::RadixNet net;
  std::optional<double> density;
  std::optional<std::int64_t> rows;
  std::string mnist;
  bool json = false;
};

void generate_network(const GenerateOptions& options) {
  const Network network = bench::build_network({"", options.net, options.density});
  const float bias = bias_of(network.layers().front(), 0);
  const bool packed = io::has_packed_extension(options.out);
  if (packed) {
    io::write_packed(options.out, network);
  } else {
    const OrderlyStop stop;
    io::write_layer_files(options.out, network);
  }
  print_written(options.out, network, options.json);
  if (!packed && challenge_bias(options.net.neurons) != bias) {
    fmt::print(stderr, "Layer files hold no bias: run these with --bias {}\n", bias);
  }
}

void generate_input(const GenerateOptions& options) {
  io::matrix_writer(options.out);
  const auto [neurons, layers, seed, form, fan_in] = options.net;
  const std::int64_t rows = options.rows.value_or(
      form == Form::unsaturated ? generate::kUnsaturatedRows : kChallengeRows);
  const SparseMatrix input = options.density
                                 ? generate::random_input(neurons, rows, *options.density, seed)
                                 : generate::seeded_input(neurons, rows, form, seed);
  io::write_matrix(options.out, input);
  print_written(options.out, input, options.json);
}

void generate_images(const GenerateOptions& options) {
  io::matrix_writer(options.out);
  const auto [neurons, layers, seed, form, fan_in] = options.net;
  if (form == Form::unsaturated) fail("the unsaturated form has its own rows: use generate input");
  SparseMatrix images = generate::challenge_images(io::read_mnist(options.mnist), neurons,
                                                   options.rows.value_or(kChallengeRows));
  if (form == Form::shuffled) images = generate::shuffle_input(images, seed);
  io::write_matrix(options.out, images);
  print_written(options.out, images, options.json);
}

void add_common_options(CLI::App& command, GenerateOptions& options, const std::string& out) {
  constexpr std::int64_t kMostSeed = (1 << 24) - 1;  // A RadiX-Net shifts its seed by 40 bits.
  command.add_option("OUT", options.out, out)->required();
  command.add_option("--neurons", options.net.neurons, "The width")
      ->transform(count(1, kMaxWidth))
      ->capture_default_str();
  command.add_option("--form", options.net.form, "The form of the RadiX-Net (default: challenge)")
      ->transform(one_of(bench::form_names()))
      ->type_name("NAME");
  command.add_option("--seed", options.net.seed, "The same seed gives the same files")
      ->transform(count(0, kMostSeed))
      ->capture_default_str();
}

void add_density(CLI::App& command, GenerateOptions& options) {
  const CLI::Validator share(
      [](const std::string& text) {
        const double value = std::strtod(text.c_str(), nullptr);
        return value > 0 && value <= 1 ? "" : text + " is not above 0 and at most 1";
      },
      "");
  command.add_option("--density", options.density, "No structure, and this share of non-zeros")
      ->check(share)
      ->excludes("--form");
}

}  // namespace

void add_generate(CLI::App& app) {
  CLI::App& parent = *app.add_subcommand(
      "generate", "Write seeded networks and inputs, or the challenge's images");
  parent.require_subcommand(1);
  parent.footer("Example:\n  sparseline generate network net --neurons 1024 --layers 120");
  const std::string matrix_out = "A .tsv, .mtx, .npy or .npz file";

  const auto [network, of_network] =
      add_command(parent, "network", "A RadiX-Net, or a random network",
                  "generate network net --neurons 1024 --layers 120", generate_network);
  add_common_options(*network, *of_network, "A new folder, or a .safetensors file");
  network->add_option("--layers", of_network->net.layers, "The depth")
      ->transform(count(1, kMaxLayers))
      ->capture_default_str();
  add_density(*network, *of_network);

  const auto [input, of_input] =
      add_command(parent, "input", "Seeded rows, of which some survive",
                  "generate input input.tsv --neurons 1024", generate_input);
  add_common_options(*input, *of_input, matrix_out);
  input->add_option("--rows", of_input->rows, "Default: 60000, or 1900 if unsaturated")
      ->transform(count(1, kMaxRows));
  add_density(*input, *of_input);

  const auto [images, of_images] =
      add_command(parent, "images", "The challenge's inputs, rebuilt from MNIST",
                  "generate images images.npz --neurons 4096 --mnist train-images-idx3-ubyte.gz",
                  generate_images);
  add_common_options(*images, *of_images, matrix_out);
  images->add_option("--mnist", of_images->mnist, "MNIST's training images")
      ->required()
      ->type_name("FILE");
  images->add_option("--rows", of_images->rows, "Default: 60000")
      ->transform(count(1, kChallengeRows));
}

}  // namespace sparseline::cli
