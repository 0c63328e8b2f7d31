// A workload is all that the time of one step depends on: primitives, shapes and layouts, but no names and
// no weight values. Equal workloads are tuned once. A layout transform is the workload of an identity Map.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "graph/ops.h"
#include "graph/symbols.h"
#include "plan/layout.h"

namespace graph_tune {

// Where extents vary, a `type` here has typical ones, and `varying` is the shape itself. Keys and runners
// know only the first, so what is measured for a fixed shape serves a range of them too.
struct Operand {
  TensorType type;
  Layout layout;          // plain for a constant
  bool constant = false;  // known ahead of time, so the step packs it as it likes
  Extents varying;

  Extents extents() const { return varying.empty() ? Extents(type.shape) : varying; }
};

// How a step writes its result. Non-temporal stores bypass the CPU's caches; only long copies have them.
enum class Stores : uint8_t { kCached, kNonTemporal };

// One primitive of a workload.
struct Stage {
  static constexpr int kPrevious = -1;

  Op op;
  std::vector<int> inputs;  // numbers of operands, or kPrevious for the result of the stage before
  TensorType type;
  Extents varying;

  Extents extents() const { return varying.empty() ? Extents(type.shape) : varying; }
};

Operand operand_of(const ValueType& type, Layout layout, bool constant = false);
Stage stage_of(Op op, std::vector<int> inputs, const ValueType& type);

// Several stages are a chain, which runs strip by strip so that only its last result reaches memory.
struct Workload {
  std::vector<Operand> operands;
  std::vector<Stage> stages;
  Layout layout;  // of the result

  const TensorType& type() const { return stages.back().type; }
};

Workload transform_workload(const ValueType& type, const Layout& from, const Layout& to);

bool varies(const Workload& workload);
// Tells apart workloads with equal keys whose extents vary in different ways.
std::string variation_key(const Workload& workload);
// With other typical extents, which are at least 1.
Workload sampled(Workload workload, Substitution& value_of);
// What a step's schedule is chosen by, where it varies: the elements of all its tensors that are not
// constant.
Extent size_of(const Workload& workload);
int64_t typical_size_of(const Workload& workload);

// Stage `index` of a chain on its own, with the layouts that it has inside the chain.
Workload stage_workload(const Workload& chain, int index);

// Names what is computed, whatever the layouts: a readable summary and a stable hash of the whole, such as
// "conv 1x64x56x56 o64 k3x3 s1x1 #9f2c41d07a55e3b1".
std::string computation_key(const Workload& workload);
// A key without its hash.
std::string_view summary_of(std::string_view computation);
// The layouts of the operands that are not constant, and of the result: "NHWC,NCHW8c>NCHW8c".
std::string layout_key(const Workload& workload);

// The whole workload as JSON text, and back, for a runner in another process.
std::string serialise(const Workload& workload);
Workload parse_workload(std::string_view text);

// Multiplications and additions as the primitives define them, and bytes of operands and result.
double flops_of(const Workload& workload);
double bytes_of(const Workload& workload);

// The result by the reference evaluator, from row-major operands.
Tensor evaluate(const Workload& workload, std::span<const Tensor> operands);

}  // namespace graph_tune
