#include "graph/ops.h"

namespace graph_tune {

const char* name_of(const Op& op) {
  constexpr const char* kNames[] = {"input",   "constant",  "conv",     "matmul", "pool",    "map",
                                    "reshape", "transpose", "slice",    "concat", "split",   "tuple",
                                    "project", "gather",    "resample", "topk",   "scatter", "cumsum"};
  static_assert(std::size(kNames) == std::variant_size_v<Op>);
  return kNames[op.index()];
}

bool is_view(const Op& op) {
  return std::holds_alternative<op::Reshape>(op) || std::holds_alternative<op::Transpose>(op) ||
         std::holds_alternative<op::Slice>(op);
}

bool is_plain_cpp(const Op& op) {
  return std::holds_alternative<op::TopK>(op) || std::holds_alternative<op::Scatter>(op) ||
         std::holds_alternative<op::CumSum>(op);
}

}  // namespace graph_tune
