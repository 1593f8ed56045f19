#pragma once

#include "cli/printing.hpp"

namespace sparseline::cli {

/// A case of the JSON of `bench`, as a table.
void print_case(const Json& report);

}  // namespace sparseline::cli
