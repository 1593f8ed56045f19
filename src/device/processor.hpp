#pragma once

#include <string>
#include <string_view>

namespace sparseline::device {

/// The CPU's model name.
std::string processor_name();

/// For people: that name, and how a run uses it.
std::string describe_processor(std::string_view instruction_set, int threads);

/// Whether Linux lists this among the flags of an x86 processor.
bool processor_has(std::string_view flag);

/// In hertz: the clock that Linux reports, or a typical one where it reports none.
double processor_clock();

/// Of the data cache at level 1, 2 or 3, or a typical size where the system reports none.
double cache_bytes(int level);

/// The bytes that can be allocated without swapping.
double available_memory();

}  // namespace sparseline::device
