// ONNX Runtime sessions that the provider opens for itself.
#pragma once

#include <map>
#include <string>

#include "frontends/onnx.h"
#include "provider/ort.h"

namespace graph_tune::provider {

// For a session that logs nothing, and whose threads sleep between its runs. 0 threads are all cores.
Ort::SessionOptions quiet_options(int threads);

// Runs a model on ONNX Runtime's CPU provider. Threads may run it at once.
class InnerSession {
 public:
  InnerSession(const ModelBytes& onnx, int threads);

  // The inputs are by name. Gives the outputs with these names.
  std::vector<Ort::Value> run(const std::map<std::string, const OrtValue*>& inputs,
                              const std::vector<std::string>& outputs,
                              const OrtRunOptions* options = nullptr);

 private:
  Ort::Env environment_;
  Ort::Session session_;
};

}  // namespace graph_tune::provider
