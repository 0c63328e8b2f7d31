#include "codegen/peak.h"

#include "codegen/builder.h"
#include "plan/kernel_spec.h"

namespace graph_tune {

namespace {

struct PeakSpec {
  static constexpr std::string_view kKind = "peak";

  static auto fields() { return std::tie(kPeakSums); }

  static void emit(emit::Builder& k) {
    std::vector<emit::Variable> sums(kPeakSums);
    for (size_t i = 0; i < sums.size(); ++i) sums[i] = k.variable(k.splat(static_cast<float>(i)));
    const emit::Index turns = k.index(k.arguments<Extent>());
    const emit::Value factor =
        k.ir().CreateVectorSplat(k.lanes(), k.ir().CreateSIToFP(turns.value, k.ir().getFloatTy()));
    k.loop(k.zero(), turns, [&](emit::Index) {
      for (const emit::Variable& sum : sums) sum.set(k.fma(factor, k.splat(0.5), sum.get()));
    });
    // A volatile store keeps the sums alive.
    const emit::Address sink = k.stack_floats(k.lanes());
    for (const emit::Variable& sum : sums) k.ir().CreateStore(sum.get(), sink.pointer, true);
  }
};

}  // namespace

Kernel peak_kernel() { return make_kernel(PeakSpec{}); }

}  // namespace graph_tune
