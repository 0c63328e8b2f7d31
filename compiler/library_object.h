// Joins a plan's kernels, its packed weights and the runtime into one relocatable object.
#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "graph/precision/input_range.h"
#include "plan/plan.h"
#include "plan/target.h"

namespace graph_tune {

// A library holds these words, and after them a JSON object that describes it, up to a zero byte.
constexpr std::string_view kDescriptionMark = "graph_tune library description: ";

struct LibraryJob {
  std::string name;  // a C identifier
  Target target;
  int threads = 1;
  std::string weights_digest;
  std::vector<Shape> sample;  // a shape for each input
  std::vector<InputRange> input_ranges;
  std::vector<std::string> compiler;
  std::function<void()> checkpoint;  // called between stages; may throw
};

struct LibraryParts {
  std::filesystem::path object;
  std::filesystem::path header;
};

// Works in `folder`, where the parts lie afterwards. If the job has input ranges, there is a second plan with
// the same ports, for the requests that leave them.
LibraryParts build_library_parts(std::span<const Plan> plans, const LibraryJob& job,
                                 const std::filesystem::path& folder);

}  // namespace graph_tune
