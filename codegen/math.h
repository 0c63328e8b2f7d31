// Elementary functions on float vectors of any width, in a few multiply-adds each. All propagate NaN.
#pragma once

#include "codegen/builder.h"

namespace graph_tune::emit {

// b if either is NaN, which is what one x86 instruction does.
Value minimum(Builder& k, Value a, Value b);
Value maximum(Builder& k, Value a, Value b);
// NaN if either is.
Value largest(Builder& k, Value so_far, Value x);

// Within 3e-7 relative, or 3e-6 on a CPU without fused multiply-adds. Results below the smallest normal
// number are 0.
Value exp(Builder& k, Value x);
// The same for x <= 0, in fewer instructions. Its error grows to 1e-7 * -x, which a softmax cannot notice.
Value exp_of_negative(Builder& k, Value x);
Value log(Builder& k, Value x);
Value expm1(Builder& k, Value x);
Value log1p(Builder& k, Value x);
// 1 / (1 + exp(-x)), within 2e-6 relative.
Value logistic(Builder& k, Value x);
Value gate(Builder& k, Value a, Value b);  // a * logistic(b)
// Within 1e-5 relative, far out in its tail too.
Value gelu(Builder& k, Value x);
// Within a unit of the last place, for any argument.
Value sin(Builder& k, Value x);
Value cos(Builder& k, Value x);
// Within 6e-7, and never beyond 1.
Value tanh(Builder& k, Value x);
Value erf(Builder& k, Value x);

}  // namespace graph_tune::emit
