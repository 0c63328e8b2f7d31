#include "graph/ops.h"

#include <algorithm>
#include <array>
#include <utility>

namespace graph_tune {

namespace {

struct Primitive {
  int code;
  const char* name;
  Op blank;
};

// A code is never changed or used again.
const auto& primitives() {
  static const auto table = std::to_array<Primitive>({
      {0, "input", op::Input{}},          {1, "constant", op::Constant{}},   {2, "conv", op::Conv{}},
      {3, "matmul", op::MatMul{}},        {4, "pool", op::Pool{}},           {5, "map", op::Map{}},
      {6, "reshape", op::Reshape{}},      {7, "transpose", op::Transpose{}}, {8, "slice", op::Slice{}},
      {9, "concat", op::Concat{}},        {10, "split", op::Split{}},        {11, "tuple", op::Tuple{}},
      {12, "project", op::Project{}},     {13, "gather", op::Gather{}},      {14, "resample", op::Resample{}},
      {15, "topk", op::TopK{}},           {16, "scatter", op::Scatter{}},    {17, "cumsum", op::CumSum{}},
      {18, "integers", op::Integers{}},   {19, "find", op::Find{}},          {20, "suppress", op::Suppress{}},
      {21, "control", op::Control{}},     {22, "store", op::Store{}},        {23, "load", op::Load{}},
      {24, "attention", op::Attention{}}, {25, "append", op::Append{}},
  });
  static_assert(table.size() == std::variant_size_v<Op>);
  return table;
}

const Primitive& primitive_of(const Op& op) {
  return *std::ranges::find(primitives(), op.index(),
                            [](const Primitive& entry) { return entry.blank.index(); });
}

}  // namespace

const char* name_of(const Op& op) { return primitive_of(op).name; }

int code_of(const Op& op) { return primitive_of(op).code; }

std::optional<Op> op_of_code(int64_t code) {
  const auto* found = std::ranges::find(primitives(), code, &Primitive::code);
  return found != primitives().end() ? std::optional(found->blank) : std::nullopt;
}

const Expr* expression_of(const Op& op) {
  if (const auto* map = std::get_if<op::Map>(&op)) return &map->expr;
  if (const auto* conv = std::get_if<op::Conv>(&op)) return &conv->epilogue;
  if (const auto* attention = std::get_if<op::Attention>(&op)) return &attention->scores;
  const auto* matmul = std::get_if<op::MatMul>(&op);
  return matmul != nullptr ? &matmul->epilogue : nullptr;
}

Expr* expression_of(Op& op) { return const_cast<Expr*>(expression_of(std::as_const(op))); }

const Limits* limits_of(const Op& op) {
  if (const auto* conv = std::get_if<op::Conv>(&op)) return &conv->limits;
  const auto* matmul = std::get_if<op::MatMul>(&op);
  return matmul != nullptr ? &matmul->limits : nullptr;
}

Limits* limits_of(Op& op) { return const_cast<Limits*>(limits_of(std::as_const(op))); }

bool reads_padding(const op::Conv& conv, const Extents& data, const Extents& result) {
  for (size_t i = 0; i < conv.window.size(); ++i) {
    const WindowAxis& w = conv.window[i];
    if (w.pad > 0 ||
        !((result[i + 2] - 1) * w.stride + (w.size - 1) * w.dilation - w.pad < data[i + 2]).always())
      return true;
  }
  return conv.transposed;
}

bool may_fold(const Op& op, size_t inputs, const ValueType& type) {
  if (!type.is_fixed() || has_effect(op)) return false;
  if (const auto* slice = std::get_if<op::Slice>(&op))
    return slice->starts.is_fixed() && slice->steps.is_fixed();
  const auto is_short = [](const Extent& extent) { return extent.fixed() <= kLongAxis; };
  return inputs > 0 || (std::holds_alternative<op::Map>(op) && std::ranges::all_of(type.shape, is_short));
}

bool makes_large_mask(const Op& op, int64_t input_elements, const ValueType& type) {
  constexpr int64_t kLeastSide = 1024;
  const Shape shape = type.shape.fixed();
  if (shape.size() < 2 || shape.back() < kLeastSide || shape.end()[-2] != shape.back() ||
      input_elements > type.elements().fixed() / shape.back())
    return false;
  const auto* map = std::get_if<op::Map>(&op);
  if (map == nullptr) return std::holds_alternative<op::Slice>(op);
  return !is_real(type.dtype) || std::ranges::any_of(map->expr.terms, is_comparison, &Term::fn);
}

bool is_view(const Op& op) {
  return std::holds_alternative<op::Reshape>(op) || std::holds_alternative<op::Transpose>(op) ||
         std::holds_alternative<op::Slice>(op);
}

bool is_plain_cpp(const Op& op) {
  return std::holds_alternative<op::TopK>(op) || std::holds_alternative<op::Scatter>(op) ||
         std::holds_alternative<op::CumSum>(op) || std::holds_alternative<op::Integers>(op) ||
         std::holds_alternative<op::Find>(op) || std::holds_alternative<op::Suppress>(op);
}

bool is_join(const Op& op) {
  return std::holds_alternative<op::Concat>(op) || std::holds_alternative<op::Store>(op) ||
         std::holds_alternative<op::Load>(op);
}

bool has_effect(const Op& op) {
  return std::holds_alternative<op::Control>(op) || std::holds_alternative<op::Store>(op);
}

}  // namespace graph_tune
