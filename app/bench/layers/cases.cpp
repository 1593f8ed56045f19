#include "bench/layers/cases.hpp"

#include <algorithm>
#include <regex>

#include "core/fail.hpp"
#include "core/matrix_tools.hpp"
#include "generate/networks.hpp"
#include "generate/random.hpp"
#include "io/fields.hpp"
#include "io/matrix_file.hpp"
#include "io/npy.hpp"

namespace sparseline::bench {
namespace {

namespace fs = std::filesystem;

SparseMatrix read_layer(const fs::path& path) {
  SparseMatrix weights = transposed(io::read_matrix(path, {}));
  if (std::ranges::count(weights.values(), 1) < weights.nonzeros()) return weights;
  generate::Random random(0, generate::Purpose::weights, 0);
  return with_values(weights, [&](float) { return random.between(-1, 1); });
}

LayerCase from_file(const fs::path& path) {
  return {path.stem().string(), [path] { return read_layer(path); }};
}

/// A vector beside the layers is a bias.
bool holds_layer(const fs::path& path) {
  const std::string extension = io::lower_case(path.extension().string());
  if (extension != ".npy") return extension == ".smtx";
  io::Reader reader = io::Reader::single(path);
  return io::read_npy_header(reader).shape.size() > 1;
}

void add_layer_cases(const std::string& name, std::vector<LayerCase>& cases) {
  static const std::regex random(R"((\d{1,6})x(\d{1,6})@(\d{1,2}(\.\d+)?)%?)");
  if (std::smatch match; std::regex_match(name, match, random)) {
    cases.push_back({name, [inputs = std::stoi(match[1]), outputs = std::stoi(match[2]),
                            zeros = std::stod(match[3])] {
                       return generate::random_weights(inputs, outputs, 1 - zeros / 100, 0);
                     }});
  } else if (fs::is_directory(name)) {
    std::vector<fs::path> paths(fs::directory_iterator(name), {});
    std::erase_if(paths, std::not_fn(holds_layer));
    if (paths.empty()) fail("{}: holds no .smtx or .npy layers", name);
    std::ranges::sort(paths);
    std::ranges::transform(paths, std::back_inserter(cases), from_file);
  } else if (fs::exists(name)) {
    cases.push_back(from_file(name));
  } else {
    fail("{} is no file, and no layer such as 4096x4096@90", name);
  }
}

}  // namespace

std::vector<LayerCase> parse_layer_cases(const std::vector<std::string>& names) {
  std::vector<LayerCase> cases;
  for (const std::string& name : names) {
    if (name != "random") {
      add_layer_cases(name, cases);
      continue;
    }
    for (const int zeros : {50, 70, 90, 95, 98}) {
      add_layer_cases(fmt::format("4096x4096@{}", zeros), cases);
    }
  }
  return cases;
}

}  // namespace sparseline::bench
