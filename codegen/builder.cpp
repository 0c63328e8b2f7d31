#include "codegen/builder.h"

#include <llvm/IR/Dominators.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/PromoteMemToReg.h>

#include <optional>

namespace graph_tune::emit {
namespace {

std::optional<int64_t> known(Index index) {
  const auto* constant = llvm::dyn_cast<llvm::ConstantInt>(index.value);
  return constant != nullptr ? std::optional(constant->getSExtValue()) : std::nullopt;
}

Index argument_at(Index word) {
  llvm::IRBuilder<>& ir = *word.ir;
  const Address arguments{&ir, ir.GetInsertBlock()->getParent()->getArg(1), ir.getInt64Ty()};
  return {&ir, ir.CreateLoad(arguments.element, (arguments + word).pointer)};
}

llvm::Function* declare_kernel(llvm::Module& module, const std::string& symbol, const Target& target) {
  llvm::LLVMContext& context = module.getContext();
  llvm::Type* pointer = llvm::PointerType::getUnqual(context);
  auto* type = llvm::FunctionType::get(llvm::Type::getInt32Ty(context), {pointer, pointer}, false);
  auto* function = llvm::Function::Create(type, llvm::Function::ExternalLinkage, symbol, module);
  function->addFnAttr(llvm::Attribute::NoUnwind);
  function->setAlignment(llvm::Align(64));
  // Without these, 512-bit vectors are split in two.
  const std::string bits = std::to_string(target.lanes * 32);
  function->addFnAttr("min-legal-vector-width", bits);
  function->addFnAttr("prefer-vector-width", bits);
  return function;
}

}  // namespace

Index Index::constant(const Extent& extent) const {
  if (extent.is_fixed()) return {ir, ir->getInt64(extent.fixed())};
  if (const Symbol* symbol = extent.symbol()) return argument_at(constant(symbol->number));
  const Extent::Parts parts = extent.parts();
  const Index a = constant(parts.a);
  const Index b = constant(parts.b);
  switch (parts.operation) {
    case runtime::Arithmetic::kAdd:
      return a + b;
    case runtime::Arithmetic::kMultiply:
      return a * b;
    case runtime::Arithmetic::kDivide:
      return {ir, ir->CreateSDiv(
                      (a - (Index{ir, ir->CreateAShr(a.value, 63)} & constant(parts.b.fixed() - 1))).value,
                      b.value)};
    case runtime::Arithmetic::kMin:
      return min(a, b);
    case runtime::Arithmetic::kMax:
      break;
  }
  return max(a, b);
}

Index Index::operator+(Index other) const {
  if (known(other) == 0) return *this;
  return known(*this) == 0 ? other : Index{ir, ir->CreateAdd(value, other.value)};
}

Index Index::operator-(Index other) const { return {ir, ir->CreateSub(value, other.value)}; }

Index Index::operator*(Index other) const {
  if (known(other) == 1 || known(*this) == 0) return *this;
  if (known(*this) == 1 || known(other) == 0) return other;
  return {ir, ir->CreateMul(value, other.value)};
}

Index Index::operator/(const Extent& divisor) const {
  return {ir, ir->CreateUDiv(value, constant(divisor).value)};
}
Index Index::operator%(const Extent& divisor) const {
  return {ir, ir->CreateURem(value, constant(divisor).value)};
}

Index min(Index a, Index b) { return {a.ir, a.ir->CreateSelect(a < b, a.value, b.value)}; }
Index max(Index a, Index b) { return {a.ir, a.ir->CreateSelect(a < b, b.value, a.value)}; }

Address Address::operator+(Index elements) const {
  return known(elements) == 0 ? *this : with(ir->CreateGEP(element, pointer, elements.value));
}

Builder::Builder(llvm::Module& module, const std::string& symbol, Target target, int parameters)
    : target_(std::move(target)),
      function_(declare_kernel(module, symbol, target_)),
      ir_(module.getContext()),
      parameters_(parameters) {
  ir_.SetInsertPoint(new_block());
  status_ = variable(ir_.getInt32(0));
}

void Builder::finish() {
  ir_.CreateRet(status_.get());
  llvm::DominatorTree dominators(*function_);
  llvm::PromoteMemToReg(variables_, dominators);
}

Address Builder::address(const Pointer& argument, DType dtype, std::optional<Index> later) {
  const Index word = later.value_or(zero()) + argument.index;
  const Index number = argument_at(word);
  const Index offset = argument_at(word + 1);
  const Value base =
      ir_.CreateLoad(ir_.getPtrTy(), ir_.CreateGEP(ir_.getPtrTy(), function_->getArg(0), number.value));
  return {&ir_, ir_.CreateGEP(ir_.getInt8Ty(), base, offset.value), memory_type(dtype)};
}

Index Builder::integer(const Extent& argument, Index later) {
  return argument_at(later + argument.symbol()->number);
}

void Builder::fail_if(Value condition) {
  static_assert(runtime::kIndexOutOfRange == 1);
  status_.set(ir_.CreateOr(status_.get(), ir_.CreateZExt(condition, ir_.getInt32Ty())));
}

llvm::Type* Builder::memory_type(DType dtype) {
  if (dtype == DType::kFloat64) return ir_.getDoubleTy();
  return dtype == DType::kFloat32 ? ir_.getFloatTy() : ir_.getIntNTy(8 * size_of(dtype));
}

Value Builder::splat(float value) {
  return llvm::ConstantFP::get(llvm::FixedVectorType::get(ir_.getFloatTy(), lanes()), value);
}

Value Builder::zeros(DType dtype) {
  return llvm::Constant::getNullValue(llvm::FixedVectorType::get(memory_type(dtype), lanes()));
}

Value Builder::fma(Value a, Value b, Value c) {
  return ir_.CreateIntrinsic(llvm::Intrinsic::fmuladd, {a->getType()}, {a, b, c});
}

Variable Builder::variable(Value initial) {
  const Variable variable{&ir_, variables_.emplace_back(allocate(initial->getType()))};
  variable.set(initial);
  return variable;
}

Values Builder::interleave(int count, llvm::function_ref<Value(int)> compute) {
  llvm::BasicBlock* block = ir_.GetInsertBlock();
  std::vector<std::pair<double, llvm::Instruction*>> order;  // by how far along its chain each is
  llvm::DenseMap<const llvm::Value*, double> places;
  Values results;
  for (int i = 0; i < count; ++i) {
    const auto before = block->empty() ? block->end() : std::prev(block->end());
    results.push_back(compute(i));
    const auto first = before == block->end() ? block->begin() : std::next(before);
    auto place = -static_cast<double>(std::distance(first, block->end()));
    for (auto at = first; at != block->end(); ++at) {
      double own = ++place;
      for (const llvm::Value* operand : at->operand_values()) {  // an earlier chain may have made it
        if (const auto found = places.find(operand); found != places.end())
          own = std::max(own, found->second);
      }
      order.emplace_back(places[&*at] = own, &*at);
    }
  }
  std::ranges::stable_sort(order, {}, [](const auto& entry) { return entry.first; });
  for (const auto& [place, instruction] : order) instruction->moveBefore(*block, block->end());
  return results;
}

Address Builder::stack_floats(int64_t count) {
  llvm::AllocaInst* slot = allocate(llvm::ArrayType::get(ir_.getFloatTy(), count));
  slot->setAlignment(llvm::Align(64));
  return {&ir_, slot, ir_.getFloatTy()};
}

void Builder::prefetch(Address address) {
  constexpr int kRead = 0;
  constexpr int kFirstLevel = 3;
  constexpr int kSecondLevel = 2;
  constexpr int kData = 1;
  const int level = target().prefetches_to_first_level() ? kFirstLevel : kSecondLevel;
  ir_.CreateIntrinsic(llvm::Intrinsic::prefetch, {ir_.getPtrTy()},
                      {address.pointer, ir_.getInt32(kRead), ir_.getInt32(level), ir_.getInt32(kData)});
}

Address Builder::in_register(Address address) {
  auto* type = llvm::FunctionType::get(ir_.getPtrTy(), {ir_.getPtrTy()}, false);
  llvm::CallInst* call = ir_.CreateCall(llvm::InlineAsm::get(type, "", "=r,0", false), {address.pointer});
  call->setDoesNotAccessMemory();
  return address.with(call);
}

void Builder::loop(Index begin, Index end, Index step, llvm::function_ref<void(Index)> body) {
  const auto first = known(begin);
  const auto limit = known(end);
  const auto stride = known(step);
  if (first && limit && stride && *first + *stride >= *limit) {
    if (*first < *limit) body(begin);
    return;
  }
  when(begin < end, [&] {
    const Variable counter = variable(begin.value);
    llvm::BasicBlock* top = new_block();
    ir_.CreateBr(top);
    ir_.SetInsertPoint(top);
    const Index at = index(counter.get());
    body(at);
    const Index next = at + step;
    counter.set(next.value);
    llvm::BasicBlock* after = new_block();
    ir_.CreateCondBr(next < end, top, after);
    ir_.SetInsertPoint(after);
  });
}

void Builder::advance(const Variable& cursor, int64_t step, int64_t count, Body body) {
  const auto moved = [&](int64_t bytes) {
    return ir_.CreateConstGEP1_64(ir_.getInt8Ty(), cursor.get(), bytes);
  };
  if (step == 0 || count <= 1) {
    repeat(count, [&](Index) {
      body();
      cursor.set(moved(step));
    });
    return;
  }
  const Value end = moved(step * count);
  llvm::BasicBlock* top = new_block();
  ir_.CreateBr(top);
  ir_.SetInsertPoint(top);
  body();
  cursor.set(moved(step));
  llvm::BasicBlock* after = new_block();
  ir_.CreateCondBr(ir_.CreateICmpNE(cursor.get(), end), top, after);
  ir_.SetInsertPoint(after);
}

void Builder::when(Value condition, Body then, Body otherwise) {
  if (const auto* constant = llvm::dyn_cast<llvm::ConstantInt>(condition)) {
    if (const Body taken = constant->isOne() ? then : otherwise) taken();
    return;
  }
  llvm::BasicBlock* yes = new_block();
  llvm::BasicBlock* no = new_block();
  llvm::BasicBlock* after = new_block();
  ir_.CreateCondBr(condition, yes, no);
  for (const auto& [block, body] : {std::pair(yes, then), std::pair(no, otherwise)}) {
    ir_.SetInsertPoint(block);
    if (body) body();
    ir_.CreateBr(after);
  }
  ir_.SetInsertPoint(after);
}

llvm::BasicBlock* Builder::new_block() { return llvm::BasicBlock::Create(ir_.getContext(), "", function_); }

llvm::AllocaInst* Builder::allocate(llvm::Type* type) {
  llvm::BasicBlock& entry = function_->getEntryBlock();
  return llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(type);
}

}  // namespace graph_tune::emit
