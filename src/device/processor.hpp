#pragma once

#include <string>

namespace sparseline::device {

/// The CPU's model name.
std::string processor_name();

/// In hertz: the clock that Linux reports, or a typical one where it reports none.
double processor_clock();

/// The bytes that can be allocated without swapping.
double available_memory();

}  // namespace sparseline::device
