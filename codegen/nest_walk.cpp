#include "codegen/nest_walk.h"

#include "codegen/vectors.h"

namespace graph_tune::emit {
namespace {

void walk_from(Builder& k, const Nest& nest, int number, bool reduced, const Point& point,
               llvm::function_ref<void(const Point&)> body) {
  if (std::cmp_equal(number, nest.axes.size())) return body(point);
  const NestAxis& axis = nest.axes[number];
  if (axis.reduced != reduced) return walk_from(k, nest, number + 1, reduced, point, body);

  const bool of_vectors = number == nest.vector_axis;
  const int tile = of_vectors ? nest.vectors * k.lanes() : number == nest.cross_axis ? k.lanes() : 1;
  const auto visit = [&](Index x, const LaneCount& count) {
    Point inner = point;
    if (of_vectors) {
      inner.x = x;
      inner.lanes = in_vectors(k, count);
    } else {
      for (size_t i = 0; i < inner.offsets.size(); ++i)
        inner.offsets[i] = inner.offsets[i] + offset_of(axis.strides[i], x);
    }
    if (number == nest.cross_axis) inner.across = count.most;
    walk_from(k, nest, number + 1, reduced, inner, body);
  };
  const Extent whole = axis.extent / tile * tile;
  k.loop(k.zero(), k.index(whole), k.index(tile), [&](Index x) { visit(x, tile); });
  if (whole == axis.extent) return;
  if (axis.extent.is_fixed()) return visit(k.index(whole), static_cast<int>((axis.extent - whole).fixed()));
  const Index end = k.index(axis.extent);
  if (!of_vectors) return k.loop(k.index(whole), end, [&](Index x) { visit(x, 1); });
  const Extent vectors_end = axis.extent / k.lanes() * k.lanes();
  if (vectors_end != whole)
    k.loop(k.index(whole), k.index(vectors_end), k.index(k.lanes()), [&](Index x) { visit(x, k.lanes()); });
  const Index last = k.index(vectors_end);
  k.when(last < end, [&] { visit(last, {k.lanes(), end - last}); });
}

}  // namespace

void walk(Builder& k, const Nest& nest, bool reduced, const Point& start,
          llvm::function_ref<void(const Point&)> body) {
  walk_from(k, nest, 0, reduced, start, body);
}

const Stride& lane_stride(const Nest& nest, int operand) {
  return nest.axes[nest.vector_axis].strides[operand];
}

Index offset_at(Builder& k, const Nest& nest, const Point& point, int operand, int vector) {
  if (point.lanes.empty()) return point.offsets[operand];
  return point.offsets[operand] + offset_of(lane_stride(nest, operand), point.x, int64_t{vector} * k.lanes());
}

}  // namespace graph_tune::emit
