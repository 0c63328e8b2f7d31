// Multiplies vectors by a small constant matrix in few instructions.
#pragma once

#include "algorithms/winograd/matrices.h"
#include "codegen/builder.h"

namespace graph_tune::winograd {

// Hands over one value for each of the matrix's rows, each as soon as it is known, which frees its register.
// A null value stands for zero. Two rows, or two columns, that differ only in signs share their work, which
// halves that of Winograd's transforms.
void apply_matrix(emit::Builder& k, Matrix matrix, emit::Values values,
                  llvm::function_ref<void(emit::Value)> take);

}  // namespace graph_tune::winograd
