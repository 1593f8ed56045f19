#include "cli/lab.hpp"
#include "core/fail.hpp"
#include "io/text_file.hpp"
#include "report/rates.hpp"

namespace sparseline::cli {
namespace {

struct PlotOptions : LabOptions {
  std::vector<std::string> files;
  bool scaling = false;
};

void run_bench_plot(const PlotOptions& options) {
  NamedFiles files;
  for (const std::string& path : options.files) files.add_input(path);
  LabOutput output(options, files);
  std::vector<report::Measurement> measurements;
  for (const std::string& path : options.files) {
    const io::TextFile file(path);
    std::ranges::move(within(path, [&] { return report::read_measurements(file.text()); }),
                      std::back_inserter(measurements));
  }
  const Findings findings = report::findings_of(measurements);
  if (options.scaling) {
    auto charts = report::scaling_charts(measurements);
    if (charts.empty())
      fail("--scaling: no case was measured on one device with two numbers of threads or ranks");
    output.draw(std::move(charts), findings.notes);
  } else {
    Bars bars = report::rate_bars(measurements);
    if (options.size) bars.width = options.size->first;
    output.draw(std::array{draw(bars)}, findings.notes);
  }
  output.deliver(findings);
}

}  // namespace

void add_bench_plot(CLI::App& bench) {
  const auto [command, options] = add_command(
      bench, "plot", "Make one table and a chart of the results of several benches",
      "bench plot threads.json ranks.json --scaling --chart scaling.pdf", run_bench_plot);
  command->add_option("FILE", options->files, "What bench --json printed")->required();
  add_output_options(*command, *options);
  add_chart_options(*command, *options);
  auto* const scaling = command
                            ->add_flag("--scaling", options->scaling,
                                       "Draw the rate against threads or ranks, in place of bars")
                            ->needs("--chart");
  for (const char* range : {"--x-range", "--y-range"}) command->get_option(range)->needs(scaling);
}

}  // namespace sparseline::cli
