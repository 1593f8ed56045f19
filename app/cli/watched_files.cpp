#include "cli/watched_files.hpp"

#include <unistd.h>

#include <array>
#include <csignal>

#include "cli/command.hpp"
#include "io/snapshot.hpp"

namespace sparseline::cli {
namespace {

/// A file that has shrunk gives the first, and indices that have changed may give the second.
constexpr std::array kFaults{SIGBUS, SIGSEGV};

std::array<struct sigaction, kFaults.size()> previous_actions;

void explain_fault(int number, siginfo_t* fault, void* /*context*/) {
  if (io::has_mapped_file_changed()) {
    constexpr std::string_view kMessage =
        "sparseline: the network's file was overwritten while it was in use\n";
    [[maybe_unused]] const auto written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
    _exit(kBadInput);
  }
  sigaction(number, &previous_actions[number == kFaults[0] ? 0 : 1], nullptr);
  if (fault->si_code <= 0) std::raise(number);  // It was sent, so it will not come again.
}

}  // namespace

void watch_large_files() {
  io::map_large_files_in_place();
  struct sigaction action{};
  action.sa_sigaction = explain_fault;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  for (std::size_t i = 0; i < kFaults.size(); ++i) {
    sigaction(kFaults[i], &action, &previous_actions[i]);
  }
}

}  // namespace sparseline::cli
