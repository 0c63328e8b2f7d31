// Einsum, as transposes, sums and batched matrix products.
#include <algorithm>

#include "frontends/onnx/formula.h"
#include "frontends/onnx/operators.h"

namespace graph_tune::onnx_import {
namespace {

// A tensor with one label for each axis. The axes under an ellipsis get the characters 1, 2, ..., counted
// from the last, so that they line up as broadcasting wants.
struct Labelled {
  NodeId node = 0;
  std::string labels;
};

bool has(std::string_view labels, char label) { return labels.find(label) != std::string_view::npos; }

std::string ellipsis_labels(int64_t count) {
  std::string labels;
  for (int64_t i = count; i > 0; --i) labels += static_cast<char>(i);
  return labels;
}

// Checks a term and replaces its ellipsis.
std::string expand_term(std::string term, int64_t ellipsis_rank) {
  const size_t dots = term.find("...");
  if (dots != std::string::npos) term.erase(dots, 3);
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  if (!std::ranges::all_of(term, is_letter)) reject("the equation has the malformed term \"{}\"", term);
  if (dots != std::string::npos) term.insert(dots, ellipsis_labels(ellipsis_rank));
  return term;
}

Extents extents(const Builder& b, const Labelled& x, std::string_view labels) {
  Extents shape;
  for (const char label : labels) shape.push_back(b.shape(x.node)[x.labels.find(label)]);
  return shape;
}

NodeId arrange(Builder& b, const Labelled& x, std::string_view labels) {
  std::vector<int> permutation;
  for (const char label : labels) permutation.push_back(static_cast<int>(x.labels.find(label)));
  return b.transpose(x.node, permutation);
}

// Two axes of one label, moved last and merged, hold their diagonal at every (n + 1)th place.
Labelled take_diagonals(Builder& b, Labelled x) {
  for (size_t first = 0; first < x.labels.size();) {
    const char label = x.labels[first];
    const size_t second = x.labels.find(label, first + 1);
    if (second == std::string::npos) {
      ++first;
      continue;
    }
    const int64_t n = b.shape(x.node)[first].fixed();
    if (b.shape(x.node)[second].fixed() != n) reject("the axes labelled '{}' differ in extent", label);
    std::vector<int> permutation = axis_range(0, b.rank(x.node));
    std::ranges::stable_partition(permutation, [&](size_t axis) { return axis != first && axis != second; });
    const NodeId moved = b.transpose(x.node, permutation);
    Extents merged(b.shape(moved).begin(), b.shape(moved).end() - 1);
    merged.back() = n * n;
    x.node = b.slice_axis(b.reshape(moved, merged), static_cast<int>(merged.size()) - 1, 0, n, n + 1);
    x.labels.erase(second, 1).erase(first, 1).push_back(label);
  }
  return x;
}

Labelled sum_all_but(Builder& b, const Labelled& x, std::string_view kept) {
  std::vector<int> axes;
  std::string labels;
  for (int axis = 0; axis < std::ssize(x.labels); ++axis) {
    if (has(kept, x.labels[axis])) {
      labels += x.labels[axis];
    } else {
      axes.push_back(axis);
    }
  }
  Formula f(b, axes);
  return {f.reduce(f.sum(f.input(x.node)), false), labels};
}

// `x` as [batch..., rows, columns], where the axes of `inner` are broadcast to `inner_shape`.
NodeId as_matrices(Builder& b, Labelled x, const std::string& batch, const std::string& rows,
                   const std::string& columns, const std::string& inner, const Extents& inner_shape) {
  Extents full = b.shape(x.node);
  for (size_t i = 0; i < inner.size(); ++i) full[x.labels.find(inner[i])] = inner_shape[i];
  x.node = b.expand(x.node, full);
  Extents shape = extents(b, x, batch);
  shape.insert(shape.end(), {extents(b, x, rows).product(), extents(b, x, columns).product()});
  return b.reshape(arrange(b, x, batch + rows + columns), shape);
}

// The product of two operands, summed over the labels that are not `needed` later.
Labelled contract(Builder& b, Labelled left, Labelled right, const std::string& needed) {
  left = sum_all_but(b, left, needed + right.labels);
  right = sum_all_but(b, right, needed + left.labels);
  std::string batch;
  std::string inner;
  std::string rows;
  std::string columns;
  for (const char label : left.labels) {
    if (has(right.labels, label)) {
      (has(needed, label) ? batch : inner) += label;
    } else {
      rows += label;
    }
  }
  for (const char label : right.labels) {
    if (!has(left.labels, label)) columns += label;
  }

  const Extents inner_shape = b.broadcast(extents(b, left, inner), extents(b, right, inner));
  const NodeId first = as_matrices(b, left, batch, rows, inner, inner, inner_shape);
  const NodeId second = as_matrices(b, right, batch, inner, columns, inner, inner_shape);
  const NodeId product =
      inner.empty() ? combine(b, Fn::kMul, first, second) : multiply_matrices(b, first, second);
  Extents shape(b.shape(product).begin(), b.shape(product).end() - 2);
  for (const Extents& part : {extents(b, left, rows), extents(b, right, columns)}) {
    shape.insert(shape.end(), part.begin(), part.end());
  }
  return {b.reshape(product, shape), batch + rows + columns};
}

// Without an arrow, the result has the ellipsis and then the letters that occur once, in order.
std::string implicit_result(const std::string& terms) {
  std::string result = "...";
  for (char label = 'A'; label <= 'z'; ++label) {
    if (std::ranges::count(terms, label) == 1) result += label;
  }
  return result;
}

}  // namespace

Results lower_einsum(OperatorUse& use) {
  Builder& b = use.builder;
  std::string equation = use.text("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::string terms = equation.substr(0, arrow);
  if (std::ranges::count(terms, ',') + 1 != std::ssize(use.inputs)) {
    reject("the equation \"{}\" does not have one term for each of {} inputs", equation, use.inputs.size());
  }

  std::vector<Labelled> operands;
  std::map<char, size_t> last_use;
  int64_t ellipsis_rank = 0;
  size_t start = 0;
  for (const NodeId node : use.tensors()) {
    const std::string term = terms.substr(start, terms.find(',', start) - start);
    start += term.size() + 1;
    const int64_t unnamed = b.rank(node) - std::ssize(expand_term(term, 0));
    const std::string labels = expand_term(term, unnamed);
    if (std::ssize(labels) != b.rank(node))
      reject("the term \"{}\" does not fit {}", term, to_string(b.type(node)));
    ellipsis_rank = std::max(ellipsis_rank, unnamed);
    for (const char label : labels) last_use[label] = operands.size();
    operands.push_back(take_diagonals(b, {node, labels}));
  }
  const std::string wanted = expand_term(
      arrow == std::string::npos ? implicit_result(terms) : equation.substr(arrow + 2), ellipsis_rank);
  for (const char label : wanted) {
    if (!last_use.contains(label) || std::ranges::count(wanted, label) > 1) {
      reject("the result's label '{}' is repeated, or is in no operand", label);
    }
  }

  Labelled result = operands[0];
  for (size_t i = 1; i < operands.size(); ++i) {
    std::string needed = wanted;
    for (const auto& [label, last] : last_use) {
      if (last > i) needed += label;
    }
    result = contract(b, result, operands[i], needed);
  }
  return {arrange(b, sum_all_but(b, result, wanted), wanted)};
}

}  // namespace graph_tune::onnx_import
