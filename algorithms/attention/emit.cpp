// Finds each piece's matrices, and hands its queries to the emitter that suits their number.
#include "algorithms/attention/head.h"
#include "codegen/expression.h"
#include "codegen/vectors.h"

namespace graph_tune::attention {

using namespace emit;

namespace {

Index read_integer(Builder& k, const Pointer& list, const Extent& step, Index number) {
  const Address at = k.address(list, DType::kInt64) + number * step;
  return k.index(k.ir().CreateLoad(at.element, at.pointer));
}

// Packed items differ in length, so there the items count fastest, and each thread gets some of every one.
Head head_of(Builder& k, const Spec& spec, const Arguments& arguments, Index matrix) {
  Head head{k, spec, arguments, {}, k.zero(), k.index(spec.keys), k.index(spec.past_keys)};
  for (size_t i = 0; i < spec.tensors.size(); ++i)
    head.tensors.push_back(
        {k.address(arguments.tensors[i], spec.tensors[i].dtype), k.index(spec.tensors[i].row)});
  for (size_t turn = 0; turn < spec.batch.size(); ++turn) {
    const size_t axis = spec.packs_keys() ? turn : spec.batch.size() - 1 - turn;
    const Index place = matrix % spec.batch[axis];
    matrix = matrix / spec.batch[axis];
    for (size_t i = 0; i < spec.tensors.size(); ++i)
      head.tensors[i].start = head.tensors[i].start + place * spec.tensors[i].batch_steps[axis];
    if (axis > 0 || !spec.packs_keys()) continue;
    const Index before = read_integer(k, arguments.ends, spec.ends_step, max(place - 1, k.zero()));
    head.first_key = k.index(k.ir().CreateSelect(place.equals(0), k.zero().value, before.value));
    head.end_key = read_integer(k, arguments.ends, spec.ends_step, place);
  }
  return head;
}

// Copies the keys or the values into scratch memory if that is worth it, and returns the rows to read.
Rows perhaps_copied(const Head& head, Role role, Value is_worth_a_copy) {
  Builder& k = head.k;
  const Rows& own = head.tensors[role];
  if (!head.spec.tensors[role].may_be_copied) return own;
  const int64_t length = head.spec.row_length(role);
  const int64_t step = head.spec.row_step_of_copy(role, k.lanes());
  const Address scratch =
      k.address(role == kKeys ? head.arguments.keys : head.arguments.values, DType::kFloat32);
  // A packed item's keys keep their numbers, though its first one lies at the start of the copy.
  const Rows copy{scratch + head.first_key * -step, k.index(step)};
  k.when(is_worth_a_copy, [&] {
    k.loop(head.first_key, head.end_key, [&](Index key) {
      for (int64_t first = 0; first < length; first += k.lanes()) {
        const auto count = static_cast<int>(std::min<int64_t>(length - first, k.lanes()));
        store(k, head.features(role, own.at(key), k.index(first), count), copy.at(key) + first);
      }
    });
  });
  return {scratch.with(k.ir().CreateSelect(is_worth_a_copy, copy.start.pointer, own.start.pointer)),
          k.index(k.ir().CreateSelect(is_worth_a_copy, copy.step.value, own.step.value))};
}

// The number of heads, from `matrix` on, whose single queries go together. It is 0 if they went with those of
// an earlier matrix. Single queries lie in a matrix's last piece, so a head belongs to the thread that has
// that piece, and a group is cut where a thread's share begins or ends.
Index heads_from(Builder& k, const Spec& spec, const Arguments& arguments, Index first_matrix, Index matrix) {
  if (spec.heads_together == 1) return k.index(1);
  const Index place = matrix % spec.batch.back();
  const Index before = place % spec.heads_together;
  const Index end = k.index(arguments.pieces.end) / arguments.pieces_of_a_matrix;
  const Index heads =
      min(min(k.index(spec.heads_together) - before, k.index(spec.batch.back()) - place), end - matrix);
  return k.index(
      k.ir().CreateSelect(min(before, matrix - first_matrix).equals(0), heads.value, k.zero().value));
}

}  // namespace

Rows Head::rows_up_to(Role role, Index last) const {
  Rows rows = tensors[role];
  if (!spec.reads_past()) return rows;
  const Address past = tensors.end()[role == kKeys ? -2 : -1].start;
  rows.start = past.with(k.ir().CreateSelect(last < past_keys, past.pointer, rows.start.pointer));
  return rows;
}

Index Head::position_of(Index row, bool is_packed) const {
  return is_packed ? read_integer(k, arguments.positions, spec.positions_step, row) : row;
}

Value Head::load_along(Address start, const Extent& step, Index first, const LaneCount& count,
                       bool are_packed) const {
  if (step == 0 || !are_packed) return load(k, start + first * step, {step}, count);
  const Variable vector =
      k.variable(llvm::Constant::getNullValue(llvm::FixedVectorType::get(start.element, k.lanes())));
  k.loop(k.zero(), count.varying.value_or(k.index(count.most)), [&](Index lane) {
    const Address at = start + position_of(first + lane, true) * step;
    vector.set(
        k.ir().CreateInsertElement(vector.get(), k.ir().CreateLoad(at.element, at.pointer), lane.value));
  });
  return vector.get();
}

Value Head::features(Role role, Address row, Index first, int count) const {
  if (count == 0) return k.splat(0);
  const Extent& step = spec.tensors[role].column;
  const Value vector = load(k, row + first * step, {step}, count);
  return count == k.lanes() ? vector : k.ir().CreateSelect(lane_mask(k, count), vector, k.splat(0));
}

Value Head::scores(Value products, llvm::function_ref<Value(int)> operand) const {
  Values values(spec.scores.terms.size());
  return evaluate(k, spec.scores, static_cast<int>(values.size()) - 1, values, [&](const Term& term) {
    return term.integer == 0
               ? products
               : from_memory(k, operand(kFirstOperand + static_cast<int>(term.integer) - 1), term.dtype);
  });
}

// A sum over no keys at all is 0.
Values Head::means(const Values& sums, Value total) const {
  llvm::IRBuilder<>& ir = k.ir();
  using Empty = op::Attention::Empty;
  Value is_empty = ir.CreateVectorSplat(k.lanes(), ir.CreateNot(first_key < end_key));
  if (spec.empty == Empty::kZeros) is_empty = ir.CreateFCmpOEQ(total, k.splat(0));
  if (spec.empty == Empty::kZerosForNan) is_empty = ir.CreateFCmpUEQ(total, k.splat(0));
  const Value factor = ir.CreateFDiv(k.splat(1), total);
  Values result;
  for (const Value sum : sums)
    result.push_back(ir.CreateSelect(is_empty, k.splat(0), ir.CreateFMul(sum, factor)));
  return result;
}

void Spec::emit(Builder& k) const {
  const Arguments arguments = k.arguments(Arguments{std::vector<Pointer>(tensors.size())});
  const int block = vectors * k.lanes();
  const bool may_be_many = queries.most() > few(k.lanes());
  const bool may_be_few =
      !queries.is_fixed() || packs_queries() || (queries.fixed() - 1) % block < few(k.lanes());
  const Extent& per_matrix = arguments.pieces_of_a_matrix;
  const Index first_matrix = k.index(arguments.pieces.begin) / per_matrix;
  const Index end_matrix = k.index(arguments.pieces.end + per_matrix - 1) / per_matrix;
  k.loop(first_matrix, end_matrix, [&](Index matrix) {
    Head head = head_of(k, *this, arguments, matrix);
    const auto query_at = [&](const Extent& piece) { return (k.index(piece) - matrix * per_matrix) * block; };
    const Index begin = packs_queries() ? head.first_key : max(query_at(arguments.pieces.begin), k.zero());
    const Index end = packs_queries() ? head.end_key : min(query_at(arguments.pieces.end), k.index(queries));
    const Value is_worth_a_copy = k.index(queries_worth_a_copy(k.lanes()) - 1) < end - begin;
    for (const Role role : {kKeys, kValues}) head.tensors[role] = perhaps_copied(head, role, is_worth_a_copy);
    k.loop(begin, end, k.index(block), [&](Index first) {
      const Index count = min(end - first, k.index(block));
      const Value are_few =
          may_be_many && may_be_few ? count < few(k.lanes()) + 1 : k.ir().getInt1(!may_be_many);
      const auto one_by_one = [&] {
        const Index heads = heads_from(k, *this, arguments, first_matrix, matrix);
        k.when(k.zero() < heads,
               [&] { k.loop(first, first + count, [&](Index query) { emit_query(head, heads, query); }); });
      };
      k.when(are_few, one_by_one, [&] { emit_block(head, first, count); });
    });
  });
}

}  // namespace graph_tune::attention
