#include "lab/formats/formats.hpp"

#include "core/fail.hpp"
#include "io/fields.hpp"

namespace sparseline::lab {

RooflineFile read_roofline_file(const std::filesystem::path& path, const CounterRules& rules) {
  const io::TextFile file(path);
  const std::string text = io::lower_case(file.text());
  const auto has = [&](std::string_view mark) { return text.find(mark) != std::string::npos; };
  const std::size_t first = text.find_first_not_of(" \t\n");
  if (first == std::string::npos) fail("{}: the file is empty", file.name());
  if (text[first] == '{' || text.substr(first, 2) == "//") return {read_ert_json(file)};
  if (has("kernel name") && has("process id")) return {read_ncu(file, rules), "cuda"};
  if (has("invocations") && has("metric name")) return {read_nvprof(file), "cuda"};
  if (has("runtime (rdtsc)")) return {read_likwid(file), "cpu"};
  RooflineFile plot{read_plot_data(file)};
  if (plot.roofline.roofs.empty() && plot.roofline.points.empty()) {
    fail("{}: is not plot data, ERT's roofline.json, or the output of ncu --csv, nvprof or LIKWID",
         file.name());
  }
  return plot;
}

double to_measurement(std::string_view text) {
  const std::string word = io::lower_case(text);
  if (word.empty() || word == "n/a" || word == "-" || word == "nil") return NAN;
  const double value = io::parse_number(text);
  if (value < 0 || std::isinf(value)) fail("{} cannot be a measurement", io::shown(text));
  return value;
}

}  // namespace sparseline::lab
