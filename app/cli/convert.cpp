#include "cli/command.hpp"
#include "core/fail.hpp"
#include "core/limits.hpp"
#include "io/matrix_file.hpp"
#include "io/packed.hpp"

namespace sparseline::cli {
namespace {

struct ConvertOptions {
  std::string from;
  std::string to;
  ReadOptions read;
  std::optional<std::int64_t> neurons;
  bool json = false;
};

void convert(const ConvertOptions& options) {
  NamedFiles files;
  files.add_network(options.from);
  files.add_output(options.to);
  if (io::has_packed_extension(options.to)) {
    const Model model = read_model(options.from, options.read);
    write_model(options.to, model);
    print_written(options.to, model.network, options.json);
    return;
  }
  if (!options.neurons) {
    fail("{}: a packed network's name ends in .safetensors; to convert an input, give --neurons",
         options.to);
  }
  io::matrix_writer(options.to);
  const SparseMatrix input = read_input(options.from, *options.neurons, options.read);
  io::write_matrix(options.to, input);
  print_written(options.to, input, options.json);
}

}  // namespace

void add_convert(CLI::App& app) {
  const auto [command, options] =
      add_command(app, "convert", "Pack a network, or convert an input, so that it loads fast",
                  "convert neuron1024.tar.gz neuron1024.safetensors --layers 120", convert);
  command->add_option("FROM", options->from, "A network or an input, as run takes it")->required();
  command
      ->add_option("TO", options->to,
                   "A .safetensors file for a network; .npz, .npy, .mtx, .csv or .tsv for an input")
      ->required();
  add_read_options(*command, options->read);
  add_divisor_option(*command, options->read);
  command->add_option("--neurons", options->neurons, "The width of an input")
      ->transform(count(1, kMaxWidth));
}

}  // namespace sparseline::cli
