// Gather and resample. Where no table varies along the lanes, whole vectors are read from the source.
#include "algorithms/lookup/lookup.h"
#include "codegen/long_sums.h"
#include "codegen/nest_walk.h"
#include "codegen/vectors.h"

namespace graph_tune::lookup {
namespace {

using namespace emit;

constexpr int64_t kLongestSum = 1024;

class LookupEmitter {
 public:
  LookupEmitter(Builder& k, const Spec& spec) : k_(k), spec_(spec), nest_(spec.nest) {
    const Arguments arguments = k.arguments(Arguments(nest_.axes[0].strides.size()));
    const auto take = [&](DType dtype) {
      addresses_.push_back(k.address(arguments[addresses_.size()], dtype));
    };
    take(spec.dtype);
    take(spec.dtype);
    for (const Table& table : spec.tables) {
      coordinates_.push_back(static_cast<int>(addresses_.size()));
      take(table.dtype);
      if (table.weighted) take(DType::kFloat32);
    }
  }

  void emit() {
    const Point start{std::vector(addresses_.size(), k_.zero())};
    walk(k_, nest_, false, start, [&](const Point& point) {
      const Values values = look_up(point, 0, k_.zero(), Values(point.lanes.size()));
      for (int v = 0; std::cmp_less(v, values.size()); ++v) {
        store(k_, values[v], address_at(point, 0, v), lane_stride(nest_, 0), point.lanes[v]);
      }
    });
  }

 private:
  Address address_at(const Point& point, int operand, int vector) {
    return addresses_[operand] + offset_at(k_, nest_, point, operand, vector);
  }

  Value load_at(const Point& point, int operand, int vector, Index offset) {
    return load(k_, address_at(point, operand, vector) + offset, lane_stride(nest_, operand),
                point.lanes[vector]);
  }

  // Table entries, one or a vector of them, as offsets into the source. A bad one reads element 0.
  Value offsets_of(const Table& table, Value entries) {
    llvm::IRBuilder<>& ir = k_.ir();
    llvm::Type* type = entries->getType()->getWithNewType(ir.getInt64Ty());
    const auto number = [&](const Extent& value) {
      const Value one = k_.index(value).value;
      return type->isVectorTy() ? ir.CreateVectorSplat(width_of(entries), one) : one;
    };
    Value x = ir.CreateSExt(entries, type);
    if (table.checked_extent != -1) {
      x = ir.CreateSelect(ir.CreateICmpSLT(x, number(0)), ir.CreateAdd(x, number(table.checked_extent)), x);
      const Value bad = ir.CreateICmpUGE(x, number(table.checked_extent));
      k_.fail_if(type->isVectorTy() ? ir.CreateOrReduce(bad) : bad);
      x = ir.CreateSelect(bad, number(0), x);
    }
    return ir.CreateMul(x, number(table.source_step));
  }

  Value read_source(const Point& point, int vector, Index shared, Value by_lane) {
    if (by_lane == nullptr) return load_at(point, 1, vector, shared);
    const Address source = address_at(point, 1, vector) + shared;
    Value result = llvm::Constant::getNullValue(llvm::FixedVectorType::get(source.element, k_.lanes()));
    const Stride& lanes = lane_stride(nest_, 1);
    const LaneCount& count = point.lanes[vector];
    for (int lane = 0; lane < count.most; ++lane) {
      const Address at =
          lane_at(k_, source + k_.index(k_.ir().CreateExtractElement(by_lane, lane)), lanes, count, lane);
      result = k_.ir().CreateInsertElement(result, k_.ir().CreateLoad(source.element, at.pointer), lane);
    }
    return result;
  }

  // The point's vectors, from table `number` on. The earlier tables have moved the source by `shared`, and
  // each vector's lanes by `by_lane`, if that is not null.
  Values look_up(const Point& point, size_t number, Index shared, const Values& by_lane) {
    const int vectors = static_cast<int>(by_lane.size());
    Values values(vectors);
    if (number == spec_.tables.size()) {
      for (int v = 0; v < vectors; ++v) values[v] = read_source(point, v, shared, by_lane[v]);
      return values;
    }
    const Table& table = spec_.tables[number];
    const int operand = coordinates_[number];
    const auto read_tap = [&](Index entry) {
      if (lane_stride(nest_, operand).step == 0) {
        const Address at = address_at(point, operand, 0) + entry;
        const Value offset = offsets_of(table, k_.ir().CreateLoad(at.element, at.pointer));
        return look_up(point, number + 1, shared + k_.index(offset), by_lane);
      }
      Values moved = by_lane;
      for (int v = 0; v < vectors; ++v) {
        const Value offsets =
            offsets_of(table, slice(k_, load_at(point, operand, v, entry), 0, point.lanes[v].most));
        moved[v] = moved[v] == nullptr ? offsets : k_.ir().CreateAdd(moved[v], offsets);
      }
      return look_up(point, number + 1, shared, moved);
    };
    if (!table.weighted) return read_tap(k_.zero());

    std::vector<Variable> sums(vectors);
    for (Variable& sum : sums) sum = k_.variable(k_.splat(0));
    const LongSums long_sums(k_, sums, table.taps, kLongestSum);
    k_.repeat(table.taps, [&](Index tap) {
      const Index entry = tap * table.tap_step;
      const Values taken = read_tap(entry);
      for (int v = 0; v < vectors; ++v)
        sums[v].set(k_.fma(taken[v], load_at(point, operand + 1, v, entry), sums[v].get()));
      long_sums.added(1);
    });
    long_sums.finish();
    for (int v = 0; v < vectors; ++v) values[v] = sums[v].get();
    return values;
  }

  Builder& k_;
  const Spec& spec_;
  const Nest& nest_;
  std::vector<Address> addresses_;
  std::vector<int> coordinates_;  // the operand of each table
};

}  // namespace

void Spec::emit(Builder& k) const { LookupEmitter(k, *this).emit(); }

}  // namespace graph_tune::lookup
