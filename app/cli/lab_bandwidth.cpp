#include <unistd.h>

#include "chain/backend.hpp"
#include "cli/lab.hpp"
#include "cluster/stream.hpp"
#include "core/fail.hpp"
#include "core/parallel.hpp"
#include "lab/experiments/bandwidth.hpp"
#include "lab/experiments/present.hpp"

namespace sparseline::cli {
namespace {

enum class ProbeKind : std::uint8_t { automatic, cpu, cuda, opencl };
enum class BandwidthTest : std::uint8_t { copy, stream, sweep, transpose, transfer };

const std::map<std::string, BandwidthTest>& bandwidth_tests() {
  static const std::map<std::string, BandwidthTest> names{{"copy", BandwidthTest::copy},
                                                          {"stream", BandwidthTest::stream},
                                                          {"sweep", BandwidthTest::sweep},
                                                          {"transpose", BandwidthTest::transpose},
                                                          {"transfer", BandwidthTest::transfer}};
  return names;
}

struct BandwidthOptions : LabOptions {
  std::optional<std::int64_t> floats;
  lab::CopySettings copy;
  lab::SweepSettings sweep;
  std::optional<std::int64_t> stream_doubles;
  std::vector<BandwidthTest> tests;
  ProbeKind device = ProbeKind::automatic;
  std::vector<int> opencl;
  int threads = 0;
  bool list = false;
};

std::unique_ptr<lab::Probe> open_probe(const BandwidthOptions& options) {
  const auto& which = options.opencl;
  if (!which.empty() && options.device != ProbeKind::automatic &&
      options.device != ProbeKind::opencl) {
    fail("--opencl needs the device opencl");
  }
  if (!which.empty()) return lab::make_opencl_probe(which[0], which.size() > 1 ? which[1] : 0);
  if (options.device == ProbeKind::opencl) {
    const auto first = std::ranges::max(lab::list_opencl_devices(), {}, &lab::OpenclDevice::is_gpu);
    return lab::make_opencl_probe(first.platform, first.device);
  }
  const bool gpu = options.device == ProbeKind::automatic
                       ? device_to_time(Device::automatic) == Device::cuda
                       : options.device == ProbeKind::cuda;
  if (gpu) use_nth_gpu(cluster::world().local_rank());
  return gpu ? lab::make_cuda_probe() : lab::make_cpu_probe();
}

Findings list_devices() {
  using Style = Column::Style;
  Findings findings;
  Sheet sheet{"devices",
              {{"device", "device", Style::text},
               {"opencl", "--opencl", Style::text},
               {"name", "name", Style::text},
               {"platform", "platform", Style::text}}};
  sheet.rows.push_back({"cpu", {}, lab::make_cpu_probe()->facts().name, {}});
  const auto add = [&](const auto& find) {
    try {
      find();
    } catch (const SystemError& error) {
      findings.notes.emplace_back(error.what());
    }
  };
  add([&] { sheet.rows.push_back({"cuda", {}, lab::make_cuda_probe()->facts().name, {}}); });
  add([&] {
    for (const auto& found : lab::list_opencl_devices()) {
      sheet.rows.push_back({"opencl", fmt::format("{}:{}", found.platform, found.device),
                            found.name, found.platform_name});
    }
  });
  findings.sheets = {sheet};
  return findings;
}

lab::Rates run_test(BandwidthTest test, lab::Workbench& bench, const BandwidthOptions& options,
                    const lab::CopySettings& copy) {
  switch (test) {
    case BandwidthTest::copy:
      return measure_copy(bench, copy);
    case BandwidthTest::stream:
      return measure_stream(bench, options.stream_doubles);
    case BandwidthTest::sweep:
      return measure_sweep(bench, options.sweep);
    case BandwidthTest::transpose:
      return measure_transposes(bench);
    default:
      return measure_transfers(bench, options.sweep.most_bytes);
  }
}

/// Refuses sizes beyond the memory before anything is measured.
std::vector<BandwidthTest> checked_tests(const BandwidthOptions& options,
                                         const lab::CopySettings& copy,
                                         const lab::Workbench& bench) {
  std::vector<BandwidthTest> tests = options.tests;
  if (tests.empty() && options.floats) tests = {BandwidthTest::copy};
  if (tests.empty()) {
    tests = {BandwidthTest::copy, BandwidthTest::stream, BandwidthTest::sweep,
             BandwidthTest::transpose};
    if (bench.facts().kind != "cpu") tests.push_back(BandwidthTest::transfer);
  }
  if (std::ranges::count(tests, BandwidthTest::copy) > 0) {
    bench.require(copy.bytes(), fmt::format("copying {} buffer{} of {} floats", copy.buffers,
                                            copy.buffers == 1 ? "" : "s", copy.floats));
  }
  bench.require(24 * static_cast<double>(options.stream_doubles.value_or(0)), "STREAM");
  if (std::ranges::count(tests, BandwidthTest::sweep) > 0) lab::sweep_sizes(bench, options.sweep);
  return tests;
}

void run_bandwidth_on_ranks(const BandwidthOptions& options, cluster::Ranks& ranks) {
  const bool only_stream =
      std::ranges::count(options.tests, BandwidthTest::stream) == std::ssize(options.tests);
  if (options.floats) fail("NELEMS asks for the copy, but several ranks measure only STREAM");
  if (!only_stream) fail("--tests: several ranks measure only STREAM");
  if (options.list) fail("--list needs no ranks; start it without mpirun");
  if (options.svg) fail("STREAM on several ranks has no chart");
  const ThreadLimit limit(ranks.threads(options.threads));
  NamedFiles files;
  LabOutput output(ranks.leads() ? LabOptions(options) : LabOptions(), files);
  const auto probe = open_probe(options);
  lab::Workbench bench(*probe);
  const measure::CoreWatch cores;
  Findings findings{
      .facts = {{"device", bench.facts().kind}, {"name", bench.facts().name}},
      .sheets = {cluster::measure_stream_together(ranks, bench, options.stream_doubles)}};
  const int lost = bench.facts().kind != "cuda" && cores.lost_cores() ? 1 : 0;
  if (std::ranges::max(ranks.all_gather(lost)) > 0)
    findings.notes.push_back("all rates: " + warning_of(lab::Doubt::busy));
  if (ranks.leads()) output.deliver(findings);
}

void run_bandwidth(const BandwidthOptions& options) {
  if (cluster::world().size() > 1) {
    run_bandwidth_on_ranks(options, cluster::world());
    return;
  }
  const ThreadLimit limit(options.threads);
  NamedFiles files;
  LabOutput output(options, files);
  if (options.list) {
    if (options.svg) fail("--list has no chart");
    output.deliver(list_devices());
    return;
  }
  const auto probe = open_probe(options);
  lab::Workbench bench(*probe);
  lab::CopySettings copy = options.copy;
  copy.floats = options.floats.value_or(copy.floats);
  Findings findings{.facts = {{"device", bench.facts().kind}, {"name", bench.facts().name}}};
  Chart chart{"Bandwidth of " + bench.facts().name, {"Working set", "B"}, {"Bandwidth (GB/s)"}};
  Sheet sheet = lab::rates_sheet();
  Remarks doubts;
  for (const BandwidthTest test : checked_tests(options, copy, bench)) {
    const std::string name = name_of(bandwidth_tests(), test);
    if (isatty(STDERR_FILENO) != 0) fmt::print(stderr, "measuring: {}\n", name);
    const lab::Rates rates = run_test(test, bench, options, copy);
    if (rates.empty()) findings.notes.emplace_back("the CPU has no transfers to measure");
    list_rates(name, rates, sheet, doubts);
    draw_rates(name, rates, chart);
    if (const lab::Cache last = bench.facts().caches.back();
        test == BandwidthTest::copy && copy.bytes() < 2 * last.bytes) {
      findings.notes.push_back(fmt::format("the copy's {} may stay in the {} of cache",
                                           with_unit(copy.bytes(), "B"),
                                           with_unit(last.bytes, "B")));
    }
  }
  findings.sheets = {sheet};
  std::ranges::copy(doubts.notes(), std::back_inserter(findings.notes));
  output.draw(std::vector{chart}, findings.notes);
  output.deliver(findings);
}

}  // namespace

void add_lab_bandwidth(CLI::App& lab) {
  constexpr std::int64_t kLargest = std::int64_t{1} << 50U;
  const auto [command, options] =
      add_command(lab, "bandwidth", "Measure how fast a device moves data",
                  "lab bandwidth 16M 10 4 --device opencl", run_bandwidth);
  command
      ->add_option("NELEMS", options->floats,
                   "Floats in each buffer of the copy (16M). Alone, it runs only that")
      ->transform(count(1, kLargest));
  command->add_option("NINVOKES", options->copy.launches, "Launches in one timing")
      ->transform(count(1, 1 << 20))
      ->capture_default_str();
  command->add_option("NBUFFERS", options->copy.buffers, "Pairs of buffers")
      ->transform(count(1, 1 << 16))
      ->capture_default_str();
  command->add_option("--tests", options->tests, "A list (default: all)")
      ->delimiter(',')
      ->transform(one_of(bandwidth_tests()))
      ->type_name("NAME");
  command->add_option("--device", options->device, "auto is the GPU if there is one")
      ->transform(one_of<ProbeKind>({{"auto", ProbeKind::automatic},
                                     {"cpu", ProbeKind::cpu},
                                     {"cuda", ProbeKind::cuda},
                                     {"opencl", ProbeKind::opencl}}))
      ->type_name("NAME");
  command->add_option("--opencl", options->opencl, "Which OpenCL device (default: the first GPU)")
      ->delimiter(':')
      ->expected(1, 2)
      ->allow_extra_args(false)
      ->transform(count(0, 1000))
      ->type_name("PLATFORM:DEVICE");
  command->add_flag("--list", options->list, "List the devices and OpenCL's platforms");
  add_threads_option(*command, options->threads);
  command
      ->add_option("--stream-size", options->stream_doubles, "Doubles in each of STREAM's arrays")
      ->transform(count(1, kLargest));
  command->add_option("--from", options->sweep.least_bytes, "The sweep's least bytes")
      ->transform(count(1, kLargest));
  command
      ->add_option("--to", options->sweep.most_bytes,
                   "The most bytes of the sweep and the transfers")
      ->transform(count(1, kLargest));
  add_output_options(*command, *options);
  add_chart_options(*command, *options);
}

}  // namespace sparseline::cli
