// RNN, LSTM and GRU, as a loop over time. The inputs of all steps meet their weights in one matmul.
#include <algorithm>

#include "frontends/onnx/formula.h"
#include "frontends/onnx/loops.h"
#include "frontends/onnx/operators.h"

namespace graph_tune::onnx_import {
namespace {

// Up to this fixed length the loop is unrolled, which saves copying the states and binding each step.
constexpr int64_t kMostUnrolled = 512;
// About what the nodes of one step take. Charging it bounds how far a small file can unroll.
constexpr int64_t kBytesOfAStep = 64 << 10;

enum Input : uint8_t {
  kSequence,
  kInputWeights,
  kStateWeights,
  kBiases,
  kLengths,
  kInitialState,
  kPeepholes = 7
};

// The hidden state, and an LSTM's cell after it. Each is [batch, hidden].
using State = std::vector<NodeId>;

// The parameters of one direction.
class Layer {
 public:
  Layer(const OperatorUse& use, NodeId sequence, int64_t gates, std::span<const Activation> activations,
        int64_t direction, int64_t directions)
      : use(use),
        sequence(sequence),
        hidden(use.integer("hidden_size", use.builder.shape(use.float_tensor(kStateWeights, 3))[2].fixed())),
        activations_(activations),
        direction_(direction),
        directions_(directions) {
    Builder& b = use.builder;
    check_shape({gates, hidden});
    width = gates * hidden;
    input_weights = b.transpose(
        parameter(kInputWeights, {width, b.shape(use.float_tensor(kInputWeights, 3))[2]}), {1, 0});
    state_weights = b.transpose(parameter(kStateWeights, {width, hidden}), {1, 0});
    const NodeId biases = parameter(kBiases, {2 * width});
    input_bias = b.slice_axis(biases, 0, 0, width);
    state_bias = b.slice_axis(biases, 0, width, width);
  }

  // This direction's part of an input, which is zero if the input is left out.
  NodeId parameter(size_t input, const Extents& shape) const {
    Builder& b = use.builder;
    if (!use.has(input) && input >= kBiases) return b.expand(b.scalar(0, DType::kFloat32), shape);
    NodeId all = use.float_tensor(input);
    if (use.flag("layout") && shape.size() == 2 && input >= kInitialState) all = b.transpose(all, {1, 0, 2});
    Extents expected = shape;
    expected.insert(expected.begin(), directions_);
    all = b.conform(all, expected, [&] {
      return fmt::format("input {} has the shape {}, not {}", input, shape_text(b.shape(all)),
                         shape_text(expected));
    });
    return b.reshape(b.slice_axis(all, 0, direction_, 1), shape);
  }

  // The last axis of `x` holds the gates side by side.
  NodeId gates(NodeId x, int64_t first, int64_t count = 1) const {
    return use.builder.slice_axis(x, use.builder.rank(x) - 1, first * hidden, count * hidden);
  }

  Scalar activate(int number, Scalar x) const { return activations_[number](x); }

  // As in ONNX Runtime, "clip" bounds the sums of the gates, and not an LSTM's cell.
  Scalar gate(int number, Scalar sum) const {
    if (use.find("clip") != nullptr) sum = min(use.real("clip"), max(-use.real("clip"), sum));
    return activate(number, sum);
  }

  const OperatorUse& use;
  NodeId sequence;  // [steps, batch, features]
  int64_t hidden;
  int64_t width = 0;
  NodeId input_weights = 0;
  NodeId state_weights = 0;
  NodeId input_bias = 0;
  NodeId state_bias = 0;

 private:
  std::span<const Activation> activations_;
  int64_t direction_;
  int64_t directions_;
};

NodeId affine(Builder& b, NodeId x, NodeId weights, NodeId bias) {
  return combine(b, Fn::kAdd, b.matmul(x, weights), bias);
}

class PlainCell {
 public:
  static constexpr int kGates = 1;
  static constexpr int kStates = 1;
  static constexpr std::array kActivations = {"Tanh"};

  explicit PlainCell(const Layer& layer) : layer_(layer) {}

  NodeId sequence_bias() const {
    return combine(layer_.use.builder, Fn::kAdd, layer_.input_bias, layer_.state_bias);
  }

  State step(NodeId projected, const State& state) const {
    Builder& b = layer_.use.builder;
    const NodeId sum = affine(b, state[0], layer_.state_weights, projected);
    Formula f(b);
    return {f.map(layer_.gate(0, f.input(sum)))};
  }

 private:
  const Layer& layer_;
};

// The gates are input, output, forget and candidate.
class LstmCell {
 public:
  static constexpr int kGates = 4;
  static constexpr int kStates = 2;
  static constexpr std::array kActivations = {"Sigmoid", "Tanh", "Tanh"};

  explicit LstmCell(const Layer& layer) : layer_(layer) {
    if (layer.use.has(kPeepholes)) peepholes_ = layer.parameter(kPeepholes, {3 * layer.hidden});
  }

  NodeId sequence_bias() const {
    return combine(layer_.use.builder, Fn::kAdd, layer_.input_bias, layer_.state_bias);
  }

  State step(NodeId projected, const State& state) const {
    Builder& b = layer_.use.builder;
    const NodeId sums = affine(b, state[0], layer_.state_weights, projected);
    const auto gate = [&](Formula& f, int number, NodeId cell) {
      const Scalar sum = f.input(layer_.gates(sums, number));
      if (!peepholes_) return layer_.gate(0, sum);
      const Scalar peephole = f.input(layer_.gates(*peepholes_, number));
      return layer_.gate(0, sum + peephole * f.input(cell));
    };
    Formula f(b);
    const Scalar forget = layer_.use.flag("input_forget") ? 1 - gate(f, 0, state[1]) : gate(f, 2, state[1]);
    const Scalar kept = forget * f.input(state[1]);
    const Scalar admit = gate(f, 0, state[1]);
    const NodeId cell = f.map(kept + admit * layer_.gate(1, f.input(layer_.gates(sums, 3))));
    Formula g(b);
    const Scalar show = gate(g, 1, cell);
    return {g.map(show * layer_.activate(2, g.input(cell))), cell};
  }

 private:
  const Layer& layer_;
  std::optional<NodeId> peepholes_;
};

// The gates are update, reset and candidate.
class GruCell {
 public:
  static constexpr int kGates = 3;
  static constexpr int kStates = 1;
  static constexpr std::array kActivations = {"Sigmoid", "Tanh"};

  explicit GruCell(const Layer& layer)
      : layer_(layer),
        switch_weights_(layer.gates(layer.state_weights, 0, 2)),
        candidate_weights_(layer.gates(layer.state_weights, 2)) {}

  NodeId sequence_bias() const { return layer_.input_bias; }

  State step(NodeId projected, const State& state) const {
    Builder& b = layer_.use.builder;
    Formula s(b);
    const Scalar from_state =
        s.input(affine(b, state[0], switch_weights_, layer_.gates(layer_.state_bias, 0, 2)));
    const NodeId switches = s.map(layer_.gate(0, from_state + s.input(layer_.gates(projected, 0, 2))));
    const NodeId reset = layer_.gates(switches, 1);
    const auto linear = [&](NodeId x) {
      return affine(b, x, candidate_weights_, layer_.gates(layer_.state_bias, 2));
    };
    const NodeId recalled = layer_.use.flag("linear_before_reset")
                                ? combine(b, Fn::kMul, reset, linear(state[0]))
                                : linear(combine(b, Fn::kMul, reset, state[0]));
    Formula f(b);
    const Scalar fresh = f.input(layer_.gates(projected, 2));
    const Scalar candidate = layer_.gate(1, fresh + f.input(recalled));
    const Scalar change = f.input(state[0]) - candidate;
    return {f.map(candidate + f.input(layer_.gates(switches, 0)) * change)};
  }

 private:
  const Layer& layer_;
  NodeId switch_weights_;
  NodeId candidate_weights_;
};

// The sequences' lengths as [batch, 1]; nothing when all are known to be whole.
std::optional<NodeId> lengths_of(const OperatorUse& use, const Extent& steps, const Extent& batch) {
  Builder& b = use.builder;
  if (!use.has(kLengths)) return std::nullopt;
  const NodeId lengths = use.tensor(kLengths);
  const auto misfit = [&] {
    return fmt::format("\"sequence_lens\" is {}, for a batch of {}", to_string(b.type(lengths)), batch);
  };
  if (!is_signed_integer(b.dtype(lengths))) reject("{}", misfit());
  b.conform(lengths, {batch}, misfit);
  const std::optional<Extents> known = b.known_integers(lengths);
  if (known && *known == Extents(known->size(), steps)) return std::nullopt;
  return b.reshape(lengths, {batch, 1});
}

// `value` in the sequences that last beyond `time`, and `otherwise` in the others.
NodeId while_lasting(Builder& b, NodeId lengths, const Extent& time, NodeId value, NodeId otherwise) {
  const NodeId lasts = combine(b, Fn::kLess,
                               time.is_fixed() ? b.scalar(static_cast<double>(time.fixed()), b.dtype(lengths))
                                               : convert(b, b.integers({time}, {}), b.dtype(lengths)),
                               lengths);
  Formula f(b);
  const Scalar condition = f.input(lasts);
  const Scalar fresh = f.input(value);
  return f.map(select(condition, fresh, f.input(otherwise)));
}

// Gives every step's hidden state as [steps, 1, batch, hidden], then each last state as [1, batch, hidden].
template <class Cell>
Results over_time(const Layer& layer, bool backwards) {
  Builder& b = layer.use.builder;
  const NodeId x = layer.sequence;
  const Extent steps = b.shape(x)[0];
  const Extent batch = b.shape(x)[1];
  const Cell cell(layer);
  const NodeId projected =
      affine(b, b.reshape(x, {steps * batch, b.shape(x)[2]}), layer.input_weights, cell.sequence_bias());
  State state(Cell::kStates);
  for (int i = 0; i < Cell::kStates; ++i)
    state[i] = layer.parameter(kInitialState + i, {batch, layer.hidden});
  // Past its length a sequence gives zeros, and keeps its state. So backwards it starts at its own end.
  const std::optional<NodeId> lengths = lengths_of(layer.use, steps, batch);
  const auto or_zero = [&](const Extent& time, NodeId value) {
    return lengths ? while_lasting(b, *lengths, time, value, b.scalar(0, DType::kFloat32)) : value;
  };
  const auto step = [&](const Extent& turn, State now) {
    const Extent time = backwards ? steps - 1 - turn : turn;
    const State next = cell.step(b.slice_axis(projected, 0, time * batch, batch), now);
    const NodeId shown = or_zero(time, next[0]);
    for (int s = 0; s < Cell::kStates; ++s)
      now[s] = lengths ? while_lasting(b, *lengths, time, next[s], now[s]) : next[s];
    return Turn{now, {shown}};
  };
  NodeId history = 0;
  if (steps.is_fixed() && steps.fixed() > 0 && steps.fixed() <= kMostUnrolled) {
    b.charge(steps.fixed() * kBytesOfAStep);
    std::vector<NodeId> rows;
    for (int64_t turn = 0; turn < steps.fixed(); ++turn) {
      const Turn done = step(turn, state);
      state = done.carried;
      rows.push_back(done.rows[0]);
    }
    if (backwards) std::ranges::reverse(rows);
    history = b.concat(rows, 0);
  } else {
    const Turn done = add_loop(b, steps, {state}, step);
    state = done.carried;
    history = backwards ? b.slice_axis(done.rows[0], 0, steps - 1, steps, -1) : done.rows[0];
  }
  Results results = {b.reshape(history, {steps, 1, batch, layer.hidden})};
  for (const NodeId last : state) results.push_back(b.with_rank(or_zero(0, last), 3));
  return results;
}

template <class Cell>
Results recurrent(OperatorUse& use) {
  Builder& b = use.builder;
  const ValueType& sequence = b.type(use.float_tensor(kSequence));
  if (sequence.rank() != 3) reject("the sequence is {}", to_string(sequence));
  const bool batch_first = use.flag("layout");
  const NodeId x = batch_first ? b.transpose(use.tensor(kSequence), {1, 0, 2}) : use.tensor(kSequence);
  const std::string_view direction = use.choice("direction", {"forward", "reverse", "bidirectional"});
  const int directions = direction == "bidirectional" ? 2 : 1;
  std::vector<std::string> usual;
  for (int i = 0; i < directions; ++i)
    usual.insert(usual.end(), Cell::kActivations.begin(), Cell::kActivations.end());
  const std::vector<Activation> activations = listed_activations(use, usual);
  const auto layer = [&](int number) {
    return Layer(use, x, Cell::kGates, std::span(activations).subspan(number * Cell::kActivations.size()),
                 number, directions);
  };
  Results results = over_time<Cell>(layer(0), direction == "reverse");
  const Results second = directions == 2 ? over_time<Cell>(layer(1), true) : Results();
  for (size_t i = 0; i < results.size(); ++i) {
    if (directions == 2) results[i] = b.concat({results[i], second[i]}, i == 0 ? 1 : 0);
    if (batch_first)
      results[i] = b.transpose(results[i], i == 0 ? std::vector{2, 0, 1, 3} : std::vector{1, 0, 2});
  }
  return results;
}

constexpr Operator kOperators[] = {
    {"GRU", 6,
     "activation_alpha activation_beta activations clip direction hidden_size layout linear_before_reset",
     recurrent<GruCell>},
    {"LSTM", 8, "activation_alpha activation_beta activations clip direction hidden_size input_forget layout",
     recurrent<LstmCell>},
    {"RNN", 6, "activation_alpha activation_beta activations clip direction hidden_size layout",
     recurrent<PlainCell>},
};

}  // namespace

std::span<const Operator> recurrent_operators() { return kOperators; }

}  // namespace graph_tune::onnx_import
