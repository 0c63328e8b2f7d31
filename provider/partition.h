// Runs the nodes that ONNX Runtime has fused into one for the provider.
#pragma once

#include <atomic>
#include <mutex>

#include "provider/options.h"

namespace graph_tune::provider {

// Some refusals show only with a request's shapes, long after the nodes were claimed. The partition then runs
// in an ONNX Runtime session of its own.
class Partition : public OrtNodeComputeInfo {
 public:
  Partition(Ort::ConstGraph graph, Ort::ConstNode fused, const Options& options, bool is_in_body);

 private:
  void compute(Ort::KernelContext context);
  void load(const NamedTensors& inputs, bool ahead = false);
  void run(const NamedTensors& inputs, Ort::KernelContext context);
  bool open_fallback();
  void fall_back(Ort::KernelContext context);

  const Options& options_;
  std::vector<std::string> inputs_;  // of the fused node
  std::vector<std::string> outputs_;
  std::string file_;  // that stands for the partition, if there are configs

  std::mutex mutex_;  // guards the changes to the rest
  std::string onnx_;  // a large one is dropped once it has run
  std::optional<DynamicNetwork> network_;
  std::vector<size_t> output_numbers_;  // in the fused node, of each of the network's
  std::optional<Ort::Env> environment_;
  std::optional<Ort::Session> fallback_;
  std::atomic<bool> has_run_ = false;
  std::atomic<bool> falls_back_ = false;
};

}  // namespace graph_tune::provider
