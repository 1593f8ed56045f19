#pragma once

#include "cli/printing.hpp"

namespace sparseline::cli {

/// Such as " (busy)", or nothing if the figures in that object can be trusted.
std::string doubt_in(const Json& object);

/// A case of the JSON of `bench`, as a table.
void print_case(const Json& report);

}  // namespace sparseline::cli
