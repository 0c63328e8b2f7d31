// An input of a fused node, and what the partition's code assumes of it. Little of that is certain before a
// run. ONNX Runtime's shapes are hints, SessionOptions.add_initializer replaces a weight after partitioning,
// and a request may override an initializer that is listed as an input.
#pragma once

#include <onnx/onnx_pb.h>

#include "provider/ort.h"

namespace graph_tune::provider {

class Operand {
 public:
  explicit Operand(Ort::ConstValueInfo value);

  const std::string& name() const { return port_.name(); }
  // The code holds a copy of its value, so a run does not pass it on.
  bool is_weight() const { return role_ != Role::kVariable; }
  bool is_constant() const { return role_ == Role::kConstant; }
  // Its type, with as much of its stated shape as every run has had.
  const onnx::ValueInfoProto& port() const { return port_; }

  // Whether the value is as assumed. It is quick once revise() has seen a run.
  bool admits(Ort::ConstValue value) const;
  // Changes the assumptions so that they admit the value. False if they already did.
  bool revise(Ort::ConstValue value);

 private:
  enum class Role : uint8_t {
    kVariable,
    kConstant,  // the same in every run
    kDefault,   // a weight, until a request overrides it
  };

  bool has_stated_shape(Ort::ConstValue value) const;

  Role role_;
  onnx::ValueInfoProto port_;
  size_t digest_ = 0;              // of a weight
  const void* address_ = nullptr;  // of a weight's data, where it may still be the graph's
  bool has_seen_a_run_ = false;
};

}  // namespace graph_tune::provider
