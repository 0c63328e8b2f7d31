// A single query of each of some heads that share their keys and values, which are read once for all of them.
// Vectors run along a key's or a value's features, and in the softmax along the keys.
#include <bit>
#include <cfloat>
#include <cmath>

#include "algorithms/attention/head.h"
#include "codegen/long_sums.h"
#include "codegen/math.h"
#include "codegen/sliding.h"
#include "codegen/stream.h"
#include "codegen/vectors.h"
#include "runtime/pages.h"

namespace graph_tune::attention {
namespace {

using namespace emit;

constexpr int kVectorsOfAValue = 8;
constexpr int kKeysAhead = 16;
constexpr int64_t kLongestSum = 1024;

class QueryEmitter {
 public:
  QueryEmitter(const Head& head, Index heads, Index query)
      : head_(head), k_(head.k), spec_(head.spec), heads_(heads), query_(query) {}

  void emit() {
    multiply_keys();
    for_each_head([&](Index member) { store(k_, weigh(member), totals_ + member * k_.lanes()); });
    add_values();
  }

 private:
  // The body gets a head's place in the group of those that share the pass. `head_` is the first of them.
  void for_each_head(llvm::function_ref<void(Index)> body) { k_.loop(k_.zero(), heads_, body); }

  Address row_of(size_t tensor, Index member, Index row) const {
    const Address first = head_.tensors[tensor].at(row);
    return spec_.heads_together == 1 ? first : first + member * spec_.tensors[tensor].batch_steps.back();
  }

  // A key or a value, counted from the head's first.
  Address key_row(Role role, Index key) const {
    return head_.rows_up_to(role, key).from(head_.first_key).at(key);
  }

  Address weights_of(Index member) const {
    return k_.address(head_.arguments.row, DType::kFloat32) + member * spec_.row_of_scores(k_.lanes());
  }

  // Visits every `step`th key. Where several streams from memory are faster than one, it takes the keys
  // from four parts of the cache in turn.
  void for_each_key(int step, llvm::function_ref<void(Index)> body) {
    constexpr int64_t kParts = 4;
    if (!k_.target().prefers_several_streams()) return k_.loop(k_.zero(), keys_, k_.index(step), body);
    const Index part = (keys_ + (kParts * step - 1)) / (kParts * step) * step;
    k_.loop(k_.zero(), part, k_.index(step), [&](Index first) { k_.loop(first, keys_, part, body); });
  }

  // The heads compute for so long on each key that the processor would not reach the next ones in time.
  void prefetch_key(Index key) {
    constexpr int64_t kMostLines = 8;
    if (spec_.heads_together == 1 || spec_.tensors[kKeys].column != 1) return;
    const Address row = key_row(kKeys, key);
    const int64_t lines = ceil_div(spec_.depth * row.element_bytes(), runtime::kCacheLine);
    prefetch_lines(k_, row, std::min(lines, kMostLines));
  }

  // Takes several keys at once. Where too few are left, the last one is repeated.
  void multiply_keys() {
    const int at_once = k_.lanes() / 2;
    for_each_key(at_once, [&](Index first) {
      std::vector<Address> rows;
      for (int i = 0; i < at_once; ++i) rows.push_back(key_row(kKeys, min(first + i, keys_ - 1)));
      for (int i = 0; i < at_once; ++i) prefetch_key(first + (kKeysAhead + i));
      for_each_head([&](Index member) {
        const Address query = row_of(kQueries, member, query_);
        std::vector<Variable> sums(at_once);
        for (Variable& sum : sums) sum = k_.variable(k_.splat(0));
        for_each_block(
            k_, {0, ceil_div(spec_.depth, k_.lanes())}, spec_.depth, k_.lanes(), [&](Index block, int size) {
              const Index feature = block * k_.lanes();
              const Value own = head_.features(kQueries, query, feature, size);
              for (int i = 0; i < at_once; ++i)
                sums[i].set(k_.fma(own, head_.features(kKeys, rows[i], feature, size), sums[i].get()));
            });
        Values products;
        for (const Variable& sum : sums) products.push_back(sum.get());
        store(k_, add_neighbours(k_, products, k_.lanes())[0], weights_of(member) + first, {1}, at_once);
      });
    });
  }

  // Turns the products into weights, and gives their total.
  Value weigh(Index member) {
    const Address row = weights_of(member);
    llvm::IRBuilder<>& ir = k_.ir();
    const Index position = head_.position_of(query_, spec_.packs_queries());
    const Variable largest = k_.variable(k_.splat(-FLT_MAX));
    const auto score = [&](Index first, const LaneCount& count) {
      Values operands(spec_.end_of_operands());
      for (size_t i = kFirstOperand; i < operands.size(); ++i) {
        operands[i] = head_.load_along(row_of(i, member, position), spec_.tensors[i].column,
                                       head_.first_key + first, count, spec_.packs_keys());
      }
      const Value scores = ir.CreateSelect(
          lane_mask(k_, count), head_.scores(load(k_, row + first), [&](int i) { return operands[i]; }),
          k_.splat(-INFINITY));
      store(k_, scores, row + first);
      largest.set(maximum(k_, scores, largest.get()));
    };
    const Index whole = keys_ / k_.lanes() * k_.lanes();
    k_.loop(k_.zero(), whole, k_.index(k_.lanes()), [&](Index first) { score(first, k_.lanes()); });
    k_.when(whole < keys_, [&] { score(whole, {k_.lanes(), keys_ - whole}); });
    const Value most = across_lanes(k_, largest.get(), [&](Value a, Value b) { return maximum(k_, a, b); });
    const Variable total = k_.variable(k_.splat(0));
    k_.loop(k_.zero(), keys_, k_.index(k_.lanes()), [&](Index first) {
      const Value weights = exp_of_negative(k_, ir.CreateFSub(load(k_, row + first), most));
      store(k_, weights, row + first);
      total.set(ir.CreateFAdd(total.get(), weights));
    });
    return across_lanes(k_, total.get(), [&](Value a, Value b) { return ir.CreateFAdd(a, b); });
  }

  // A row that is hidden from all these heads is not read, since an unused row of a KV cache may hold NaN.
  Value is_seen(const std::vector<Address>& weights, Index key) const {
    Value bits = k_.ir().getInt32(0);
    for (const Address& own : weights)
      bits = k_.ir().CreateOr(k_.ir().CreateLoad(bits->getType(), (own + key).pointer), bits);
    return k_.ir().CreateIsNotNull(bits);
  }

  // All heads keep their sums in registers. Where there are too few heads, the last one is repeated.
  void add_values() {
    std::vector<Index> members;
    std::vector<Address> weights;
    for (int i = 0; i < spec_.heads_together; ++i) {
      members.push_back(min(k_.index(i), heads_ - 1));
      weights.push_back(weights_of(members.back()));
    }
    const int registers = k_.target().registers - spec_.heads_together - 1;
    const int most =
        std::min<int>(kVectorsOfAValue, std::bit_floor<unsigned>(registers / spec_.heads_together)) *
        k_.lanes();
    const Extent& step = spec_.tensors[kValues].column;
    const Extent& result_step = spec_.tensors[kResult].column;
    for_each_block(k_, {0, ceil_div(spec_.width, most)}, spec_.width, most, [&](Index block, int size) {
      const std::vector<LaneCount> lanes = in_vectors(k_, size);
      const int64_t vectors = std::ssize(lanes);
      std::vector<Variable> sums(members.size() * vectors);
      for (Variable& sum : sums) sum = k_.variable(k_.splat(0));
      const LongSums long_sums(k_, sums, spec_.keys.most(), kLongestSum);
      const Index offset = block * most * step;
      for_each_key(1, [&](Index key) {
        k_.when(is_seen(weights, key), [&] {
          const Address row = k_.in_register(key_row(kValues, key) + offset);
          Values factors;
          for (const Address& own : weights) factors.push_back(broadcast(k_, own + key));
          for (int64_t v = 0; v < vectors; ++v) {
            const Value value = load(k_, row + v * k_.lanes() * step, {step}, lanes[v]);
            for (size_t h = 0; h < members.size(); ++h) {
              const Variable& sum = sums[h * vectors + v];
              sum.set(k_.fma(factors[h], value, sum.get()));
            }
          }
        });
        long_sums.added(1);
      });
      long_sums.finish();
      for (size_t h = 0; h < members.size(); ++h) {
        Values results;
        for (int64_t v = 0; v < vectors; ++v) results.push_back(sums[h * vectors + v].get());
        results = head_.means(results, load(k_, totals_ + members[h] * k_.lanes()));
        const Address to = row_of(kResult, members[h], query_) + block * most * result_step;
        for (int64_t v = 0; v < vectors; ++v)
          store(k_, results[v], to + v * k_.lanes() * result_step, {result_step}, lanes[v]);
      }
    });
  }

  const Head& head_;
  Builder& k_;
  const Spec& spec_;
  Index heads_;
  Index query_;
  Index keys_ = head_.end_key - head_.first_key;
  Address totals_ = k_.stack_floats(int64_t{spec_.heads_together} * k_.lanes());
};

}  // namespace

void emit_query(const Head& head, Index heads, Index query) { QueryEmitter(head, heads, query).emit(); }

}  // namespace graph_tune::attention
