// Runs the nodes that ONNX Runtime has fused into one for the provider.
#pragma once

#include <mutex>
#include <set>

#include "driver/recording/recorder.h"
#include "driver/running/session.h"
#include "provider/affinity.h"
#include "provider/inner_session.h"
#include "provider/model_file.h"
#include "provider/operand.h"
#include "provider/stand_in.h"
#include "provider/status.h"

namespace graph_tune::provider {

// It is compiled at its first run, and again if a run belies what it assumes of an operand. A request that
// graph_tune refuses runs in an ONNX Runtime session of the partition's own. Both take the weights from the
// run's inputs, so the partition keeps no copy of them for later.
class Partition : public OrtNodeComputeInfo {
 public:
  Partition(Ort::ConstGraph graph, Ort::ConstNode fused, bool is_whole, const Options& options, Log& log);

  // Any one of these may follow the constructor, while ONNX Runtime's graph is at hand.
  void compile_ahead(Ort::ConstGraph graph, Ort::ConstNode fused);
  // For a whole model: runs the file with its configs. Throws as DynamicNetwork::load() does.
  void take_file(ModelFile file);
  // Runs the file that the partition stands in for, with its configs if it has any. Throws likewise.
  void take_file(StandIn stand_in);

  // For a whole model. The recorder must outlive the partition's runs.
  void record_in(Recorder& recorder, const SessionInputs& inputs);
  // Adds the configs that it has taken.
  void describe(Status& status) const;

 private:
  using Values = std::vector<Ort::ConstValue>;  // one for each operand

  // A session of ours, and how it is wired to the fused node.
  struct Code {
    std::shared_ptr<Session> session;
    std::vector<std::optional<size_t>> outputs;  // for each of the session's, its number in the fused node
    bool is_file = false;
    NamedTensors unread;  // zeros for the file's inputs that the fused node lacks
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
  Code wired(std::shared_ptr<Session> session) const;

  bool is_refused(const Values& values);
  void refuse(const Values& values, const std::string& reason);
  void fall_back(const Values& values, Ort::KernelContext context);

  const Options& options_;
  Log& log_;
  bool is_whole_;  // its outputs are the model's
  Recorder* recorder_ = nullptr;
  NamedTensors unread_;       // for the recorder: zeros for the model's inputs that the fused node lacks
  Affinity affinity_;         // of the thread that made the session
  onnx::ModelProto nodes_;    // the partition without its operands
  bool is_stand_in_ = false;  // its fallback runs the file, and not those nodes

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
