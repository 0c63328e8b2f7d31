// The kernels of attention against the reference, over random sizes, layouts, masks and packed rows.
#include <gtest/gtest.h>

#include <cfloat>
#include <cmath>

#include "algorithms/attention/attention.h"
#include "algorithms/scheduling/knobs.h"
#include "graph/reference.h"
#include "kernel_tuner/space.h"
#include "tests/codegen/kernel_check.h"

namespace graph_tune::testing {
namespace {

using Packing = op::Attention::Packing;

struct Case {
  Workload workload;
  std::vector<Tensor> values;
  op::Attention attention;

  // Returns its number as an input of the scores.
  int add(const Tensor& tensor, const Layout& layout) {
    workload.operands.push_back({tensor.type(), layout});
    values.push_back(tensor);
    return static_cast<int>(values.size()) - 3;
  }

  void finish(const Shape& result, const Layout& layout) {
    std::vector<int> inputs(values.size());
    std::iota(inputs.begin(), inputs.end(), 0);
    workload.stages = {{attention, inputs, {DType::kFloat32, result}}};
    workload.layout = layout;
  }
};

Tensor integers(const Shape& shape, const std::function<int64_t(int64_t)>& value) {
  Tensor tensor({DType::kInt64, shape});
  for (int64_t i = 0; i < tensor.type().elements(); ++i) tensor.values<int64_t>()[i] = value(i);
  return tensor;
}

// Padding on either side, holes, and items that are all padding.
Tensor key_mask(int64_t items, int64_t keys, float hidden, Dice& dice) {
  Tensor mask({DType::kFloat32, {items, 1, 1, keys}});
  for (int64_t item = 0; item < items; ++item) {
    const int first = dice.one_in(3) ? dice.between(0, static_cast<int>(keys)) : 0;
    const int end = dice.between(first, static_cast<int>(keys));
    for (int64_t key = 0; key < keys; ++key)
      mask.values<float>()[item * keys + key] = key < first || key >= end || dice.one_in(9) ? hidden : 0;
  }
  return mask;
}

void add_scores(Case& sketch, const Shape& shape, Dice& dice) {
  const auto [items, heads, queries, keys] = std::tuple(shape[0], shape[1], shape[2], shape[3]);
  const Layout plain = plain_layout(4);
  const float hidden = dice.pick<float>({-INFINITY, -FLT_MAX, -FLT_MAX});
  Expr& expr = sketch.attention.scores;
  int score = expr.apply(Fn::kMul, 0, expr.real(dice.one_in(8) ? -0.3 : 0.3));
  if (dice.one_in(4)) score = expr.apply(Fn::kMul, expr.apply(Fn::kTanh, score), expr.real(5));
  if (dice.one_in(3)) {
    const Tensor bias = random_tensor({DType::kFloat32, {1, heads, queries, keys}}, 9);
    score = expr.apply(Fn::kAdd, score, expr.input(sketch.add(bias, dice.any_order(4))));
  }
  if (dice.one_in(2))
    score = expr.apply(Fn::kAdd, score, expr.input(sketch.add(key_mask(items, keys, hidden, dice), plain)));
  if (dice.one_in(2)) return;
  const int key = expr.input(sketch.add(integers({1, 1, 1, keys}, std::identity()), plain), DType::kInt64);
  const Tensor lasts = integers({1, 1, queries, 1}, [&](int64_t query) { return query + keys - queries; });
  const int last = expr.input(sketch.add(lasts, plain), DType::kInt64);
  int is_seen = expr.apply(Fn::kLessEqual, key, last);
  if (dice.one_in(2)) {
    const int reach = expr.apply(Fn::kAdd, key, expr.integer(dice.between(1, 120), DType::kInt64));
    is_seen = expr.apply(Fn::kAnd, is_seen, expr.apply(Fn::kLess, last, reach));
  }
  expr.apply(Fn::kSelect, is_seen, score, expr.real(hidden));
}

// With a `length`, there are that many queries and keys, in fp32, and the heads alternate in memory.
Case any_attention(Dice& dice, std::optional<int> length = {}) {
  Case sketch;
  sketch.attention.rounds = !length && dice.one_in(3);
  sketch.attention.empty = static_cast<op::Attention::Empty>(dice.between(0, 2));
  const Packing packing = sketch.attention.packing =
      dice.pick<Packing>({Packing::kNone, Packing::kNone, Packing::kKeys, Packing::kQueriesAndKeys});
  const int64_t items = dice.between(1, 3);
  const int64_t heads = length ? 3 : dice.pick<int>({1, 2, 3, 4, 7});
  const int64_t keys = length ? *length : dice.one_in(2) ? dice.between(1, 30) : dice.between(90, 230);
  const int64_t queries = length || packing == Packing::kQueriesAndKeys || dice.one_in(3)
                              ? keys
                              : dice.pick<int>({1, 1, 2, 9, 17, 50, 70});
  std::vector<int64_t> ends;
  std::vector<int64_t> positions;
  for (int64_t item = 0; item < items; ++item) {
    const int filled = length && item == 1 ? *length : dice.between(1, static_cast<int>(keys));
    for (int position = 0; position < filled; ++position) {
      if (position == 0 || !dice.one_in(5)) positions.push_back(position);
    }
    ends.push_back(std::ssize(positions));
  }
  const auto shape_of = [&](bool is_packed, int64_t own_heads, int64_t rows, int64_t width) {
    return is_packed ? Shape{1, own_heads, ends.back(), width} : Shape{items, own_heads, rows, width};
  };
  const int64_t depth = dice.pick<int>({1, 5, 16, 26, 32, 64});
  const int64_t width = dice.one_in(2) ? depth : dice.pick<int>({1, 7, 20, 140});
  const int64_t shared = !length && dice.one_in(2) ? 1 : heads;
  for (const Shape& shape : {shape_of(packing == Packing::kQueriesAndKeys, heads, queries, depth),
                             shape_of(packing != Packing::kNone, shared, keys, depth),
                             shape_of(packing != Packing::kNone, shared, keys, width)})
    sketch.add(random_tensor({DType::kFloat32, shape}, dice.between(0, 1 << 20)),
               length ? Layout{{0, 2, 1, 3}} : dice.any_order(4));
  add_scores(sketch, {items, heads, queries, keys}, dice);
  for (const std::vector<int64_t>& list : {ends, positions}) {
    if (packing != Packing::kNone)
      sketch.add(integers({std::ssize(list)}, [&](int64_t i) { return list[i]; }), plain_layout(1));
  }
  sketch.finish(shape_of(packing == Packing::kQueriesAndKeys, heads, queries, width), dice.any_order(4));
  return sketch;
}

void check(const Case& sketch, const Schedule& schedule, const Target& target, int seed) {
  SCOPED_TRACE(fmt::format("seed {}: {} {} lanes {}", seed, computation_key(sketch.workload),
                           to_string(sketch.attention.scores), target.lanes));
  EXPECT_LT(relative_error(run_step(sketch.workload, schedule, target, sketch.values),
                           evaluate(sketch.workload, sketch.values)),
            sketch.attention.rounds ? 1e-2 : 2e-5);
}

TEST(Attention, MatchesTheReferenceUnderAnyMask) {
  for (int seed = 0; seed < cases(90); ++seed) {
    Dice dice(seed);
    const Case sketch = any_attention(dice);
    const Target target = dice.target();
    check(sketch, dice.pick(schedule_space(sketch.workload, {target, dice.pick<int>({1, 2, 5})})), target,
          seed);
  }
}

// The heads of a group go together, so a thread's share may begin or end inside a group. The last queries of
// a prompt may be single ones too.
TEST(Attention, MatchesTheReferenceWhereHeadsShareTheirKeysAndValues) {
  for (int seed = 0; seed < cases(40); ++seed) {
    Dice dice(seed);
    const int64_t groups = dice.between(1, 3);
    const int64_t heads = dice.pick<int>({2, 3, 4, 5, 7, 9});
    const int64_t queries = dice.pick<int>({1, 1, 2, 4, 65});
    const int64_t keys = dice.pick<int>({1, 7, 65, 140, 1100});
    const int64_t depth = dice.pick<int>({5, 64, 128});
    const Shape result = {groups, heads, queries, depth};
    const Shape shared = {groups, 1, keys, depth};
    Case sketch;
    for (const Shape& shape : {result, shared, shared})
      sketch.add(random_tensor({DType::kFloat32, shape}, dice.between(0, 1 << 20)), plain_layout(4));
    add_scores(sketch, {groups, heads, queries, keys}, dice);
    sketch.finish(result, dice.any_order(4));
    Target target = dice.target();
    if (target.is_x86() && dice.one_in(2)) target.cpu = "znver5";  // which reads the keys in order
    Schedule schedule = default_schedule(sketch.workload, {target}).value();
    schedule.pixel_splits = dice.between(1, 5);
    check(sketch, schedule, target, seed);
  }
}

// The past may end anywhere in a block of keys. One whose rows do not lie back to back is left unread.
TEST(Attention, MatchesTheReferenceWithAPast) {
  for (int seed = 0; seed < cases(30); ++seed) {
    Dice dice(seed);
    const int64_t queries = dice.pick<int>({1, 1, 3, 20, 65});
    const int64_t past = dice.pick<int>({1, 7, 95, 96, 97, 300});
    const int64_t depth = dice.pick<int>({5, 64});
    const Shape result = {2, 3, queries, depth};
    const Shape present = {2, dice.pick<int>({1, 3}), past + queries, depth};
    Case sketch{.attention = {.rounds = dice.one_in(3), .has_past = true}};
    const auto layout = [&] { return dice.one_in(8) ? dice.any_order(4) : plain_layout(4); };
    for (const Shape& shape : {result, present, present})
      sketch.add(random_tensor({DType::kFloat32, shape}, dice.between(0, 1 << 20)), layout());
    add_scores(sketch, {2, 3, queries, past + queries}, dice);
    const TensorType type{DType::kFloat32, {2, present[1], past, depth}};
    for (const int i : {1, 2})
      sketch.add(evaluate(op::whole_slice(4), std::array{sketch.values[i]}, type), layout());
    sketch.finish(result, dice.any_order(4));
    const Target target = dice.target();
    check(sketch, dice.pick(schedule_space(sketch.workload, {target, dice.between(1, 3)})), target, seed);
  }
}

TEST(Attention, MatchesTheReferenceOnCopiesOfTheKeysAndValues) {
  for (int seed = 0; seed < cases(24); ++seed) {
    Dice dice(seed);
    const Target target = dice.target();
    // Half of a matrix is still worth a copy, for the thread whose share starts there.
    const Case sketch =
        any_attention(dice, 2 * attention::kBlocksWorthACopy * target.lanes + dice.between(1, 20));
    Schedule schedule = dice.pick(schedule_space(sketch.workload, {target, 2}));
    schedule.stages[0] = schedule.stages[0].with(kVectors, 1);
    check(sketch, schedule, target, seed);
  }
}

}  // namespace
}  // namespace graph_tune::testing
