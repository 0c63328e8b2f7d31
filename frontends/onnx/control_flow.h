// If, Loop and Scan: the operators that have a body.
#pragma once

#include "frontends/onnx/operator_use.h"

namespace graph_tune::onnx_import {

// A Loop that would go on beyond this fails the run.
inline constexpr int64_t kMostTurns = 10'000'000;

// Lowers a body on these inputs, in the node's scope.
using LowerBody = std::function<std::vector<Value>(const GraphDef& body, const std::vector<Value>& inputs)>;

// Thrown where a body's results lie behind something unsupported, which has been noted.
struct UnknownResults : std::exception {};

std::vector<Value> lower_control_flow(std::string_view name, const OperatorUse& use, const LowerBody& lower);

}  // namespace graph_tune::onnx_import
