#include "cli/bench_summary.hpp"

#include <fmt/format.h>

namespace sparseline::cli {
namespace {

constexpr std::string_view kEngineLine =
    "  {:<26}{:>9}{:>8}{:>9}{:>11}{:>10}{:>10}{:>10}{:>10}{:>11}  {}\n";

void print_engine(const Json& engine, double first_seconds) {
  const std::string name = engine["name"];
  if (engine.contains("skipped")) {
    fmt::print("  {:<26}skipped: {}\n", name, engine["skipped"].get<std::string>());
    return;
  }
  const auto optional = [](const Json& object, const char* key) {
    return object.contains(key) ? with_unit(object[key], "s") : "";
  };
  std::string check = engine["check"];
  if (engine.contains("way")) check += ", by " + engine["way"].get<std::string>();
  if (engine.value("tuned", false)) check += ", tuned";
  const double seconds = engine["seconds"]["inference"];
  fmt::print(kEngineLine, name, with_unit(seconds, "s"),
             fmt::format("{:.1f}%", 100 * engine["spread"].get<double>()),
             fmt::format("{:.2f}", seconds / first_seconds),
             fmt::format("{:.2e}", engine["edges_per_second"].get<double>()),
             optional(engine, "seconds_per_live_edge"),
             optional(engine, "tail_seconds_per_live_edge"), optional(engine["seconds"], "plan"),
             optional(engine["seconds"], "upload"), engine["categories"].get<std::int64_t>(),
             check + doubt_in(engine));
}

void print_ceiling(const Json& ceiling, double first_seconds) {
  if (ceiling.contains("skipped")) {
    print_engine(ceiling, first_seconds);
    return;
  }
  const double seconds = ceiling["seconds"];
  fmt::print("  {:<26}{:>9}{:>17.2f}  from {}{}\n", ceiling["name"].get<std::string>(),
             with_unit(seconds, "s"), seconds / first_seconds,
             ceiling.contains("copy_bytes_per_second")
                 ? with_unit(ceiling["copy_bytes_per_second"], "B/s")
                 : with_unit(ceiling["sgemm_flops_per_second"], "FLOP/s"),
             doubt_in(ceiling));
}

}  // namespace

std::string doubt_in(const Json& object) {
  return object.contains("doubt") ? " (" + object["doubt"].get<std::string>() + ")" : "";
}

void print_case(const Json& report) {
  const std::string inputs = report["inputs"];
  fmt::print("\n{} on {}{}\n  {} {}inputs, {} layers, {} edges, {} live row-layers, loaded in {}\n",
             printable(report["case"].get<std::string>()),
             report["ranks"] > 1 ? report["ranks"].dump() + " ranks of " : "",
             report["device"].get<std::string>(), grouped(report["rows"]),
             inputs == "file" ? "" : inputs + ' ', grouped(report["layers"]),
             grouped(report["edges"]), grouped(report["live_row_layers"]),
             with_unit(report["seconds"]["load"], "s"));
  fmt::print(kEngineLine, "", "inference", "spread", "relative", "edges/s", "live edge",
             "layer 31+", "plan", "upload", "categories", "check");
  const double first = report["engines"][0]["seconds"]["inference"];
  for (const Json& engine : report["engines"]) print_engine(engine, first);
  print_ceiling(report["ceiling"], first);
  std::fflush(stdout);
}

}  // namespace sparseline::cli
