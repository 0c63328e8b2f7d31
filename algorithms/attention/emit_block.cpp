// A block of queries. Vectors run along the queries, so the softmax needs no sum across lanes, and the keys
// and values are read one element at a time.
#include <cfloat>
#include <cmath>

#include "algorithms/attention/head.h"
#include "codegen/bfloat16.h"
#include "codegen/math.h"
#include "codegen/sliding.h"
#include "codegen/vectors.h"

namespace graph_tune::attention {
namespace {

using namespace emit;

// No product of a query and a key is taken to be larger.
constexpr float kLargestProduct = 0x1p60F;
// A score this far below another has a weight of exactly 0.
constexpr float kFarBelow = 104;
constexpr int kKeysAtOnce = 4;  // in the softmax, whose chains of instructions are long

// Whether a larger product never gives a smaller score.
bool rises_with_product(const Expr& scores) {
  std::vector<bool> depends;
  for (const Term& term : scores.terms) {
    const auto has = [&](int i) { return i < arity(term.fn) && depends[term.args[i]]; };
    const auto is_positive = [&](int i) {
      return scores.terms[term.args[i]].fn == Fn::kConstant && scores.terms[term.args[i]].real > 0;
    };
    const bool rises = term.fn == Fn::kAdd || term.fn == Fn::kMin || term.fn == Fn::kMax ||
                       term.fn == Fn::kTanh || (term.fn == Fn::kSub && !has(1)) ||
                       (term.fn == Fn::kSelect && !has(0)) ||
                       (term.fn == Fn::kMul && (is_positive(0) || is_positive(1))) ||
                       (term.fn == Fn::kDiv && is_positive(1));
    const bool reads = has(0) || has(1) || has(2);
    if (reads && !rises) return false;
    depends.push_back(reads || (term.fn == Fn::kInput && term.integer == 0));
  }
  return true;
}

// The scores of one vector of queries. What does not depend on the key is read once.
class ScoreVector {
 public:
  ScoreVector(const Head& head, Index first, Index count) : head_(head), k_(head.k) {
    const bool are_packed = head.spec.packs_queries();
    for (size_t i = 0; i < head.spec.end_of_operands(); ++i) {
      const Matrices& operand = head.spec.tensors[i];
      const bool is_ready = i >= kFirstOperand && operand.column == 0;
      ready_.push_back(is_ready ? head.load_along(head.tensors[i].start, operand.row, first,
                                                  {k_.lanes(), count}, are_packed)
                                : nullptr);
      std::vector<Address>& rows = rows_.emplace_back();
      for (int lane = 0; i >= kFirstOperand && !is_ready && lane < (operand.row == 0 ? 1 : k_.lanes());
           ++lane)
        rows.push_back(
            head.tensors[i].at(head.position_of(first + min(k_.index(lane), count - 1), are_packed)));
    }
  }

  Value at(Index key, Value products) const {
    return head_.scores(products, [&](int i) {
      if (ready_[i] != nullptr) return ready_[i];
      const Index offset = head_.position_of(key, head_.spec.packs_keys()) * head_.spec.tensors[i].column;
      Value vector = broadcast(k_, rows_[i][0] + offset);
      for (size_t lane = 1; lane < rows_[i].size(); ++lane) {
        const Address element = rows_[i][lane] + offset;
        vector =
            k_.ir().CreateInsertElement(vector, k_.ir().CreateLoad(element.element, element.pointer), lane);
      }
      return vector;
    });
  }

 private:
  const Head& head_;
  Builder& k_;
  Values ready_;
  std::vector<std::vector<Address>> rows_;
};

class BlockEmitter {
 public:
  BlockEmitter(const Head& head, Index first, Index count)
      : head_(head), k_(head.k), spec_(head.spec), first_(first), count_(count) {}

  void emit() {
    start();
    k_.loop(head_.first_key, head_.end_key, k_.index(kKeysOfABlock), [&](Index first) {
      Keys keys{first, min(first + kKeysOfABlock, head_.end_key)};
      if (spec_.end_of_operands() > kFirstOperand && rises_with_product(spec_.scores)) keys = visible(keys);
      k_.when(keys.begin < keys.end, [&] {
        const Factors own = keys_of(keys);
        for_each_tile_width(
            [&](Index vector, int vectors) { multiply_keys(own, keys.size(), vector, vectors); });
        for_each_vector([&](Index vector, Index count) { weigh(keys, vector, count); });
        const Factors values = values_of(keys);
        for_each_tile_width([&](Index vector, int vectors) { add_values(values, vector, vectors); });
      });
    });
    finish();
  }

 private:
  struct Keys {
    Index begin;
    Index end;

    Index size() const { return end - begin; }
  };
  // The keys or the values of a block, as a product reads them.
  struct Factors {
    Address first;
    Index row;
    Extent column;
    Index turns;  // of each sum
  };
  using Sums = std::vector<std::vector<Variable>>;  // by row, then vector

  Address at(Index row, Index vector) const { return scratch_ + (row * spec_.vectors + vector) * k_.lanes(); }
  Address at(int64_t row, Index vector) const { return at(k_.index(row), vector); }
  Index first_query(Index vector) const { return first_ + vector * k_.lanes(); }

  void for_each_vector(llvm::function_ref<void(Index, Index)> body) {
    k_.loop(k_.zero(), vectors_,
            [&](Index vector) { body(vector, min(count_ - vector * k_.lanes(), k_.index(k_.lanes()))); });
  }

  // Covers the block's vectors with tiles whose widths are powers of two.
  void for_each_tile_width(llvm::function_ref<void(Index, int)> body) {
    for (int vectors = spec_.vectors; vectors > 0; vectors /= 2) {
      const Value is_absent = (vectors_ & k_.index(vectors)).equals(0);
      k_.when(is_absent, {}, [&] { body(vectors_ & k_.index(-2 * vectors), vectors); });
    }
  }

  int tile_rows(int vectors) const { return std::min(k_.target().registers * 3 / 4 / vectors, kSpareKeys); }

  void start() {
    const Matrices& queries = spec_.tensors[kQueries];
    for_each_vector([&](Index vector, Index count) {
      const Address rows = head_.tensors[kQueries].at(first_query(vector));
      for_each_block(k_, {0, ceil_div(spec_.depth, k_.lanes())}, spec_.depth, k_.lanes(),
                     [&](Index block, int size) {
                       const Index first = block * k_.lanes();
                       const Values columns = load_pixels(k_, rows + first * queries.column, {queries.row},
                                                          {k_.lanes(), count}, {queries.column}, size);
                       for (int i = 0; i < size; ++i)
                         store(k_, columns[i], at(first + (rows_.queries + i), vector));
                     });
      k_.repeat(spec_.width, [&](Index row) { store(k_, k_.splat(0), at(row + rows_.sums, vector)); });
      // At an odd depth, the last partner is the first of those zeros.
      if (spec_.in_bfloat16)
        k_.repeat(half_depth_, [&](Index row) {
          const Address own = at(row + rows_.queries, vector);
          const Value partner = load(k_, at(row + (rows_.queries + half_depth_), vector));
          store(k_, bfloat16_pairs(k_, load(k_, own), partner), own);
        });
      store(k_, k_.splat(-FLT_MAX), at(rows_.largest, vector));
      store(k_, k_.splat(0), at(rows_.total, vector));
    });
  }

  // Moves `key` by `step` until `stops` holds there, or it meets `limit`.
  Index scan(Index key, Index limit, int step, llvm::function_ref<Value(Index)> stops) {
    llvm::IRBuilder<>& ir = k_.ir();
    const auto new_block = [&] {
      return llvm::BasicBlock::Create(ir.getContext(), "", ir.GetInsertBlock()->getParent());
    };
    llvm::BasicBlock* top = new_block();
    llvm::BasicBlock* after = new_block();
    const auto leave_if = [&](Value condition) {
      llvm::BasicBlock* on = new_block();
      ir.CreateCondBr(condition, after, on);
      ir.SetInsertPoint(on);
    };
    const Variable cursor = k_.variable(key.value);
    ir.CreateBr(top);
    ir.SetInsertPoint(top);
    key = k_.index(cursor.get());
    leave_if(ir.CreateICmpEQ(key.value, limit.value));
    leave_if(stops(key));
    cursor.set((key + step).value);
    ir.CreateBr(top);
    ir.SetInsertPoint(after);
    return k_.index(cursor.get());
  }

  // Drops the keys at either end whose weight is 0 for all the queries, whatever their products are. That
  // needs some score to compare with. Under a mask of padding the first key or the last has one, and under a
  // window the query's own.
  Keys visible(const Keys& keys) {
    const Variable begin = k_.variable(keys.end.value);
    const Variable end = k_.variable(keys.begin.value);
    const Index shift = spec_.packs_queries() ? k_.zero() : head_.end_key - spec_.queries;
    for_each_vector([&](Index vector, Index count) {
      const ScoreVector scores(head_, first_query(vector), count);
      const Variable least = k_.variable(load(k_, at(rows_.largest, vector)));
      k_.repeat(3, [&](Index turn) {
        const Index own = max(first_query(vector) + shift, head_.first_key);
        const Index other = head_.first_key + (head_.end_key - head_.first_key - 1) * turn;
        const Index key = k_.index(k_.ir().CreateSelect(turn.equals(2), own.value, other.value));
        least.set(maximum(k_, scores.at(key, k_.splat(-kLargestProduct)), least.get()));
      });
      const Value floor = k_.ir().CreateFSub(least.get(), k_.splat(kFarBelow));
      const Value counts = lane_mask(k_, {k_.lanes(), count});
      const auto is_visible = [&](Index key) {
        const Value most = scores.at(key, k_.splat(kLargestProduct));
        return k_.ir().CreateOrReduce(k_.ir().CreateAnd(k_.ir().CreateFCmpUGE(most, floor), counts));
      };
      const Index first = scan(keys.begin, k_.index(begin.get()), 1, is_visible);
      begin.set(first.value);
      const Index known = max(k_.index(end.get()), first);
      const Index last = scan(keys.end - 1, known - 1, -1, is_visible);
      end.set(k_.ir().CreateSelect(last < known, end.get(), (last + 1).value));
    });
    return {k_.index(begin.get()), k_.index(end.get())};
  }

  Factors keys_of(const Keys& keys) {
    const Rows rows = head_.rows_up_to(kKeys, keys.end - 1).from(keys.begin);
    if (!spec_.in_bfloat16)
      return {rows.start, rows.step, spec_.tensors[kKeys].column, k_.index(spec_.depth)};
    const int64_t step = round_up(half_depth_, k_.lanes());
    k_.loop(k_.zero(), keys.size(), [&](Index key) {
      const auto features = [&](int64_t from, int64_t end) {
        const auto count = static_cast<int>(std::min<int64_t>(end - from, k_.lanes()));
        return head_.features(kKeys, rows.at(key), k_.index(from), count);
      };
      for (int64_t feature = 0; feature < half_depth_; feature += k_.lanes())
        store(
            k_,
            bfloat16_pairs(k_, features(feature, half_depth_), features(half_depth_ + feature, spec_.depth)),
            pairs_ + key * step + feature);
    });
    return {pairs_, k_.index(step), 1, k_.index(half_depth_)};
  }

  // A last key without a partner stands in for one, whose weight is 0.
  Factors values_of(const Keys& keys) {
    const Rows rows = head_.rows_up_to(kValues, keys.end - 1).from(keys.begin);
    if (!spec_.in_bfloat16) return {rows.start, rows.step, spec_.tensors[kValues].column, keys.size()};
    const Factors pairs{pairs_, k_.index(round_up(spec_.width, k_.lanes())), 1, (keys.size() + 1) / 2};
    k_.loop(k_.zero(), pairs.turns, [&](Index pair) {
      for (int64_t feature = 0; feature < spec_.width; feature += k_.lanes()) {
        const auto features = [&](Index key) {
          const auto count = static_cast<int>(std::min<int64_t>(spec_.width - feature, k_.lanes()));
          return head_.features(kValues, rows.at(key), k_.index(feature), count);
        };
        store(k_, bfloat16_pairs(k_, features(pair * 2), features(min(pair * 2 + 1, keys.size() - 1))),
              pairs_ + pair * pairs.row + feature);
      }
    });
    return pairs;
  }

  // For each row, the sums over `turns` of its element times a row of the scratch memory.
  Sums multiply(const std::vector<Address>& rows, Index step, Address factors, int vectors, Index turns) {
    Sums sums(rows.size());
    for (std::vector<Variable>& row : sums) {
      for (int v = 0; v < vectors; ++v) row.push_back(k_.variable(k_.splat(0)));
    }
    const Variable offset = k_.variable(k_.zero().value);
    const Variable cursor = k_.variable(factors.pointer);
    k_.loop(k_.zero(), turns, [&](Index) {
      const Address from = factors.with(cursor.get());
      const Index along = k_.index(offset.get());
      Values loaded;
      for (int64_t v = 0; v < vectors; ++v)
        loaded.push_back(load_whole(k_, from + v * k_.lanes(), k_.lanes()));
      for (size_t r = 0; r < rows.size(); ++r) {
        const Value element = broadcast(k_, rows[r] + along);
        for (int v = 0; v < vectors; ++v) {
          const Value sum = sums[r][v].get();
          sums[r][v].set(spec_.in_bfloat16 ? add_bfloat16_products(k_, sum, loaded[v], element)
                                           : k_.fma(element, loaded[v], sum));
        }
      }
      cursor.set((from + int64_t{spec_.vectors} * k_.lanes()).pointer);
      offset.set((along + step).value);
    });
    return sums;
  }

  // The last tile repeats the last key.
  void multiply_keys(const Factors& keys, Index size, Index vector, int vectors) {
    const int count = tile_rows(vectors);
    k_.loop(k_.zero(), size, k_.index(count), [&](Index key) {
      std::vector<Address> rows;
      for (int r = 0; r < count; ++r)
        rows.push_back(k_.in_register(keys.first + min(key + r, size - 1) * keys.row));
      const Sums sums = multiply(rows, k_.index(keys.column), at(rows_.queries, vector), vectors, keys.turns);
      const Address to = at(key + rows_.scores, vector);
      for (int64_t r = 0; r < count; ++r) {
        for (int v = 0; v < vectors; ++v)
          store(k_, sums[r][v].get(), to + (r * spec_.vectors + v) * k_.lanes());
      }
    });
  }

  // Turns the products into weights, relative to the largest score so far.
  void weigh(const Keys& keys, Index vector, Index count) {
    llvm::IRBuilder<>& ir = k_.ir();
    const ScoreVector scores(head_, first_query(vector), count);
    const Value before = load(k_, at(rows_.largest, vector));
    const Variable largest = k_.variable(before);
    const Address rows = at(rows_.scores, vector);
    const int64_t step = int64_t{spec_.vectors} * k_.lanes();
    const Index size = keys.size();
    k_.loop(k_.zero(), size, [&](Index row) {
      const Value score = scores.at(keys.begin + row, load(k_, rows + row * step));
      store(k_, score, rows + row * step);
      largest.set(maximum(k_, score, largest.get()));
    });
    for (int spare = 0; spare + 1 < kKeysAtOnce; ++spare)
      store(k_, k_.splat(-INFINITY), rows + (size + spare) * step);

    const Value now = largest.get();
    const Variable total = k_.variable(k_.splat(0));
    k_.loop(k_.zero(), size, k_.index(kKeysAtOnce), [&](Index row) {
      const Address first = rows + row * step;
      const Values weights = k_.interleave(kKeysAtOnce, [&](int i) {
        return exp_of_negative(k_, ir.CreateFSub(load(k_, first + i * step), now));
      });
      for (int i = 0; i < kKeysAtOnce; i += 2) {
        if (spec_.in_bfloat16) {
          store(k_, bfloat16_pairs(k_, weights[i], weights[i + 1]), rows + (row / 2 + i / 2) * step);
        } else {
          store(k_, weights[i], first + i * step);
          store(k_, weights[i + 1], first + (i + 1) * step);
        }
        total.set(ir.CreateFAdd(total.get(), ir.CreateFAdd(weights[i], weights[i + 1])));
      }
    });
    const Value decay = exp_of_negative(k_, ir.CreateFSub(before, now));
    store(k_, now, at(rows_.largest, vector));
    store(k_, decay, at(rows_.decay, vector));
    store(k_, k_.fma(load(k_, at(rows_.total, vector)), decay, total.get()), at(rows_.total, vector));
  }

  // The tiles have nearly equal numbers of rows, because one with few sums is bound by the latency of an FMA.
  void add_values(const Factors& values, Index vector, int vectors) {
    const int64_t tiles = ceil_div(spec_.width, tile_rows(vectors));
    const int64_t low = spec_.width / tiles;
    const int64_t in_high_tiles = spec_.width % tiles * (low + 1);
    const auto cover = [&](int64_t begin, int64_t end, int64_t size) {
      k_.loop(k_.index(begin), k_.index(end), k_.index(size), [&](Index first) {
        const Address corner = k_.in_register(values.first + first * values.column);
        std::vector<Address> rows;
        for (int64_t r = 0; r < size; ++r) rows.push_back(corner + r * values.column);
        const Sums sums = multiply(rows, values.row, at(rows_.scores, vector), vectors, values.turns);
        const Address to = at(first + rows_.sums, vector);
        for (int64_t v = 0; v < vectors; ++v) {
          const Value decay = load(k_, at(rows_.decay, vector) + v * k_.lanes());
          for (int64_t r = 0; r < size; ++r) {
            const Address sum = to + (r * spec_.vectors + v) * k_.lanes();
            store(k_, k_.fma(load(k_, sum), decay, sums[r][v].get()), sum);
          }
        }
      });
    };
    cover(0, in_high_tiles, low + 1);
    cover(in_high_tiles, spec_.width, low);
  }

  void finish() {
    const Matrices& result = spec_.tensors[kResult];
    for_each_vector([&](Index vector, Index count) {
      const Address rows = head_.tensors[kResult].at(first_query(vector));
      for_each_block(
          k_, {0, ceil_div(spec_.width, k_.lanes())}, spec_.width, k_.lanes(), [&](Index block, int size) {
            const Index first = block * k_.lanes();
            Values sums;
            for (int i = 0; i < size; ++i) sums.push_back(load(k_, at(first + (rows_.sums + i), vector)));
            store_pixels(k_, head_.means(sums, load(k_, at(rows_.total, vector))),
                         rows + first * result.column, {result.row}, {k_.lanes(), count}, result.column);
          });
    });
  }

  const Head& head_;
  Builder& k_;
  const Spec& spec_;
  Index first_;
  Index count_;
  Index vectors_ = (count_ + (k_.lanes() - 1)) / k_.lanes();
  BlockRows rows_{spec_};
  Address scratch_ = k_.address(head_.arguments.block, DType::kFloat32);
  Address pairs_ = k_.address(head_.arguments.pairs, DType::kFloat32);
  int64_t half_depth_ = ceil_div(spec_.depth, 2);
};

}  // namespace

void emit_block(const Head& head, Index first, Index count) { BlockEmitter(head, first, count).emit(); }

}  // namespace graph_tune::attention
