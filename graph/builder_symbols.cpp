// What the builder does where extents vary: requirements, broadcasting, symbols and control flow.
#include <fmt/format.h>

#include "graph/builder.h"
#include "graph/reference.h"
#include "graph/symbols.h"

namespace graph_tune {
namespace {

using Kind = op::Control::Kind;

// Of a size that depends on the data.
constexpr int64_t kUsualSize = 64;
constexpr int64_t kMostSymbolsOfATensor = 1024;

bool may_be_one(const Extent& extent) { return !equal(extent, 1).never() && extent % 2 != 0; }

// Rewrites the node's extents. Returns whether one became a constant that would have changed the node.
bool substitute(Node& node, Substitution& substitution) {
  const auto turns_constant = [&](Extent& extent) {
    const bool varied = !extent.is_fixed();
    extent = substitution(extent);
    return varied && extent.is_fixed();
  };
  const auto any_turns_constant = [&](Extents& extents) {
    return std::ranges::count_if(extents, turns_constant) > 0;
  };
  const bool is_resized = any_turns_constant(node.type.shape);
  if (auto* integers = std::get_if<op::Integers>(&node.op)) return any_turns_constant(integers->values);
  if (auto* control = std::get_if<op::Control>(&node.op)) {
    control->values = substituted(control->values, substitution);
    return turns_constant(control->condition.margin) &&
           (control->opens_region() || control->condition.never());
  }
  if (auto* store = std::get_if<op::Store>(&node.op)) store->row = substitution(store->row);
  if (node.as<op::Slice>() != nullptr) node.op = substituted(std::move(node.op), substitution);
  return is_resized && node.as<op::Input>() == nullptr;
}

}  // namespace

op::Control Builder::requirement(const Condition& condition, const std::string& message) const {
  return {Kind::kRequire, condition, (place_.empty() ? "" : place_ + ": ") + message};
}

void Builder::require(const Condition& condition, const Message& message) {
  const uint64_t key = condition.margin.fingerprint();
  if (std::ranges::any_of(scopes_, [&](const Scope& scope) { return scope.required.contains(key); }) ||
      condition.always())
    return;
  if (condition.never()) throw InputError(message());
  const op::Control control = requirement(condition, message());
  if (scopes_.size() == 1 && !dimensions_.bound(condition, control.message)) throw InputError(message());
  scopes_.back().required[key] = append(control, {}, {});
}

std::optional<bool> Builder::decide(const Condition& condition, std::string_view what) {
  if (condition.always() || condition.never()) return condition.always();
  const std::optional<bool> holds = dimensions_.decide(condition);
  if (!holds) return std::nullopt;
  // The model itself does not need it, so it bounds no dimension.
  append(
      requirement(*holds ? condition : !condition,
                  fmt::format("{} depends on the shapes, and the network was compiled for other ones", what)),
      {}, {});
  return holds;
}

Extents Builder::solved(Extents extents) const {
  Substitution solution = dimensions_.solution();
  return substituted(std::move(extents), solution);
}

void Builder::apply_solution() {
  applied_revision_ = dimensions_.revision();
  Substitution solution = dimensions_.solution();
  for (Node& node : nodes_) is_outdated_ |= substitute(node, solution);
}

Extents Builder::checked(Extents shape) {
  if (shape.is_fixed()) {
    check_shape(shape.fixed());
    return shape;
  }
  Shape known;
  for (const Extent& extent : shape) known.push_back(extent.is_fixed() ? extent.fixed() : 1);
  check_shape(known);
  const Extents given = shape;
  for (Extent& extent : shape) {
    require(extent >= 0,
            [&] { return fmt::format("the shape {} has a negative extent", shape_text(given)); });
    extent = max(extent, 0);
  }
  require(shape.product() <= kMaxElements, [&] {
    return fmt::format("the shape {} is too large: the limit is {} elements in one tensor", shape_text(given),
                       kMaxElements);
  });
  return shape;
}

Extent Builder::unite(const Extent& a, const Extent& b, const Message& message) {
  if (a == b) return a;
  require(equal(a, b), message);
  dimensions_.equate(a, b, scopes_.size() == 1);
  return b.is_fixed() ? b : a;
}

NodeId Builder::conform(NodeId x, const Extents& shape, const Message& message) {
  if (std::ssize(shape) != rank(x)) throw InputError(message());
  for (size_t axis = 0; axis < shape.size(); ++axis) unite(shape[axis], type(x).shape[axis], message);
  return slice(x, op::whole_slice(shape.size()), shape);
}

Extent Builder::broadcast(const Extent& a, const Extent& b, const Message& message) {
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  const auto came_from = [&](const Extent& whole, const Extent& part) {
    const auto found = broadcast_from_.find(whole.fingerprint());
    return found != broadcast_from_.end() && found->second.contains(part.fingerprint());
  };
  if (came_from(a, b)) return a;
  if (came_from(b, a)) return b;
  Condition fits = equal(a, b);
  for (const Extent& side : {a, b}) fits = may_be_one(side) ? fits | equal(side, 1) : fits;
  require(fits, message);
  dimensions_.equate(a, b, scopes_.size() == 1 && !may_be_one(a) && !may_be_one(b));
  if (!may_be_one(b) && (b.is_fixed() || may_be_one(a))) return b;
  if (!may_be_one(a)) return a;
  const Extent whole = max(select(equal(a, 1), b, a), 0);
  std::set<uint64_t> parts = {a.fingerprint(), b.fingerprint()};
  for (const Extent& side : {a, b})
    std::ranges::copy(broadcast_from_[side.fingerprint()], std::inserter(parts, parts.end()));
  broadcast_from_[whole.fingerprint()] = std::move(parts);
  return whole;
}

Extents Builder::broadcast(const Extents& a, const Extents& b) {
  const Message misfit = [&] {
    return fmt::format("the shapes {} and {} do not broadcast", shape_text(a), shape_text(b));
  };
  Extents result = a.size() >= b.size() ? a : b;
  for (size_t back = 1; back <= std::min(a.size(), b.size()); ++back)
    result[result.size() - back] = broadcast(a[a.size() - back], b[b.size() - back], misfit);
  return result;
}

NodeId Builder::align(NodeId x, const Extents& whole) {
  Extents own = shape(x);
  op::Slice view = op::whole_slice(own.size());
  for (size_t axis = 0; axis < own.size(); ++axis) {
    if (own[axis] == 1 || own[axis] == whole[axis]) continue;
    if (may_be_one(own[axis])) view.steps[axis] = (own[axis] > 1).indicator();
    own[axis] = whole[axis];
  }
  return slice(x, std::move(view), std::move(own));
}

Extent Builder::new_symbol(Symbol symbol) {
  symbol.number = next_symbol_++;
  return Extent(std::move(symbol));
}

// Of a small tensor that follows from the shapes alone.
std::optional<Tensor> Builder::typical_value(NodeId id, int& budget) const {
  const Node& node = nodes_[id];
  if (--budget < 0 || !node.type.is_fixed() || node.type.elements().fixed() > kMostSymbolsOfATensor ||
      is_tuple(id) || node.as<op::Input>() || node.as<op::Load>() || node.as<op::Gather>() ||
      node.as<op::Scatter>())
    return std::nullopt;
  if (const auto* slice = node.as<op::Slice>();
      slice != nullptr && !(slice->starts.is_fixed() && slice->steps.is_fixed()))
    return std::nullopt;
  std::vector<Tensor> inputs;
  for (const NodeId input : node.inputs) {
    const std::optional<Tensor> known = typical_value(input, budget);
    if (!known) return std::nullopt;
    inputs.push_back(*known);
  }
  Substitution typical = substitution_of({});
  return evaluate(substituted(node.op, typical), inputs, node.type.fixed());
}

void Builder::bind(NodeId list, const Extents& symbols) {
  const int variable = new_variable();
  store(list, {variable});
  append(op::Control{.kind = Kind::kBind, .symbols = symbols, .variable = variable}, {}, {});
}

Extents Builder::integers_of(NodeId x, std::optional<int64_t> usual) {
  if (std::optional<Extents> known = known_integers(x)) return *std::move(known);
  for (const Scope& scope : scopes_) {
    if (const auto found = scope.bound.find(x); found != scope.bound.end()) return found->second.second;
  }
  const int64_t count = type(x).elements().fixed();
  if (count > kMostSymbolsOfATensor)
    throw UnsupportedError(fmt::format("more than {} sizes known only at run time", kMostSymbolsOfATensor));
  Expr widening = identity_expr(dtype(x));
  widening.cast(0, DType::kInt64);
  NodeId list = reshape(x, {count});
  if (dtype(x) != DType::kInt64) list = add(op::Map{widening}, {list}, {DType::kInt64, {count}});
  int budget = 200;
  const std::optional<Tensor> typical = typical_value(list, budget);
  const bool is_flag = dtype(x) == DType::kBool;
  Extents symbols;
  for (int64_t i = 0; i < count; ++i) {
    symbols.push_back(new_symbol(
        {.name = nodes_[x].name + (count > 1 ? fmt::format("[{}]", i) : ""),
         .least = is_flag ? 0 : -kMaxElements - 1,
         .most = is_flag ? 1 : kMaxElements + 1,
         .typical = typical ? typical->values<int64_t>()[i] : usual.value_or(count > 1 ? 2 : kUsualSize)}));
  }
  if (count > 0) bind(list, symbols);
  scopes_.back().bound[x] = {size() - 1, symbols};
  return symbols;
}

Extent Builder::count_in(NodeId list, const Extent& most) {
  const NodeId first = slice_axis(list, 0, 0, 1);
  if (const std::optional<Extents> known = known_integers(first)) return known->front();
  const Extent count = new_symbol({.name = stem_,
                                   .least = 0,
                                   .most = std::min(most.most(), kMaxElements),
                                   .typical = std::min(most.typical(), kUsualSize)});
  bind(first, {count});
  return count;
}

void Builder::open_branch(const Condition& condition) {
  scopes_.push_back({append(op::Control{Kind::kIf, condition}, {}, {})});
}

void Builder::open_loop(const Condition& condition, const Extent& counter) {
  scopes_.push_back({append(op::Control{Kind::kWhile, condition}, {}, {}), counter});
}

Extents Builder::counters() const {
  Extents counters;
  for (const Scope& scope : scopes_) {
    if (!scope.counter.is_fixed()) counters.push_back(scope.counter);
  }
  return counters;
}

void Builder::fail(std::string message) {
  append(op::Control{Kind::kRequire, {-1}, std::move(message)}, {}, {});
}

void Builder::close_region() {
  scopes_.pop_back();
  append(op::Control{Kind::kEnd}, {}, {});
}

void Builder::assign(Extents symbols, Extents values) {
  if (!symbols.empty())
    append(op::Control{Kind::kAssign, {}, "", std::move(symbols), std::move(values)}, {}, {});
}

void Builder::store(NodeId x, op::Store store) {
  if (!type(x).is_empty()) append(std::move(store), {x}, type(x));
}

// The type may date from before the region, in which the solution has changed.
NodeId Builder::load(int variable, ValueType type) {
  return add(op::Load{variable}, {}, {type.dtype, solved(std::move(type.shape))});
}

void Builder::rewind(NodeId first) {
  nodes_.erase(nodes_.begin() + first, nodes_.end());
  renamed_.clear();
  while (scopes_.back().start >= first) scopes_.pop_back();
  Scope& scope = scopes_.back();
  std::erase_if(scope.required, [&](const auto& entry) { return entry.second >= first; });
  std::erase_if(scope.bound, [&](const auto& entry) { return entry.second.first >= first; });
}

}  // namespace graph_tune
