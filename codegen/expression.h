// Evaluates an Expr on vectors. In registers a bool is an i1; in memory it is a byte.
#pragma once

#include "codegen/builder.h"
#include "graph/expr.h"

namespace graph_tune::emit {

// Gives the value of a term that is_leaf().
using Leaf = llvm::function_ref<Value(const Term&)>;

// The value of term `wanted`. `values` has an entry for each term, null where it is not known yet; only what
// is needed gets emitted. Reductions must be known.
Value evaluate(Builder& k, const Expr& expr, int wanted, Values& values, Leaf leaf);

struct Storing {
  DType dtype = DType::kFloat32;  // the result's own, or float32 in place of integers
  // Otherwise quantising multiplies by the inverse of a scale, and dequantising may join a multiply-add. That
  // suits a sum, which is rounded anyway.
  bool scales_exactly = true;
};

// The expression's result at several places, with `values` for each, as memory holds it.
Values evaluate_to_store(Builder& k, const Expr& expr, const Storing& how, std::vector<Values>& values,
                         llvm::function_ref<Value(int, const Term&)> leaf);

// One step of a reduction, and the value that it starts from.
Value reduce_step(Builder& k, const Term& reduction, Value sum, Value value);
Value reduce_identity(Builder& k, const Term& reduction);

Value from_memory(Builder& k, Value vector, DType dtype);
Value to_memory(Builder& k, Value vector, DType dtype);

}  // namespace graph_tune::emit
