#include "provider/inner_session.h"

#include <algorithm>

namespace graph_tune::provider {
namespace {

std::vector<const char*> c_strings(const std::vector<std::string>& names) {
  std::vector<const char*> strings(names.size());
  std::ranges::transform(names, strings.begin(), &std::string::c_str);
  return strings;
}

}  // namespace

Ort::SessionOptions quiet_options(int threads) {
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(threads);
  options.AddConfigEntry("session.intra_op.allow_spinning", "0");
  options.SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);
  return options;
}

InnerSession::InnerSession(const std::string& onnx, int threads)
    : session_(environment_, onnx.data(), onnx.size(), quiet_options(threads)),
      inputs_(session_.GetInputNames()),
      outputs_(session_.GetOutputNames()) {}

std::vector<Ort::Value> InnerSession::run(std::span<const OrtValue* const> inputs) {
  std::vector<Ort::Value> results(outputs_.size());
  Ort::ThrowOnError(Ort::GetApi().Run(session_, nullptr, c_strings(inputs_).data(), inputs.data(),
                                      inputs.size(), c_strings(outputs_).data(), results.size(),
                                      reinterpret_cast<OrtValue**>(results.data())));
  return results;
}

}  // namespace graph_tune::provider
