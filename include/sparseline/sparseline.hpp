#pragma once

#include "sparseline/builder.hpp"
#include "sparseline/engine.hpp"
#include "sparseline/error.hpp"
#include "sparseline/interrupt.hpp"
#include "sparseline/io.hpp"
#include "sparseline/linear.hpp"
#include "sparseline/matrix.hpp"
#include "sparseline/network.hpp"
#include "sparseline/tensor.hpp"
#include "sparseline/warning.hpp"
