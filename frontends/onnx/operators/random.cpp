// Random tensors. Each element is a hash of the node's seed, the run's number, the turns of the loops around
// it, and its own position. So it does not depend on the CPU or on the number of threads.
#include <bit>
#include <numbers>

#include "frontends/onnx/formula.h"
#include "frontends/onnx/operators.h"
#include "runtime/run_numbers.h"

namespace graph_tune::onnx_import {
namespace {

constexpr int kBits = 24;  // of a uniform float32

// Steele, Lea and Flood's SplitMix64, of 63 bits, since a division stands for its shifts.
Scalar next_state(Formula& f, Scalar state, Scalar steps) {
  const auto word = [&](uint64_t bits) { return f.integer(static_cast<int64_t>(bits)); };
  const auto folded = [&](Scalar x, int shift) {
    const Scalar positive = x & word(INT64_MAX);
    return positive ^ (positive / word(uint64_t{1} << shift));
  };
  const Scalar stride = (steps + 1) * word(0x9e3779b97f4a7c15);
  const Scalar once = folded(state + stride, 30);
  const Scalar twice = folded(once * word(0xbf58476d1ce4e5b9), 27);
  return folded(twice * word(0x94d049bb133111eb), 31);
}

// Without a seed, the node's place in the graph tells it from the others, and the run's whole number tells
// the sessions apart.
NodeId random_words(const OperatorUse& use, const Extents& shape) {
  Builder& b = use.builder;
  const bool has_seed = use.find("seed") != nullptr;
  const Extent run(Symbol{Symbol::kRunNumber, "run", 0});
  const int64_t seed = has_seed ? std::bit_cast<uint32_t>(use.real("seed")) : -use.number - 1;
  Formula g(b);
  Scalar key =
      next_state(g, g.integer(seed), g.integer(has_seed ? run % runtime::RunNumbers::kCountedRuns : run));
  for (const Extent& counter : b.counters()) key = next_state(g, key, g.integer(counter));
  Formula f(b);
  const Scalar state = f.input(g.map(key));
  return b.reshape(f.map(next_state(f, state, f.input(positions(b, shape.product())))), shape);
}

// From 0 up to 1, of the lower or the upper bits.
Scalar uniform(Formula& f, Scalar word, bool upper) {
  const Scalar shifted = upper ? word / f.integer(int64_t{1} << 32) : word;
  return cast(cast(shifted & f.integer((1 << kBits) - 1), DType::kInt32), DType::kFloat32) *
         (1.0 / (1 << kBits));
}

// Box and Muller's method.
Scalar normal(const OperatorUse& use, Formula& f, Scalar word) {
  const Scalar radius = sqrt(log(1 - uniform(f, word, false)) * -2);
  const Scalar standard = radius * apply(Fn::kCos, uniform(f, word, true) * (2 * std::numbers::pi));
  return standard * use.real("scale", 1) + use.real("mean", 0);
}

Scalar between(const OperatorUse& use, Formula& f, Scalar word) {
  return uniform(f, word, false) * (use.real("high", 1) - use.real("low", 0)) + use.real("low", 0);
}

Scalar coin(const OperatorUse& use, Formula& f, Scalar word) {
  const Scalar toss = uniform(f, word, false);
  return toss < cast(f.input(use.real_tensor(0)), DType::kFloat32);
}

template <Scalar (*kDraw)(const OperatorUse&, Formula&, Scalar)>
Results drawn(OperatorUse& use) {
  Builder& b = use.builder;
  DType dtype = use.inputs.empty() ? DType::kFloat32 : b.dtype(use.tensor(0));
  use.sets_result_type = use.find("dtype") != nullptr;
  if (use.sets_result_type) dtype = use.result_type("dtype");
  if (dtype == DType::kFloat16)
    std::tie(dtype, use.foreign_result) = std::pair(DType::kFloat32, ElementType::kFloat16);
  const NodeId words =
      random_words(use, use.inputs.empty() ? b.checked(use.integers("shape")) : b.shape(use.tensor(0)));
  Formula f(b);
  return {f.map(cast(kDraw(use, f, f.input(words)), dtype))};
}

constexpr Operator kOperators[] = {
    {"Bernoulli", 1, "dtype seed", drawn<coin>},
    {"RandomNormal", 0, "dtype mean scale seed shape", drawn<normal>},
    {"RandomNormalLike", 1, "dtype mean scale seed", drawn<normal>},
    {"RandomUniform", 0, "dtype high low seed shape", drawn<between>},
    {"RandomUniformLike", 1, "dtype high low seed", drawn<between>},
};

}  // namespace

std::span<const Operator> random_operators() { return kOperators; }

}  // namespace graph_tune::onnx_import
