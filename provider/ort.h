// ONNX Runtime's C++ wrapper of its C API, which is handed to a plugin and never linked.
#pragma once

#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include "graph_tune/error.h"

namespace graph_tune::provider {

constexpr const char* kName = "GraphTuneExecutionProvider";

// Of the ONNX Runtime that has loaded the plugin: 26 for 1.26.
inline int runtime_version = ORT_API_VERSION;

// No exception may cross the C boundary.
template <class Work>
OrtStatus* status_of(const Work& work) noexcept {
  try {
    work();
    return nullptr;
  } catch (const Ort::Exception& error) {
    return Ort::GetApi().CreateStatus(error.GetOrtErrorCode(), error.what());
  } catch (const InputError& error) {
    return Ort::GetApi().CreateStatus(ORT_INVALID_ARGUMENT, error.what());
  } catch (const std::exception& error) {
    return Ort::GetApi().CreateStatus(ORT_FAIL, error.what());
  } catch (...) {
    return Ort::GetApi().CreateStatus(ORT_FAIL, "graph_tune failed");
  }
}

}  // namespace graph_tune::provider
