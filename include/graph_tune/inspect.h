// What an ONNX file holds and what it would take to tune it. Unlike Model::load, this also answers for a
// model that is unsupported or has open dimensions.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graph_tune/tune.h"

namespace graph_tune {

struct InspectedPort {
  std::string name;
  std::string declared;  // "float32[batch,3,224,224]"
  std::string fixed;     // "float32[1,3,224,224]"; empty unless the model can be loaded
};

// What a library from compile_library() says of itself. One of version 0.1 names only its CPU.
struct InspectedLibrary {
  std::string version;  // of graph_tune
  std::string name;
  std::string cpu;
  std::string triple;
  int threads = 0;
  std::string weights_digest;  // equal for equal weights, whatever the target and the config
};

struct Inspection {
  std::string producer;
  int64_t opset = 0;
  std::vector<InspectedPort> inputs;
  std::vector<InspectedPort> outputs;
  std::map<std::string, int64_t> operator_counts;  // of the main graph
  std::vector<std::string> unsupported;            // one phrase for each thing that graph_tune lacks
  std::string open_dimensions;                     // what is still open, and the flag that fixes it
  // Of the work, as far as shapes are known: multiplications and additions, and 8 for each element of a
  // result.
  double supported_share = 1;

  // The rest is known only if the model can be loaded.
  bool loadable() const { return unsupported.empty() && open_dimensions.empty(); }
  double flops = 0;
  size_t weights_bytes = 0;
  std::vector<TuningTask> tasks;  // the most work first
  // If the file is one. Of the above, it has only inputs and outputs.
  std::optional<InspectedLibrary> library;
};

// Throws InputError for a bad file or option, but never UnsupportedError. A library is read, not loaded.
Inspection inspect(const std::filesystem::path& path, const LoadOptions& options = {});

}  // namespace graph_tune
