#pragma once

// What every command is made of.

#include "cli/named_files.hpp"
#include "cli/options.hpp"
#include "cli/printing.hpp"

namespace sparseline::cli {

enum ExitStatus : std::uint8_t { kDone, kUnexpectedResult, kBadInput, kSystemFailure };

void add_run(CLI::App& app);
void add_generate(CLI::App& app);
void add_convert(CLI::App& app);
void add_fetch(CLI::App& app);
void add_inspect(CLI::App& app);
void add_tune(CLI::App& app);
void add_bench(CLI::App& app);
void add_lab(CLI::App& app);
void add_bench_layers(CLI::App& bench);
void add_bench_plot(CLI::App& bench);

/// Adds a command with --json, whose options live as long as it does.
template <class Options>
std::pair<CLI::App*, Options*> add_command(CLI::App& parent, const std::string& name,
                                           const std::string& purpose, const std::string& example,
                                           void (*action)(const Options&)) {
  const auto options = std::make_shared<Options>();
  CLI::App* const command = parent.add_subcommand(name, purpose);
  command->footer("Example:\n  sparseline " + example);
  command->add_flag("--json", options->json, "Print one JSON document and nothing else");
  command->callback([command, options, action] {
    if (command->get_subcommands().empty()) action(*options);
  });
  return {command, options.get()};
}

}  // namespace sparseline::cli
