#include "cli/workload.hpp"

#include "core/limits.hpp"
#include "io/categories.hpp"
#include "report/provenance.hpp"

namespace sparseline::cli {

NamedFiles Workload::files() const {
  NamedFiles named;
  named.add_network(network);
  named.add_input(input);
  return named;
}

void add_workload_options(CLI::App& command, Workload& workload) {
  command
      .add_option("NETWORK", workload.network,
                  "A .onnx, .safetensors or .json model, or a folder or archive of layer files")
      ->required();
  command
      .add_option("INPUT", workload.input,
                  "A row per input: triples, CSV, Matrix Market, .npy, .npz, .smtx or IDX")
      ->required();
  add_read_options(command, workload.read);
  command.add_option("--rows", workload.read.rows, "Use only the first rows")
      ->transform(count(1, kMaxRows));
  add_divisor_option(command, workload.read);
  add_threads_option(command, workload.engine.threads);
  command
      .add_option("--precision", workload.engine.precision,
                  "fp16 needs a GPU, and may move categories")
      ->transform(one_of(precision_names()))
      ->type_name("NAME");
  add_strict_flag(command, workload.engine.strict_fp32);
  add_portable_flag(command, workload.choices.portable);
}

Json identify_workload(const std::string& network, const std::string& input) {
  return {{"network", report::identify(network, parts_of(network))},
          {"input", report::identify(input)}};
}

std::vector<std::int64_t> read_expected(const std::filesystem::path& path,
                                        const ReadOptions& read) {
  auto expected = io::read_categories(path);
  if (read.rows)
    std::erase_if(expected, [rows = *read.rows](std::int64_t row) { return row >= rows; });
  return expected;
}

}  // namespace sparseline::cli
