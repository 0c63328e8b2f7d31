// Elementwise expressions, layout transforms and reductions. Within the loops over the other axes, each
// reduction is one pass over the reduced axes, and a result that varies along them is one more.
#include "algorithms/map/map.h"
#include "codegen/expression.h"
#include "codegen/long_sums.h"
#include "codegen/nest_walk.h"
#include "codegen/vectors.h"

namespace graph_tune::map {
namespace {

using namespace emit;

Value lane_numbers(Builder& k, int64_t step) {
  llvm::SmallVector<uint64_t, 16> numbers;
  for (int lane = 0; lane < k.lanes(); ++lane) numbers.push_back(lane * step);
  return llvm::ConstantDataVector::get(k.ir().getContext(), numbers);
}

class MapEmitter {
 public:
  MapEmitter(Builder& k, const Spec& spec)
      : k_(k),
        spec_(spec),
        nest_(spec.nest),
        terms_(spec.expr.terms),
        last_(static_cast<int>(terms_.size()) - 1),
        arguments_(k.arguments(
            Arguments{.tensors = std::vector<Pointer>(spec.inputs + 1),
                      .positions = std::vector<Extent>(spec.repeat_steps.size() - spec.inputs - 1)})) {
    std::vector<DType> dtypes(spec.inputs + 1, terms_.back().dtype);
    for (const Term& term : terms_) {
      if (term.fn == Fn::kInput) dtypes[operand_of(term)] = term.dtype;
      varies_.push_back(varies(term));
    }
    for (size_t i = 0; i < dtypes.size(); ++i)
      addresses_.push_back(k.address(arguments_.tensors[i], dtypes[i]));
  }

  void emit() {
    k_.repeat(arguments_.repeats, [&](Index repeat) {
      Point start;
      for (int operand = 0; std::cmp_less(operand, spec_.repeat_steps.size()); ++operand) {
        const Index offset = repeat * spec_.repeat_steps[operand];
        start.offsets.push_back(
            operand > spec_.inputs ? offset + arguments_.positions[operand - spec_.inputs - 1] : offset);
      }
      walk(k_, nest_, false, start, [&](const Point& point) {
        if (nest_.cross_axis >= 0) return emit_squares(point);
        emit_passes(point);
      });
    });
  }

 private:
  // The terms that are the same all along the reduced axes, for each vector of a point.
  using Known = std::vector<Values>;

  static int operand_of(const Term& leaf) {
    return static_cast<int>(leaf.integer) + (leaf.fn == Fn::kInput ? 1 : 0);
  }

  bool moves_along_reduced(int operand) const {
    return std::ranges::any_of(
        nest_.axes, [&](const NestAxis& axis) { return axis.reduced && axis.strides[operand].step != 0; });
  }

  bool varies(const Term& term) const {
    if (term.fn == Fn::kInput || term.fn == Fn::kPosition) return moves_along_reduced(operand_of(term));
    return !is_reduction(term.fn) &&
           std::ranges::any_of(term.args, [&](int arg) { return arg >= 0 && varies_[arg]; });
  }

  static LaneCount lanes_at(const Point& point, int vector) {
    return point.lanes.empty() ? 1 : point.lanes[vector];
  }

  Address address_at(const Point& point, int operand, int vector) const {
    return addresses_[operand] + offset_at(k_, nest_, point, operand, vector);
  }

  // A leaf's vectors for each element along the cross axis.
  Values load_leaf(const Term& leaf, const Point& point, int vector) const {
    if (leaf.fn == Fn::kCount)
      return Values(point.across,
                    k_.ir().CreateVectorSplat(k_.lanes(), count_as(k_.memory_type(leaf.dtype))));
    const int operand = operand_of(leaf);
    const Stride& lanes = lane_stride(nest_, operand);
    const Stride across = nest_.cross_axis < 0 ? Stride{} : nest_.axes[nest_.cross_axis].strides[operand];
    Values values;
    if (leaf.fn == Fn::kInput) {
      values = load_pixels(k_, address_at(point, operand, vector), lanes, lanes_at(point, vector), across,
                           point.across);
      for (Value& value : values) value = from_memory(k_, value, leaf.dtype);
      return values;
    }
    for (int i = 0; i < point.across; ++i) {
      const Index first = offset_at(k_, nest_, point, operand, vector) + across.at(i);
      values.push_back(k_.ir().CreateAdd(k_.ir().CreateVectorSplat(k_.lanes(), first.value),
                                         lane_numbers(k_, lanes.step.fixed())));
    }
    return values;
  }

  Value value_at(int term, Values& values, const Point& point, int vector) const {
    return emit::evaluate(k_, spec_.expr, term, values,
                          [&](const Term& leaf) { return load_leaf(leaf, point, vector)[0]; });
  }

  void store_result(Value value, const Point& point, int vector, const Extent& offset = 0) const {
    store(k_, to_memory(k_, value, terms_.back().dtype), address_at(point, 0, vector) + offset,
          lane_stride(nest_, 0), lanes_at(point, vector));
  }

  void emit_squares(const Point& point) const {
    for (int vector = 0; std::cmp_less(vector, point.lanes.size()); ++vector) {
      std::vector<Values> leaves(addresses_.size() + terms_.size());
      for (int i = 0; i < point.across; ++i) {
        Values values(terms_.size());
        const Value result = evaluate(k_, spec_.expr, last_, values, [&](const Term& leaf) {
          Values& square = leaves[operand_of(leaf)];
          if (square.empty()) square = load_leaf(leaf, point, vector);
          return square[i];
        });
        store_result(result, point, vector, nest_.axes[nest_.cross_axis].strides[0].at(i));
      }
    }
  }

  // Runs body(point, vector, value of `term`) over the reduced axes. `stored` is a term that the result's
  // memory holds, or -1.
  void for_each_reduced(const Point& outer, const Known& known, int term, int stored,
                        llvm::function_ref<void(const Point&, int, Value)> body) const {
    walk(k_, nest_, true, outer, [&](const Point& point) {
      const Values results = k_.interleave(static_cast<int>(point.lanes.size()), [&](int vector) {
        Values values = known[outer.lanes.empty() ? 0 : vector];
        if (stored >= 0)
          values[stored] = load(k_, address_at(point, 0, vector), lane_stride(nest_, 0), point.lanes[vector]);
        return value_at(term, values, point, vector);
      });
      for (int vector = 0; std::cmp_less(vector, results.size()); ++vector)
        body(point, vector, results[vector]);
    });
  }

  void emit_passes(const Point& outer) const {
    Known known(std::max<size_t>(1, outer.lanes.size()), Values(terms_.size()));
    const bool reduces = std::ranges::any_of(terms_, is_reduction, &Term::fn);
    const int kept = kept_term();
    for (int term = 0; reduces && term <= last_; ++term) {
      if (is_reduction(terms_[term].fn)) reduce(term, outer, known, terms_[term].args[0] == kept);
      for (int vector = 0; !varies_[term] && std::cmp_less(vector, known.size()); ++vector) {
        value_at(term, known[vector], outer, vector);
      }
    }
    if (reduces && !moves_along_reduced(0)) {
      for (int vector = 0; std::cmp_less(vector, known.size()); ++vector)
        store_result(known[vector][last_], outer, vector);
      return;
    }
    if (terms_.back().fn == Fn::kQuantize) return emit_quantised(outer, known);
    for_each_reduced(outer, known, last_, kept, [&](const Point& point, int vector, Value value) {
      store_result(value, point, vector);
    });
  }

  // The vectors of a point are packed together.
  void emit_quantised(const Point& outer, const Known& known) const {
    walk(k_, nest_, true, outer, [&](const Point& point) {
      Known values = outer.lanes.empty() ? Known(point.lanes.size(), known[0]) : known;
      const Values results =
          evaluate_to_store(k_, spec_.expr, {terms_.back().dtype}, values,
                            [&](int vector, const Term& leaf) { return load_leaf(leaf, point, vector)[0]; });
      for (int vector = 0; std::cmp_less(vector, results.size()); ++vector)
        store_result(results[vector], point, vector);
    });
  }

  // Softmax needs its exponentials twice, so the pass that sums them leaves them in the result's memory.
  int kept_term() const {
    if (terms_.back().dtype != DType::kFloat32 || !moves_along_reduced(0)) return -1;
    for (const Term& term : terms_) {
      const int arg = term.args[0];
      if (is_reduction(term.fn) && terms_[arg].fn == Fn::kExp &&
          std::ranges::count(terms_.back().args, arg) > 0)
        return arg;
    }
    return -1;
  }

  // A float32 sum is made in double, where one of equal terms is exact. Squares and exponentials cancel
  // nothing, and are what most time goes to, so they are added in float32, in blocks.
  bool sums_in_double(const Term& reduction) const {
    const Term& value = terms_[reduction.args[0]];
    const bool is_square = value.fn == Fn::kMul && value.args[0] == value.args[1];
    return reduction.fn == Fn::kSum && reduction.dtype == DType::kFloat32 && !is_square &&
           value.fn != Fn::kExp;
  }

  Value count_as(llvm::Type* type) const {
    const Value count = k_.index(reduced_points()).value;
    return type->isIntegerTy() ? k_.ir().CreateTrunc(count, type) : k_.ir().CreateSIToFP(count, type);
  }

  Extent reduced_points() const {
    Extent points = 1;
    for (const NestAxis& axis : nest_.axes) points *= axis.reduced ? axis.extent : Extent(1);
    return points;
  }

  // All lanes of all vectors, reduced into every lane of one.
  Value across_lanes(const Term& term, const Values& vectors) const {
    Value total = vectors[0];
    for (size_t vector = 1; vector < vectors.size(); ++vector)
      total = reduce_step(k_, term, total, vectors[vector]);
    for (int half = k_.lanes() / 2; half > 0; half /= 2) {
      total = reduce_step(k_, term, slice(k_, total, 0, half), slice(k_, total, half, half));
    }
    return slice(k_, total, 0, 1);
  }

  // Makes the reduction known, and the means that are taken of it.
  void publish(int number, Value total, Values& known) const {
    llvm::IRBuilder<>& ir = k_.ir();
    const auto finished = [&](Value value) {
      if (terms_[number].dtype == DType::kFloat32)
        value = ir.CreateFPCast(value, value->getType()->getWithNewType(ir.getFloatTy()));
      if (width_of(value) == k_.lanes()) return value;
      return ir.CreateVectorSplat(k_.lanes(), ir.CreateExtractElement(value, uint64_t{0}));
    };
    known[number] = finished(total);
    for (int term = number + 1; term <= last_; ++term) {
      if (!is_mean(spec_.expr, terms_[term]) || terms_[term].args[0] != number) continue;
      const Value wide = widened(k_, total);
      const Extent points = reduced_points();
      const Value divisor =
          terms_[terms_[term].args[1]].fn == Fn::kCount
              ? ir.CreateVectorSplat(width_of(wide), count_as(ir.getDoubleTy()))
              : llvm::ConstantFP::get(
                    wide->getType(),
                    divisor_of_mean(spec_.expr, terms_[term], points.is_fixed() ? points.fixed() : 0));
      known[term] = finished(ir.CreateFDiv(wide, divisor));
    }
  }

  void reduce(int number, const Point& outer, Known& known, bool keep) const {
    constexpr int64_t kLongestSum = 256;
    const Term& term = terms_[number];
    const bool along_lanes = outer.lanes.empty();
    const bool in_double = sums_in_double(term);
    const bool in_blocks = term.fn == Fn::kSum && term.dtype == DType::kFloat32 && !in_double;
    const Value identity = reduce_identity(k_, term);
    std::vector<Variable> sums(along_lanes ? nest_.vectors : known.size());
    for (Variable& sum : sums) sum = k_.variable(in_double ? widened(k_, identity) : identity);
    const int64_t side_by_side = along_lanes ? std::min<int64_t>(nest_.axes[nest_.vector_axis].extent.most(),
                                                                 nest_.vectors * k_.lanes())
                                             : 1;
    const LongSums blocks(
        k_, sums, in_blocks ? reduced_points().most() / std::max<int64_t>(side_by_side, 1) : 0, kLongestSum);
    for_each_reduced(outer, known, term.args[0], -1, [&](const Point& point, int vector, Value value) {
      if (keep) store_result(value, point, vector);
      const LaneCount& count = point.lanes[vector];
      if (along_lanes && (count.varying || count.most < k_.lanes()))
        value = k_.ir().CreateSelect(lane_mask(k_, count), value, identity);
      sums[vector].set(reduce_step(k_, term, sums[vector].get(), in_double ? widened(k_, value) : value));
      if (std::cmp_equal(vector + 1, point.lanes.size())) blocks.added(1);
    });
    blocks.finish();
    Values totals;
    for (const Variable& sum : sums) totals.push_back(sum.get());
    if (along_lanes) totals = {across_lanes(term, totals)};
    for (size_t vector = 0; vector < totals.size(); ++vector) publish(number, totals[vector], known[vector]);
  }

  Builder& k_;
  const Spec& spec_;
  const Nest& nest_;
  const std::vector<Term>& terms_;
  int last_;
  Arguments arguments_;
  std::vector<bool> varies_;
  std::vector<Address> addresses_;
};

}  // namespace

void Spec::emit(Builder& k) const { MapEmitter(k, *this).emit(); }

}  // namespace graph_tune::map
