#include <fcntl.h>
#include <fmt/format.h>
#include <malloc.h>
#include <unistd.h>

#include <cstdio>

#include "cli/command.hpp"
#include "cli/watched_files.hpp"
#include "cluster/ranks.hpp"
#include "core/fail.hpp"
#include "io/snapshot.hpp"
#include "lab/experiments/workbench.hpp"

namespace sparseline::cli {
namespace {

/// A file that is opened later would take a closed stream's number, and get what is printed to it.
void open_closed_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
}

void refuse_ranks_where_useless(const CLI::App& app) {
  const CLI::App& bench = *app.get_subcommand("bench");
  if (cluster::world().size() == 1 || app.got_subcommand("run") ||
      (bench.parsed() && bench.get_subcommands().empty()) ||
      app.get_subcommand("lab")->got_subcommand("bandwidth") ||
      app.get_subcommand("lab")->got_subcommand("roofline"))
    return;
  fail(
      "only `run`, `bench` of whole networks, `lab bandwidth` and `lab roofline` can use several "
      "ranks; start this command without mpirun");
}

int dispatch(int count, char** arguments) {
  command_line({arguments + 1, arguments + count});
  cluster::Ranks& ranks = cluster::world();
  ranks.agree();
  std::optional<InterruptCheck> failures_elsewhere;
  if (ranks.size() > 1) failures_elsewhere.emplace([&] { ranks.poll(); });
  CLI::App app("Deep sparse neural networks on CPUs and NVIDIA GPUs.", "sparseline");
  app.set_version_flag("--version", "sparseline " SPARSELINE_VERSION);
  app.require_subcommand(1);
  app.footer("Example:\n  sparseline run pruned.onnx images.npy --labels labels.txt");
  const WarningHandler warnings([&](const std::string& message) {
    if (ranks.leads()) fmt::print(stderr, "sparseline: warning: {}\n", printable(message));
  });
  for (const auto add :
       {add_run, add_generate, add_fetch, add_convert, add_inspect, add_tune, add_bench, add_lab}) {
    add(app);
  }
  app.parse_complete_callback([&] { refuse_ranks_where_useless(app); });
  try {
    app.parse(count, arguments);
    return kDone;
  } catch (const CLI::RuntimeError& outcome) {
    return outcome.get_exit_code();
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return ranks.leads() ? app.exit(error) : kDone;
    if (app.get_subcommands().empty() && count > 1)
      fail("{} is not a command (see --help)", arguments[1]);
    fail("{} (see --help)", error.what());
  }
}

/// Sets the status, unless there is a failure.
std::optional<cluster::Failure> attempt(int count, char** arguments, int& status) {
  try {
    status = dispatch(count, arguments);
    io::require_mapped_files_unchanged();
    if (std::fflush(stdout) != 0) fail<SystemError>("standard output cannot be written");
    return std::nullopt;
  } catch (const InputError& error) {
    return {{kBadInput, error.what()}};
  } catch (const lab::WrongResult& error) {
    return {{kUnexpectedResult, error.what()}};
  } catch (const std::bad_alloc&) {
    return {{kSystemFailure, "out of memory"}};
  } catch (const std::exception& error) {
    return {{kSystemFailure, error.what()}};
  }
}

}  // namespace
}  // namespace sparseline::cli

int main(int count, char** arguments) {
  using namespace sparseline::cli;
  open_closed_streams();
#ifdef __GLIBC__
  // Loading and planning free and allocate arrays of a few megabytes for every layer. Left to its
  // defaults, glibc returns each to the kernel, and the threads spend their time in page faults.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 1 << 30);
#endif
  sparseline::cluster::Ranks& ranks = sparseline::cluster::world();
  watch_large_files();
  int status = kDone;
  const auto failure = ranks.conclude(attempt(count, arguments, status));
  // The launcher kills the job when any rank fails, so the first speaks for all.
  if (!failure || !ranks.leads()) return status;
  std::fflush(stdout);
  std::fprintf(stderr, "sparseline: %.*s\n", static_cast<int>(failure->message.size()),
               failure->message.data());
  return failure->status;
}
