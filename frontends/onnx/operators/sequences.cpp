// Joining and splitting, and sequences, which are tuples of a length known at import.
#include <algorithm>

#include "frontends/onnx/operators.h"

namespace graph_tune::onnx_import {
namespace {

Results fields_of(Builder& b, NodeId tuple) {
  Results fields;
  for (int field = 0; field < b.field_count(tuple); ++field) fields.push_back(b.project(tuple, field));
  return fields;
}

// Parts of `size`, and what is left as the last.
Extents chunks(Builder& b, const Extent& extent, const Extent& size, int64_t count) {
  if (count > kMaxNodes) reject("it splits into {} parts, and the limit is {}", count, kMaxNodes);
  b.charge(count * static_cast<int64_t>(sizeof(Node)));
  Extents sizes;
  for (int64_t i = 0; i < count; ++i) sizes.push_back(clamp(extent - i * size, 0, size));
  return sizes;
}

Results concat(OperatorUse& use) {
  const std::vector<NodeId> parts = use.tensors();
  const int64_t axis = use.opset < 4 ? use.integer("axis", 1) : use.integer("axis");
  return {use.builder.concat(parts, checked_axis(axis, use.builder.rank(parts[0])))};
}

Results split(OperatorUse& use) {
  Builder& b = use.builder;
  const NodeId x = use.tensor(0);
  const int axis = checked_axis(use.integer("axis", 0), b.rank(x));
  const Extent extent = b.shape(x)[axis];
  const int64_t count = std::ssize(use.wanted);
  Extents sizes = use.moved_sizes("split", 1, 13).value_or(Extents());
  if (sizes.empty()) {
    if (use.opset < 18)
      require(b, equal(extent % count, 0), "{} cannot be split into {} equal parts", extent, count);
    sizes =
        use.opset < 18 ? Extents(count, extent / count) : chunks(b, extent, ceil_div(extent, count), count);
  }
  if (std::ssize(sizes) != count || use.integer("num_outputs", count) != count) {
    reject("the number of parts differs from its {} outputs", count);
  }
  return fields_of(b, b.split(x, axis, sizes));
}

Results split_to_sequence(OperatorUse& use) {
  Builder& b = use.builder;
  const NodeId x = use.tensor(0);
  const int axis = checked_axis(use.integer("axis", 0), b.rank(x));
  if (use.has(1) && b.rank(use.tensor(1)) > 0) return {b.split(x, axis, use.sizes(1, "split"))};
  const int64_t extent = b.shape(x)[axis].fixed();
  const int64_t size = use.has(1) ? std::min(use.constant_integer(1, "split"), kMaxElements) : 1;
  if (size < 1) reject("\"split\" is {}, but must be positive", size);
  const NodeId parts = b.split(x, axis, chunks(b, extent, size, (extent + size - 1) / size));
  if (use.has(1) || use.flag("keepdims", true)) return {parts};

  Extents shape = b.shape(x);
  shape.erase(shape.begin() + axis);
  Results fields = fields_of(b, parts);
  for (NodeId& field : fields) field = b.reshape(field, shape);
  return {b.tuple(fields)};
}

Results concat_from_sequence(OperatorUse& use) {
  Builder& b = use.builder;
  Results parts = fields_of(b, use.sequence(0));
  if (parts.empty()) reject("the sequence is empty");
  const bool stack = use.flag("new_axis");
  const int axis = checked_axis(use.integer("axis"), b.rank(parts[0]) + (stack ? 1 : 0));
  for (NodeId& part : stack ? std::span(parts) : std::span<NodeId>()) {
    Extents shape = b.shape(part);
    shape.insert(shape.begin() + std::min(axis, b.rank(part)), 1);
    part = b.reshape(part, shape);
  }
  return {b.concat(parts, axis)};
}

// Input `input` as a position from 0 to `last`; a negative one counts from the end of the sequence.
int position(const OperatorUse& use, size_t input, int last) {
  const int count = use.builder.field_count(use.sequence(0));
  const int64_t given = use.constant_integer(input, "position");
  if (given < -count || given > last) reject("position {} is outside a sequence of {} tensors", given, count);
  return static_cast<int>(given < 0 ? given + count : given);
}

Results sequence_at(OperatorUse& use) {
  const NodeId sequence = use.sequence(0);
  return {use.builder.project(sequence, position(use, 1, use.builder.field_count(sequence) - 1))};
}

Results sequence_construct(OperatorUse& use) { return {use.builder.tuple(use.tensors())}; }

// An empty sequence has no element for "dtype" to describe.
Results sequence_empty(OperatorUse& use) { return {use.builder.tuple({})}; }

Results sequence_insert(OperatorUse& use) {
  Results fields = fields_of(use.builder, use.sequence(0));
  const int count = static_cast<int>(fields.size());
  use.builder.charge(count * static_cast<int64_t>(sizeof(Node)));
  fields.insert(fields.begin() + (use.has(2) ? position(use, 2, count) : count), use.tensor(1));
  return {use.builder.tuple(fields)};
}

Results sequence_length(OperatorUse& use) {
  return {use.builder.integers({use.builder.field_count(use.sequence(0))}, {})};
}

constexpr Operator kOperators[] = {
    {"Concat", kAnyNumber, "axis", concat, "", Foreign::kMoved},
    {"ConcatFromSequence", 1, "axis new_axis", concat_from_sequence},
    {"SequenceAt", 2, "", sequence_at, "constant position"},
    {"SequenceConstruct", kAnyNumber, "", sequence_construct},
    {"SequenceEmpty", 0, "dtype", sequence_empty},
    {"SequenceInsert", 3, "", sequence_insert, "constant position"},
    {"SequenceLength", 1, "", sequence_length},
    {"Split", 2, "axis num_outputs split", split, "", Foreign::kMoved},
    {"SplitToSequence", 2, "axis keepdims", split_to_sequence, "a fixed number of parts"},
};

}  // namespace

std::span<const Operator> sequence_operators() { return kOperators; }

}  // namespace graph_tune::onnx_import
