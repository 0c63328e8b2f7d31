#include "algorithms/lowering/nest.h"

#include <cstdlib>
#include <limits>
#include <numeric>

#include "algorithms/scheduling/knobs.h"

namespace graph_tune {
namespace {

// The axes, outermost in the lead operand first.
std::vector<int> loop_order(const Space& space) {
  const auto reach = [&](int axis) {
    const Stride& stride = space.operands[space.lead].strides[axis];
    if (stride.step == 0) return std::numeric_limits<int64_t>::max();
    return std::abs((stride.block > 0 ? stride.block_step : stride.step).typical());
  };
  std::vector<int> order(space.extents.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater<>(), reach);
  // Several reductions of the same elements follow each other, while those are in the cache.
  const auto is_reduced = [&](int axis) { return space.reduced[axis] && space.extents[axis] != 1; };
  const auto moves_on = [&](int axis) {
    return space.extents[axis] == 1 || space.operands[space.lead].strides[axis].step != 0;
  };
  if (const auto reduced = std::ranges::find_if(order, is_reduced); reduced != order.end())
    std::stable_partition(order.begin(), reduced, moves_on);
  return order;
}

// A share starts at a multiple of this, so that it keeps blocks and cache lines whole.
int64_t grain(const Space& space, int axis) {
  int64_t grain = 1;
  for (const Space::Operand& operand : space.operands) {
    const Stride& stride = operand.strides[axis];
    grain = std::max<int64_t>(grain, stride.block);
    if (&operand == &space.operands[space.lead] && stride.step == 1) grain = std::max<int64_t>(grain, 16);
  }
  return grain;
}

int split_axis(const Space& space, int64_t parts) {
  std::vector<int> order = loop_order(space);
  // Convolutions split images by rows; doing the same leaves each strip in its thread's cache.
  if (order.size() == 4 && order[1] == 1 && order[2] == 2) std::swap(order[1], order[2]);
  int best = -1;
  double best_balance = 0;
  for (const int axis : order) {
    if (space.reduced[axis]) continue;
    const Extent& extent = space.extents[axis];
    const int64_t pieces = std::max<int64_t>(1, ceil_div(extent.typical(), grain(space, axis)));
    // An extent that varies is often far below its typical value.
    const int64_t dealt = extent.is_fixed() ? round_up(pieces, parts) : pieces + 4 * (parts - 1);
    const double balance = static_cast<double>(pieces) / static_cast<double>(dealt);
    if (balance > 0.85) return axis;
    if (balance > best_balance) std::tie(best, best_balance) = std::pair(axis, balance);
  }
  return best;
}

bool continues(const NestAxis& outer, const NestAxis& inner) {
  const auto follows = [&](const Stride& a, const Stride& b) {
    return a.block == 0 && b.block == 0 && a.step == b.step * inner.extent;
  };
  return outer.reduced == inner.reduced && std::ranges::equal(outer.strides, inner.strides, follows);
}

int find_cross_axis(const Nest& nest) {
  const std::vector<Stride>& along = nest.axes[nest.vector_axis].strides;
  for (size_t operand = 1; operand < along.size(); ++operand) {
    if (!along[operand].has_gaps()) continue;
    for (size_t axis = 0; axis < nest.axes.size(); ++axis) {
      if (nest.axes[axis].strides[operand].step == 1) return static_cast<int>(axis);
    }
  }
  return -1;
}

}  // namespace

Space::Operand strided(const Bound& bound) { return {bound, bound.geometry.strides}; }

Extent Box::offset_in(const Space::Operand& operand) const {
  Extent offset;
  for (size_t axis = 0; axis < start.size(); ++axis) offset = offset + operand.strides[axis].at(start[axis]);
  return offset;
}

Space flattened(Space space) {
  if (space.extents.is_fixed()) return space;
  const auto axis_of = [&](int number) {
    NestAxis axis{space.extents[number], space.reduced[number]};
    for (const Space::Operand& operand : space.operands) axis.strides.push_back(operand.strides[number]);
    return axis;
  };
  int outer = -1;
  for (const int axis : loop_order(space)) {
    if (space.extents[axis] == 1) continue;
    if (outer >= 0 && continues(axis_of(outer), axis_of(axis)))
      space.extents[axis] *= std::exchange(space.extents[outer], 1);
    outer = axis;
  }
  return space;
}

Box share_of(const Space& space, Share share) {
  Box box{Extents(space.extents.size()), space.extents};
  const int axis = split_axis(space, share.parts);
  if (axis < 0 || share.parts == 1) return share.part == 0 ? box : Box{{0}, {0}, true};
  const int64_t unit = grain(space, axis);
  const Interval pieces = share.of(ceil_div(space.extents[axis], unit));
  box.start[axis] = pieces.begin * unit;
  box.extents[axis] = max(0, min(space.extents[axis], pieces.end * unit) - box.start[axis]);
  box.is_idle = box.extents[axis] == 0;
  return box;
}

Nest make_nest(const Space& space, const Box& box, int vectors, int lanes, Crossing crossing) {
  Nest nest;
  for (const int axis : loop_order(space)) {
    if (box.extents[axis] == 1) continue;
    NestAxis next{box.extents[axis], space.reduced[axis]};
    for (const Space::Operand& operand : space.operands) next.strides.push_back(operand.strides[axis]);
    if (!nest.axes.empty() && continues(nest.axes.back(), next)) {
      next.extent *= nest.axes.back().extent;
      nest.axes.pop_back();
    }
    nest.axes.push_back(std::move(next));
  }
  if (nest.axes.empty()) nest.axes.push_back({1, false, std::vector<Stride>(space.operands.size())});

  nest.vector_axis = static_cast<int>(nest.axes.size()) - 1;
  nest.vectors = vectors;
  for (size_t axis = 0; axis < nest.axes.size(); ++axis) {
    if (const int block = nest.axes[axis].strides[space.lead].block; block > 0) {
      nest.vector_axis = static_cast<int>(axis);
      nest.vectors = std::max(nest.vectors, block / lanes);
    }
  }
  if (crossing != Crossing::kNone) nest.cross_axis = find_cross_axis(nest);
  if (nest.cross_axis < 0) return nest;
  nest.vectors = std::min(nest.vectors, 2);  // a square tile takes half of AVX2's registers
  if (crossing == Crossing::kInnermost) {
    std::rotate(nest.axes.begin() + nest.cross_axis, nest.axes.begin() + nest.cross_axis + 1,
                nest.axes.end());
    if (nest.vector_axis > nest.cross_axis) --nest.vector_axis;
    nest.cross_axis = static_cast<int>(nest.axes.size()) - 1;
  }
  return nest;
}

std::string why_illegal_nest(const WorkloadStage& /*stage*/, const StageSchedule& schedule,
                             const Target& /*target*/) {
  return schedule[kVectors] < 1 || schedule[kVectors] > 8 ? "vectors must be 1 to 8" : "";
}

std::vector<StageSchedule> nest_seeds(const Algorithm& algorithm, const StageFacts& facts) {
  std::vector<StageSchedule> seeds;
  for (int vectors = 1; vectors <= (facts.input_across ? 2 : 4); vectors *= 2)
    seeds.push_back(StageSchedule(algorithm).with(kVectors, vectors));
  return seeds;
}

int64_t nest_pieces(const StageFacts& facts) { return std::llround(facts.elements / 16); }

double nest_cycles(const TaskShare& task, int order) {
  const StageFacts& facts = task.facts;
  const double run = real(std::max<int64_t>(1, facts.run));
  const double vectors =
      facts.elements * task.pixel_share / run * real(task.vectors(std::max<int64_t>(1, facts.run)));
  const double unrolled = std::max(1, task.schedule[kVectors]);
  double each =
      facts.expression_cycles + facts.passes * (1 + 1 / unrolled) + (facts.passes > 1 ? 3 / unrolled : 0);
  if (facts.input_across) each += order == (facts.run > 64 ? 1 : 0) ? 3 : 4;
  // Blocks are walked one at a time.
  if (facts.result_block > 0 && task.schedule[kVectors] * task.target.lanes > facts.result_block) each += 1.5;
  return overlapped(vectors * each + task.strips * kCallCycles, task.streaming(1, 1), 0.3);
}

}  // namespace graph_tune
