#pragma once

namespace sparseline::cli {

/// Maps large files with no copy, and ends the command with a message if it faults after one of
/// them was overwritten. A library could not, since the signals are its host's.
void watch_large_files();

}  // namespace sparseline::cli
