// Joins a plan's kernels, its packed weights and the runtime into one relocatable object.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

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
  std::vector<std::string> compiler;
  std::function<void()> checkpoint;  // called between stages; may throw
};

struct LibraryParts {
  std::filesystem::path object;
  std::filesystem::path header;
};

// Works in `folder`, where the parts lie afterwards.
LibraryParts build_library_parts(const Plan& plan, const LibraryJob& job,
                                 const std::filesystem::path& folder);

}  // namespace graph_tune
