// Copies long contiguous runs.
#include "algorithms/map/map.h"
#include "codegen/nest_walk.h"
#include "runtime/pages.h"

namespace graph_tune::map {
namespace {

using namespace emit;

void move_bytes(Builder& k, Address to, Address from, Index bytes) {
  k.ir().CreateMemMove(to.pointer, {}, from.pointer, {}, bytes.value);
}

// Non-temporal stores write the result's whole cache lines, and the C library the bytes around those.
void stream_bytes(Builder& k, Address to, Address from, Index bytes) {
  constexpr int64_t kLine = runtime::kCacheLine;
  llvm::IRBuilder<>& ir = k.ir();
  const Index address = k.index(ir.CreatePtrToInt(to.pointer, ir.getInt64Ty()));
  const Index first = min((k.zero() - address) & k.index(kLine - 1), bytes);
  const Index end = first + (bytes - first) / kLine * kLine;
  llvm::Type* const line = llvm::FixedVectorType::get(ir.getInt64Ty(), kLine / sizeof(int64_t));
  llvm::MDNode* const yes = llvm::MDNode::get(ir.getContext(), llvm::ConstantAsMetadata::get(ir.getInt32(1)));
  move_bytes(k, to, from, first);
  k.loop(first, end, k.index(kLine), [&](Index byte) {
    const Value value = ir.CreateAlignedLoad(line, (from + byte).pointer, llvm::Align(1));
    ir.CreateAlignedStore(value, (to + byte).pointer, llvm::Align(kLine))
        ->setMetadata(llvm::LLVMContext::MD_nontemporal, yes);
  });
  move_bytes(k, to + end, from + end, bytes - end);
}

}  // namespace

void CopySpec::emit(Builder& k) const {
  const CopyArguments arguments = k.arguments<CopyArguments>();
  const Address to = k.address(arguments.result, dtype);
  const Address from = k.address(arguments.input, dtype);
  const auto as_bytes = [&](Address at) { return Address{at.ir, at.pointer, k.ir().getInt8Ty()}; };
  const auto copy = stores == Stores::kNonTemporal ? stream_bytes : move_bytes;
  const Nest nest{.axes = outer_axes, .vector_axis = -1};
  const Variable passed = k.variable(k.zero().value);  // the elements of the earlier runs
  walk(k, nest, false, {{k.zero(), k.zero()}}, [&](const Point& point) {
    const Index start = k.index(passed.get());
    passed.set((start + run).value);
    const Index first = max(k.index(arguments.elements.begin) - start, k.zero());
    const Index end = min(k.index(arguments.elements.end) - start, k.index(run));
    k.when(first < end, [&] {
      copy(k, as_bytes(to + (point.offsets[0] + first)), as_bytes(from + (point.offsets[1] + first)),
           (end - first) * to.element_bytes());
    });
  });
  // Without this, another thread could see the task finish before it sees these stores.
  if (stores == Stores::kNonTemporal) k.ir().CreateFence(llvm::AtomicOrdering::SequentiallyConsistent);
}

}  // namespace graph_tune::map
