// Checks and decodes ONNX's TensorProto, in each of its encodings: raw bytes, typed lists and external files.
#pragma once

#include "frontends/onnx/model.h"

namespace onnx {
class TensorProto;
}

namespace graph_tune::onnx_import {

// Takes the data out of `proto`, so that a large model is held only once. A file of external data is added to
// `files`. Throws InputError.
StoredTensor take_tensor(onnx::TensorProto& proto, ModelFiles& files);

// The file of external data at that location. Throws InputError.
std::filesystem::path locate(const std::string& location, const std::filesystem::path& model_path);

}  // namespace graph_tune::onnx_import
