#include "codegen/byte_table.h"

#include <llvm/IR/IntrinsicsAArch64.h>
#include <llvm/IR/IntrinsicsX86.h>

#include <cstring>
#include <numeric>

#include "codegen/vectors.h"
#include "codegen/x86.h"
#include "graph/reference.h"

namespace graph_tune::emit {
namespace {

namespace ids = llvm::Intrinsic;

constexpr int kInstructionsOfALookUp = 18;  // for one vector

bool gives_bytes(const Term& term) { return term.fn == Fn::kQuantize && size_of(term.dtype) == 1; }

int instructions_of(const Term& term) {
  if (term.fn == Fn::kQuantize) return 6;
  return arity(term.fn) == 0 ? 0 : traits_of(term.fn).kind == FnTraits::kElementary ? 12 : 1;
}

// The terms up to `result` that it needs, with `key` as the only input. Nothing if it needs any other.
std::optional<Expr> function_between(const Expr& expr, int key, int result) {
  std::vector<bool> needed(result + 1);
  needed[result] = true;
  for (int i = result; i >= 0; --i) {
    const Term& term = expr.terms[i];
    if (!needed[i] || i == key) continue;
    if (is_leaf(term.fn) || is_reduction(term.fn)) return std::nullopt;
    for (int arg = 0; arg < arity(term.fn); ++arg) needed[term.args[arg]] = true;
  }
  Expr function = identity_expr(expr.terms[key].dtype);
  std::vector<int> numbers(result + 1);
  for (int i = 0; i <= result; ++i) {
    if (!needed[i] || i == key) continue;
    Term term = expr.terms[i];
    for (int arg = 0; arg < arity(term.fn); ++arg) term.args[arg] = numbers[term.args[arg]];
    numbers[i] = static_cast<int>(function.terms.size());
    function.terms.push_back(term);
  }
  return function;
}

Value constant_bytes(Builder& k, std::span<const uint8_t> bytes) {
  return llvm::ConstantDataVector::get(k.ir().getContext(), llvm::ArrayRef(bytes.data(), bytes.size()));
}

// A shuffle looks 16 entries up, and gives 0 for a negative key. So a key meets the rows of its half of the
// table up to its own, and each row holds its difference from the one before.
Value look_up_on_x86(Builder& k, const ByteTable& table, Value keys) {
  constexpr ByWidth kShuffle = {ids::x86_ssse3_pshuf_b_128, ids::x86_avx2_pshuf_b,
                                ids::x86_avx512_pshuf_b_512};
  llvm::IRBuilder<>& ir = k.ir();
  Value found = nullptr;
  for (const int half : {0, 128}) {
    Value key = half == 0 ? keys : ir.CreateXor(keys, 0x80);
    for (int row = 0; row < 128; row += 16) {
      std::vector<uint8_t> entries(width_of(keys));
      for (size_t i = 0; i < entries.size(); ++i) {
        const size_t at = half + row + i % 16;
        entries[i] = table.entries[at] ^ (row > 0 ? table.entries[at - 16] : 0);
      }
      if (row > 0)
        key = ir.CreateBinaryIntrinsic(ids::ssub_sat, key, llvm::ConstantInt::get(key->getType(), 16));
      const Value part = x86_call(k, kShuffle, {constant_bytes(k, entries), key});
      found = found != nullptr ? ir.CreateXor(found, part) : part;
    }
  }
  return found;
}

// Each instruction looks 64 entries up, and leaves what a key past them has.
Value look_up_on_arm(Builder& k, const ByteTable& table, Value keys) {
  llvm::IRBuilder<>& ir = k.ir();
  Value found = keys;
  for (size_t first = 0; first < table.entries.size(); first += 64) {
    Values arguments = {found};
    for (size_t row = first; row < first + 64; row += 16)
      arguments.push_back(constant_bytes(k, std::span(table.entries).subspan(row, 16)));
    arguments.push_back(ir.CreateSub(keys, llvm::ConstantInt::get(keys->getType(), first)));
    found = ir.CreateIntrinsic(ids::aarch64_neon_tbx4, {keys->getType()}, arguments);
  }
  return found;
}

}  // namespace

std::optional<ByteTable> find_byte_table(const Expr& expr, const Target& target) {
  if (target.is_x86() && !target.has("sse4.2")) return std::nullopt;
  ByteTable table;
  Expr best;
  int most = kInstructionsOfALookUp;
  for (int result = 0; result < std::ssize(expr.terms); ++result) {
    for (int key = 0; key < result && gives_bytes(expr.terms[result]); ++key) {
      const auto function = gives_bytes(expr.terms[key]) ? function_between(expr, key, result) : std::nullopt;
      if (!function) continue;
      const int saved = std::transform_reduce(function->terms.begin(), function->terms.end(), 0, std::plus(),
                                              instructions_of);
      if (saved > most)
        std::tie(most, best, table.key, table.result) = std::tuple(saved, *function, key, result);
    }
  }
  if (best.terms.empty()) return std::nullopt;
  Tensor keys({best.terms[0].dtype, {std::ssize(table.entries)}});
  std::iota(table.entries.begin(), table.entries.end(), 0);
  std::memcpy(keys.data(), table.entries.data(), table.entries.size());
  const Tensor results = evaluate(op::Map{best}, {&keys, 1}, {best.terms.back().dtype, keys.shape()});
  std::memcpy(table.entries.data(), results.data(), table.entries.size());
  return table;
}

Values look_up(Builder& k, const ByteTable& table, const Values& keys) {
  Values results;
  for (size_t first = 0; first < keys.size(); first += 4) {
    const size_t count = std::min<size_t>(4, keys.size() - first);
    Values four(&keys[first], &keys[first] + count);
    four.resize(4, llvm::PoisonValue::get(keys[0]->getType()));
    const Value all = k.ir().CreateFreeze(join(k, four));
    const Value found = (k.target().is_x86() ? look_up_on_x86 : look_up_on_arm)(k, table, all);
    for (size_t i = 0; i < count; ++i)
      results.push_back(slice(k, found, static_cast<int>(i) * k.lanes(), k.lanes()));
  }
  return results;
}

}  // namespace graph_tune::emit
