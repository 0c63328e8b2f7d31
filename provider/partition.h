// Runs the nodes that ONNX Runtime has fused into one for the provider.
#pragma once

#include <mutex>
#include <set>

#include "provider/affinity.h"
#include "provider/inner_session.h"
#include "provider/model_file.h"
#include "provider/operand.h"

namespace graph_tune::provider {

// It is compiled at its first run, and again if a run belies what it assumes of an operand. A request that
// graph_tune refuses runs in an ONNX Runtime session of the partition's own. Both take the weights from the
// run's inputs, so the partition keeps no copy of them for later.
class Partition : public OrtNodeComputeInfo {
 public:
  Partition(Ort::ConstGraph graph, Ort::ConstNode fused, const Options& options, Log& log);

  // Either may follow the constructor, while ONNX Runtime's graph is at hand.
  void compile_ahead(Ort::ConstGraph graph, Ort::ConstNode fused);
  // For a whole model: runs the file with its configs. Throws as DynamicNetwork::load() does.
  void take_file(const ModelFile& file);

 private:
  using Values = std::vector<Ort::ConstValue>;  // one for each operand

  // A network, and how it is wired to the fused node.
  struct Code {
    DynamicNetwork network;
    std::vector<std::optional<size_t>> outputs;  // for each of the network's, its number in the fused node
    bool is_file = false;
    NamedTensors unread;  // stand-ins for the file's inputs that the fused node lacks
  };
  // What one run needs. It never changes, so runs share it without a lock.
  struct Snapshot {
    Code code;
    std::vector<Operand> operands;
  };

  void compute(Ort::KernelContext context);
  std::shared_ptr<const Snapshot> snapshot_for(const Values& values);
  void revise(const Values& values);
  DynamicOptions next_options();
  Code compiled(const Values& values, bool ahead);
  Code wired(DynamicNetwork network) const;

  bool is_refused(const Values& values);
  void refuse(const Values& values, const std::string& reason);
  void fall_back(const Values& values, Ort::KernelContext context);

  const Options& options_;
  Log& log_;
  Affinity affinity_;       // of the thread that made the session
  onnx::ModelProto nodes_;  // the partition without its operands

  std::mutex compiling_;  // guards these four
  std::vector<Operand> operands_;
  std::optional<uint32_t> seed_;
  std::optional<Code> code_;
  std::optional<InnerSession> fallback_;

  std::mutex mutex_;  // guards the rest, and is never held for long
  std::shared_ptr<const Snapshot> snapshot_;
  std::set<std::vector<Shape>> refused_shapes_;
  bool refuses_all_ = false;
};

}  // namespace graph_tune::provider
