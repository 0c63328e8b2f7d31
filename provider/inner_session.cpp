#include "provider/inner_session.h"

#include <algorithm>

namespace graph_tune::provider {
namespace {

std::vector<const char*> c_strings(const std::vector<std::string>& names) {
  std::vector<const char*> strings(names.size());
  std::ranges::transform(names, strings.begin(), &std::string::c_str);
  return strings;
}

// ONNX Runtime copies the external data while it makes the session.
Ort::SessionOptions options_for(const ModelBytes& onnx, int threads) {
  std::vector<std::string> locations;
  std::vector<char*> starts;
  std::vector<size_t> sizes;
  for (const auto& [location, bytes] : onnx) {
    if (location.empty()) continue;
    locations.push_back(location);
    starts.push_back(const_cast<char*>(bytes.view.data()));
    sizes.push_back(bytes.view.size());
  }
  Ort::SessionOptions options = quiet_options(threads);
  if (!locations.empty()) options.AddExternalInitializersFromFilesInMemory(locations, starts, sizes);
  return options;
}

}  // namespace

Ort::SessionOptions quiet_options(int threads) {
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(threads);
  options.AddConfigEntry("session.intra_op.allow_spinning", "0");
  options.SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);
  return options;
}

InnerSession::InnerSession(const ModelBytes& onnx, int threads)
    : session_(environment_, onnx.at("").view.data(), onnx.at("").view.size(), options_for(onnx, threads)) {}

std::vector<Ort::Value> InnerSession::run(const std::map<std::string, const OrtValue*>& inputs,
                                          const std::vector<std::string>& outputs,
                                          const OrtRunOptions* options) {
  std::vector<const char*> names;
  std::vector<const OrtValue*> values;
  for (const auto& [name, value] : inputs) {
    names.push_back(name.c_str());
    values.push_back(value);
  }
  std::vector<Ort::Value> results(outputs.size());
  Ort::ThrowOnError(Ort::GetApi().Run(session_, options, names.data(), values.data(), values.size(),
                                      c_strings(outputs).data(), results.size(),
                                      reinterpret_cast<OrtValue**>(results.data())));
  return results;
}

}  // namespace graph_tune::provider
