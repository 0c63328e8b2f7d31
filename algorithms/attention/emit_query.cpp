// A single query. Vectors run along a key's or a value's features, and in the softmax along the keys.
#include <cfloat>
#include <cmath>

#include "algorithms/attention/head.h"
#include "codegen/long_sums.h"
#include "codegen/math.h"
#include "codegen/sliding.h"
#include "codegen/vectors.h"

namespace graph_tune::attention {
namespace {

using namespace emit;

constexpr int kVectorsOfAValue = 8;
constexpr int64_t kLongestSum = 1024;

class QueryEmitter {
 public:
  QueryEmitter(const Head& head, Index query) : head_(head), k_(head.k), spec_(head.spec), query_(query) {}

  void emit() {
    multiply_keys();
    add_values(weigh());
  }

 private:
  // Visits every `step`th key. It takes them from four parts of the cache in turn, since a core fetches
  // several streams from memory faster than one.
  void for_each_key(int step, llvm::function_ref<void(Index)> body) {
    constexpr int64_t kParts = 4;
    const Index part = (keys_ + (kParts * step - 1)) / (kParts * step) * step;
    k_.loop(k_.zero(), part, k_.index(step), [&](Index first) { k_.loop(first, keys_, part, body); });
  }

  // The last group repeats the last key.
  void multiply_keys() {
    const int group = k_.lanes() / 2;
    const Address query = head_.tensors[kQueries].at(query_);
    for_each_key(group, [&](Index first) {
      std::vector<Address> rows;
      std::vector<Variable> sums;
      for (int i = 0; i < group; ++i) {
        rows.push_back(head_.tensors[kKeys].at(head_.first_key + min(first + i, keys_ - 1)));
        sums.push_back(k_.variable(k_.splat(0)));
      }
      for_each_block(
          k_, {0, ceil_div(spec_.depth, k_.lanes())}, spec_.depth, k_.lanes(), [&](Index block, int size) {
            const Index feature = block * k_.lanes();
            const Value own = head_.features(kQueries, query, feature, size);
            for (int i = 0; i < group; ++i)
              sums[i].set(k_.fma(own, head_.features(kKeys, rows[i], feature, size), sums[i].get()));
          });
      Values products;
      for (const Variable& sum : sums) products.push_back(sum.get());
      store(k_, add_neighbours(k_, products, k_.lanes())[0], weights_ + first, {1}, group);
    });
  }

  // Turns the products into weights, and gives their total.
  Value weigh() {
    llvm::IRBuilder<>& ir = k_.ir();
    const Index position = head_.position_of(query_, spec_.packs_queries());
    const Variable largest = k_.variable(k_.splat(-FLT_MAX));
    const auto score = [&](Index first, const LaneCount& count) {
      Values operands(spec_.tensors.size());
      for (size_t i = kFirstOperand; i < operands.size(); ++i) {
        operands[i] = head_.load_along(head_.tensors[i].at(position), spec_.tensors[i].column,
                                       head_.first_key + first, count, spec_.packs_keys());
      }
      const Value scores = ir.CreateSelect(
          lane_mask(k_, count), head_.scores(load(k_, weights_ + first), [&](int i) { return operands[i]; }),
          k_.splat(-INFINITY));
      store(k_, scores, weights_ + first);
      largest.set(maximum(k_, scores, largest.get()));
    };
    const Index whole = keys_ / k_.lanes() * k_.lanes();
    k_.loop(k_.zero(), whole, k_.index(k_.lanes()), [&](Index first) { score(first, k_.lanes()); });
    k_.when(whole < keys_, [&] { score(whole, {k_.lanes(), keys_ - whole}); });
    const Value most = across_lanes(k_, largest.get(), [&](Value a, Value b) { return maximum(k_, a, b); });
    const Variable total = k_.variable(k_.splat(0));
    k_.loop(k_.zero(), keys_, k_.index(k_.lanes()), [&](Index first) {
      const Value weights = exp_of_negative(k_, ir.CreateFSub(load(k_, weights_ + first), most));
      store(k_, weights, weights_ + first);
      total.set(ir.CreateFAdd(total.get(), weights));
    });
    return across_lanes(k_, total.get(), [&](Value a, Value b) { return ir.CreateFAdd(a, b); });
  }

  void add_values(Value total) {
    const int most = kVectorsOfAValue * k_.lanes();
    const Extent& step = spec_.tensors[kValues].column;
    const Extent& result_step = spec_.tensors[kResult].column;
    for_each_block(k_, {0, ceil_div(spec_.width, most)}, spec_.width, most, [&](Index block, int size) {
      const std::vector<LaneCount> lanes = in_vectors(k_, size);
      std::vector<Variable> sums(lanes.size());
      for (Variable& sum : sums) sum = k_.variable(k_.splat(0));
      const LongSums long_sums(k_, sums, spec_.keys.most(), kLongestSum);
      const Address corner = head_.tensors[kValues].at(head_.first_key) + block * most * step;
      for_each_key(1, [&](Index key) {
        const Value weight = broadcast(k_, weights_ + key);
        // A hidden row of a KV cache may hold anything.
        k_.when(k_.ir().CreateFCmpUNE(k_.ir().CreateExtractElement(weight, uint64_t{0}),
                                      llvm::ConstantFP::get(k_.ir().getFloatTy(), 0)),
                [&] {
                  const Address row = k_.in_register(corner + key * head_.tensors[kValues].step);
                  for (int64_t v = 0; v < std::ssize(sums); ++v)
                    sums[v].set(k_.fma(weight, load(k_, row + v * k_.lanes() * step, {step}, lanes[v]),
                                       sums[v].get()));
                });
        long_sums.added(1);
      });
      long_sums.finish();
      Values results;
      for (const Variable& sum : sums) results.push_back(sum.get());
      results = head_.means(results, total);
      const Address to = head_.tensors[kResult].at(query_) + block * most * result_step;
      for (int64_t v = 0; v < std::ssize(sums); ++v)
        store(k_, results[v], to + v * k_.lanes() * result_step, {result_step}, lanes[v]);
    });
  }

  const Head& head_;
  Builder& k_;
  const Spec& spec_;
  Index query_;
  Index keys_ = head_.end_key - head_.first_key;
  Address weights_ = k_.address(head_.arguments.row, DType::kFloat32);
};

}  // namespace

void emit_query(const Head& head, Index query) { QueryEmitter(head, query).emit(); }

}  // namespace graph_tune::attention
