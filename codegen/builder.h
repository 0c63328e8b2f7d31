// A thin layer over IRBuilder, so that an emitter reads like its loop nest.
#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>
#include <llvm/IR/IRBuilder.h>

#include <optional>
#include <utility>
#include <vector>

#include "graph_tune/tensor.h"
#include "plan/step_code.h"
#include "plan/target.h"

namespace graph_tune::emit {

using Value = llvm::Value*;
using Values = std::vector<Value>;
using Body = llvm::function_ref<void()>;

// A signed 64-bit integer of the generated code. Constants fold. Comparisons give an i1.
struct Index {
  llvm::IRBuilder<>* ir = nullptr;
  Value value = nullptr;

  // A varying extent is computed from the arguments, which are read here and now.
  Index constant(const Extent& extent) const;

  Index operator+(Index other) const;
  Index operator-(Index other) const;
  Index operator*(Index other) const;
  Index operator+(const Extent& other) const { return *this + constant(other); }
  Index operator-(const Extent& other) const { return *this + constant(-other); }
  Index operator*(const Extent& other) const { return *this * constant(other); }
  Index operator&(Index other) const { return {ir, ir->CreateAnd(value, other.value)}; }
  // Of a value that is not negative.
  Index operator/(const Extent& divisor) const;
  Index operator%(const Extent& divisor) const;
  Value operator<(Index other) const { return ir->CreateICmpSLT(value, other.value); }
  Value operator<(const Extent& other) const { return *this < constant(other); }
  Value equals(int64_t other) const { return ir->CreateICmpEQ(value, ir->getInt64(other)); }
};

Index min(Index a, Index b);
Index max(Index a, Index b);

// How many lanes of a vector count.
struct LaneCount {
  LaneCount(int count) : most(count) {}
  // From 1 to `most`, as only the run knows.
  LaneCount(int most, Index count) : most(most), varying(count) {}

  // The lane itself, or the last that counts.
  Index within(int lane, Index zero) const { return varying ? min(zero + lane, *varying - 1) : zero + lane; }

  int most;
  std::optional<Index> varying;
};

// A pointer to elements of one type.
struct Address {
  llvm::IRBuilder<>* ir = nullptr;
  Value pointer = nullptr;
  llvm::Type* element = nullptr;

  Address operator+(Index elements) const;
  Address operator+(const Extent& elements) const { return *this + Index{ir}.constant(elements); }
  int64_t element_bytes() const { return element->getScalarSizeInBits() / 8; }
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
  Builder(llvm::Module& module, const std::string& symbol, Target target, int parameters);
  // Returns from the function, and moves the variables into registers.
  void finish();

  llvm::IRBuilder<>& ir() { return ir_; }
  const Target& target() const { return target_; }
  int lanes() const { return target_.lanes; }

  // The kernel's list of arguments, with each pointer and extent standing for its place in the call. Lists
  // within it must have their lengths already.
  template <class Arguments>
  Arguments arguments(Arguments list = {}) {
    int word = parameters_;
    const auto place_pointer = [&](Pointer& pointer) {
      pointer = {Pointer::Space::kArgument, std::exchange(word, word + 2)};
    };
    for_each_field(list,
                   Overloaded{place_pointer, [&](Extent& extent) { extent = Extent::variable(word++); }});
    return list;
  }
  // Both read the argument where they are asked for it, or the one that lies `later` words after it.
  Address address(const Pointer& argument, DType dtype, std::optional<Index> later = {});
  Index integer(const Extent& argument, Index later);

  // Makes the kernel return kIndexOutOfRange if the condition ever holds.
  void fail_if(Value condition);
  // Makes it return another of the values of runtime/kernel.h. Not for a kernel that may fail.
  void set_status(int32_t status) { status_.set(ir_.getInt32(status)); }

  Index index(const Extent& extent) { return Index{&ir_}.constant(extent); }
  Index index(Value value) { return {&ir_, value}; }
  Index zero() { return index(Extent()); }
  llvm::Type* memory_type(DType dtype);
  Value splat(float value);
  Value zeros(DType dtype);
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
  void loop(const Interval& range, llvm::function_ref<void(Index)> body) {
    loop(index(range.begin), index(range.end), body);
  }
  // A single turn is emitted without a loop.
  void repeat(const Extent& count, llvm::function_ref<void(Index)> body) { loop(zero(), index(count), body); }
  // Runs while `cursor` moves on by `step` bytes, `count` times; the cursor is the loop's only counter.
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
  int parameters_;
};

}  // namespace graph_tune::emit
