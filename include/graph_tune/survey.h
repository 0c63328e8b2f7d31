// Which nodes of a model graph_tune supports, for a host that runs the others itself.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace graph_tune {

// Its figures are for usual extents where dimensions are open. They are unknown behind an unsupported node,
// up to the next value whose shape the file states.
struct SurveyedNode {
  std::vector<std::string> outputs;
  bool is_supported = true;     // where the figures are unknown, by its operator and attributes alone
  bool multiplies = false;      // it is, or holds, a convolution, a matrix product or a recurrent layer
  std::optional<double> flops;  // of those
  double elements = 0;          // of its results
};

// The nodes of the main graph. Throws InputError.
std::vector<SurveyedNode> survey(std::string_view onnx);

}  // namespace graph_tune
