#include "frontends/onnx/loops.h"

#include "frontends/errors.h"
#include "frontends/onnx/operator_use.h"

namespace graph_tune::onnx_import {
namespace {

constexpr int64_t kUsualTurns = 16;

Extent size_like(Builder& b, const Extent& first) {
  return b.new_symbol(
      {.name = to_string(first), .least = 0, .most = kMaxElements, .typical = first.typical()});
}

class Loop {
 public:
  Loop(Builder& b, const Extent& trips, const Turn& start) : b_(b), trips_(trips), start_(start) {
    for (const NodeId x : start.carried) {
      types_.push_back(b.type(x));
      variables_.push_back(b.new_variable());
    }
  }

  Turn add(const LoopBody& body) {
    const NodeId first = b_.size();
    Turn turn = open(body);
    for (; generalise(turn); turn = open(body)) b_.rewind(first);

    std::vector<std::pair<int, ValueType>> stacks;
    Extents symbols = symbols_;
    Extents values = values_of(turn, turn_ + 1);
    for (const NodeId row : turn.rows) {
      ValueType stack = b_.type(row);
      for (Extent& extent : stack.shape) {
        if (extent.is_fixed() || extent.symbols().rbegin()->first < turn_.symbol()->number) continue;
        const Extent kept = size_like(b_, extent);
        require(b_, (turn_ <= 0) | equal(kept, extent),
                "a stacked output changes its shape from turn to turn");
        symbols.push_back(kept);
        values.push_back(std::exchange(extent, min(turn_, 1) * kept));
      }
      stacks.emplace_back(b_.new_variable(), stack);
      Extents so_far = b_.shape(row);
      so_far.insert(so_far.begin(), turn_ + 1);
      b_.checked(so_far);
      b_.store(row, {stacks.back().first, op::Store::Mode::kRow, turn_});
    }
    for (size_t i = 0; i < variables_.size(); ++i)
      b_.store(turn.carried[i], {variables_[i], op::Store::Mode::kNextTurn});
    b_.assign(symbols, values);
    b_.close_region();

    Turn result{loaded()};
    const bool runs_all_turns = start_.goes_on == 1 && turn.goes_on == 1;
    for (auto& [variable, stack] : stacks) {
      stack.shape.insert(stack.shape.begin(),
                         runs_all_turns && trips_ != kMaxElements ? max(trips_, 0) : turn_);
      result.rows.push_back(b_.load(variable, stack));
    }
    return result;
  }

 private:
  std::vector<NodeId> loaded() {
    std::vector<NodeId> values(variables_.size());
    for (size_t i = 0; i < values.size(); ++i) values[i] = b_.load(variables_[i], types_[i]);
    return values;
  }

  // For `symbols_`.
  Extents values_of(const Turn& turn, const Extent& number) const {
    Extents values = {number, turn.goes_on};
    for (const auto& [tensor, axis] : changing_) values.push_back(b_.shape(turn.carried[tensor])[axis]);
    return values;
  }

  Turn open(const LoopBody& body) {
    for (size_t i = 0; i < variables_.size(); ++i) b_.store(start_.carried[i], {variables_[i]});
    b_.assign(symbols_, values_of(start_, 0));
    b_.open_loop((turn_ < trips_) & (goes_on_ > 0), turn_);
    return body(turn_, loaded());
  }

  // Gives a symbol to each extent that the turn changed, and returns whether there was one.
  bool generalise(const Turn& turn) {
    const size_t before = changing_.size();
    for (size_t i = 0; i < types_.size(); ++i) {
      const ValueType& next = b_.type(turn.carried[i]);
      if (next.dtype != types_[i].dtype)
        reject("a carried value turns from {} into {}", to_string(types_[i]), to_string(next));
      if (next.rank() != types_[i].rank()) refuse("a carried value that changes its rank");
      types_[i].shape = b_.solved(types_[i].shape);
      for (int axis = 0; axis < next.rank(); ++axis) {
        Extent& extent = types_[i].shape[axis];
        if (next.shape[axis] == extent || std::ranges::count(changing_, std::pair(i, axis)) > 0) continue;
        symbols_.push_back(extent = size_like(b_, max(extent, next.shape[axis])));
        changing_.emplace_back(i, axis);
      }
    }
    return changing_.size() > before;
  }

  Builder& b_;
  const Extent& trips_;
  const Turn& start_;
  // Later symbols are set inside the loop.
  Extent turn_ = b_.new_symbol({.name = "turn", .least = 0, .most = kMaxElements, .typical = kUsualTurns});
  Extent goes_on_ = b_.new_symbol({.name = "condition", .least = 0, .most = 1, .typical = 1});
  Extents symbols_ = {turn_, goes_on_};           // and then one for each of `changing_`
  std::vector<std::pair<size_t, int>> changing_;  // a carried tensor, and its axis
  std::vector<ValueType> types_;
  std::vector<int> variables_;
};

}  // namespace

Turn add_loop(Builder& b, const Extent& trips, const Turn& start, const LoopBody& body) {
  return Loop(b, trips, start).add(body);
}

}  // namespace graph_tune::onnx_import
