// The encodings among which selection may choose, and the workloads that they lead to. The graph stays in
// float32. A node's workload in an encoding is found by narrowing an excerpt of the graph, so it is the very
// workload that the node has once the whole graph is narrowed as the config says.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/precision/precision.h"
#include "plan/tensor_uses.h"

namespace graph_tune {

constexpr int kNoConversion = -1;

struct EncodingOption {
  Encoding encoding = kFp32;
  double error = 0;  // the mean squared error that it causes by itself; those of all layers add up, nearly
  int scaling = -1;  // of its data, as a number into the precision's

  // Conversions are numbered like the scalings. A layer that finds its scales at run time needs none.
  int conversion() const { return has_fixed_scales(encoding.form) ? scaling : kNoConversion; }
};

struct LayerOptions {
  std::vector<EncodingOption> options = {{}};
  std::string reason;  // why there is only one
};

struct EncodingOptions {
  std::map<NodeId, LayerOptions> layers;
  Precision precision;  // without layers, and with the scalings of all their options
};

// A step of the narrowed graph, and the names of its operands there.
struct NamedWorkload {
  std::string name;
  Workload workload;
  std::vector<std::string> operands;
};

// The step that makes a tensor's narrow copy. A narrow tensor is offered in one layout alone, which keeps the
// states few.
struct Conversion {
  NodeId tensor = -1;
  NodeId reader = -1;  // one that takes it, with this option
  EncodingOption option;
  Layout layout;
  NamedWorkload step;
};

// A node or a chain in certain encodings.
struct Variant {
  NamedWorkload step;
  std::vector<EncodingOption> options;  // of each node
  int writes = kNoConversion;           // in place of its float32 result
  bool is_original = false;             // it is the graph's own workload
};

class Encodings {
 public:
  Encodings(const Graph& graph, const std::vector<TensorUse>& uses, const EncodingOptions& options);

  const std::vector<Conversion>& conversions() const { return conversions_; }
  // The one in float32 comes first, unless a node is held to another encoding.
  std::vector<Variant> variants_of(const std::vector<NodeId>& chain) const;

 private:
  std::vector<EncodingOption> options_of(NodeId id, bool in_chain) const;
  std::vector<int> results_of(NodeId id) const;
  Graph narrowed_excerpt(std::vector<NodeId> nodes, const Variant& variant) const;
  bool narrow(const std::vector<NodeId>& chain, Variant& variant) const;

  const Graph& graph_;
  const std::vector<TensorUse>& uses_;
  const EncodingOptions& options_;
  std::vector<Conversion> conversions_;
};

}  // namespace graph_tune
