// A thin layer over IRBuilder, so that an emitter reads like its loop nest.
#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>
#include <llvm/IR/IRBuilder.h>

#include <utility>
#include <vector>

#include "graph_tune/tensor.h"
#include "plan/target.h"

namespace graph_tune::emit {

using Value = llvm::Value*;
using Values = std::vector<Value>;
using Body = llvm::function_ref<void()>;

// A signed 64-bit integer of the generated code. Constants fold. Comparisons give an i1.
struct Index {
  llvm::IRBuilder<>* ir = nullptr;
  Value value = nullptr;

  Index constant(int64_t number) const { return {ir, ir->getInt64(number)}; }
  Index operator+(Index other) const;
  Index operator-(Index other) const;
  Index operator*(Index other) const;
  Index operator+(int64_t other) const { return *this + constant(other); }
  Index operator-(int64_t other) const { return *this + constant(-other); }
  Index operator*(int64_t other) const { return *this * constant(other); }
  Index operator&(Index other) const { return {ir, ir->CreateAnd(value, other.value)}; }
  // Of a value that is not negative.
  Index operator/(int64_t divisor) const;
  Index operator%(int64_t divisor) const;
  Value operator<(Index other) const { return ir->CreateICmpSLT(value, other.value); }
  Value operator<(int64_t other) const { return *this < constant(other); }
  Value equals(int64_t other) const { return ir->CreateICmpEQ(value, ir->getInt64(other)); }
};

Index min(Index a, Index b);
Index max(Index a, Index b);

// A pointer to elements of one type.
struct Address {
  llvm::IRBuilder<>* ir = nullptr;
  Value pointer = nullptr;
  llvm::Type* element = nullptr;

  Address operator+(Index elements) const;
  Address operator+(int64_t elements) const { return *this + Index{ir, ir->getInt64(elements)}; }
  Address with(Value other) const { return {ir, other, element}; }
};

// A value that changes in loops. It ends up in a register.
struct Variable {
  llvm::IRBuilder<>* ir = nullptr;
  llvm::AllocaInst* slot = nullptr;

  Value get() const { return ir->CreateLoad(slot->getAllocatedType(), slot); }
  void set(Value value) const { ir->CreateStore(value, slot); }
};

// Builds one function of the signature runtime::Kernel.
class Builder {
 public:
  Builder(llvm::Module& module, const std::string& symbol, Target target);
  // Returns from the function, and moves the variables into registers.
  void finish();

  llvm::IRBuilder<>& ir() { return ir_; }
  const Target& target() const { return target_; }
  int lanes() const { return target_.lanes; }

  // The arguments; all pointers are taken before the first integer. Both are read where they are asked for.
  Address next_pointer(DType dtype = DType::kFloat32);
  Index integer(int number);
  Address integers_from(int number);
  // The pointer that two words of the arguments stand for.
  Value pointer_at(Address words);
  // Makes the kernel return kIndexOutOfRange if the condition ever holds.
  void fail_if(Value condition);

  Index index(int64_t number) { return {&ir_, ir_.getInt64(number)}; }
  Index index(Value value) { return {&ir_, value}; }
  llvm::Type* memory_type(DType dtype);
  Value splat(float value);
  Value fma(Value a, Value b, Value c);
  Variable variable(Value initial);
  Address stack_floats(int64_t count);
  void prefetch(Address address);
  // The address as one register. LLVM would fold its sum into every access as base plus index, and Intel's
  // cores issue an arithmetic instruction with such an operand as two.
  Address in_register(Address address);

  // Runs for begin, begin + step, ... below end.
  void loop(Index begin, Index end, Index step, llvm::function_ref<void(Index)> body);
  void loop(Index begin, Index end, llvm::function_ref<void(Index)> body) {
    loop(begin, end, index(1), body);
  }
  // A single turn is emitted without a loop.
  void repeat(int64_t count, llvm::function_ref<void(Index)> body) {
    loop(index(int64_t{0}), index(count), body);
  }
  // Runs while `cursor` moves on by `step` elements, `count` times; the cursor is the loop's only counter.
  void advance(const Variable& cursor, int64_t step, int64_t count, Body body);
  void when(Value condition, Body then, Body otherwise = {});
  // The values of compute(0) to compute(count - 1), which neither branch nor store. Their instructions
  // alternate: a processor looks too few instructions ahead to overlap long chains, such as a polynomial's,
  // by itself.
  Values interleave(int count, llvm::function_ref<Value(int)> compute);

 private:
  llvm::BasicBlock* new_block();
  llvm::AllocaInst* allocate(llvm::Type* type);

  Target target_;
  llvm::Function* function_;
  llvm::IRBuilder<> ir_;
  std::vector<llvm::AllocaInst*> variables_;
  Variable status_;
  int pointers_ = 0;
};

}  // namespace graph_tune::emit
