#include "frontends/onnx/model_file.h"

#include <cerrno>
#include <cstring>
#include <limits>

#include "frontends/errors.h"

namespace graph_tune::onnx_import {

void check_model_start(std::string_view start, uintmax_t size) {
  struct Signature {
    size_t offset;
    std::string_view bytes;
    const char* meaning;
  };
  constexpr Signature kSignatures[] = {
      {0, "version https://git-lfs",
       "a Git LFS pointer, not the model itself; run \"git lfs pull\" to fetch it"},
      {0, "PK\x03\x04",
       "a zip archive, such as a PyTorch checkpoint, not an ONNX model; unpack it, or export the model with "
       "torch.onnx.export"},
      {0, "\x80\x02", "a PyTorch or pickle file, not an ONNX model; export it with torch.onnx.export"},
      {0, "\x80\x03", "a pickle file, not an ONNX model; export the model to ONNX"},
      {0, "\x80\x04", "a pickle file, not an ONNX model; export the model to ONNX"},
      {0, "\x80\x05", "a pickle file, not an ONNX model; export the model to ONNX"},
      {0, "\x1f\x8b", "a gzip archive, not an ONNX model; unpack it"},
      {0, "\x89HDF", "an HDF5 (Keras) file, not an ONNX model; convert it with tf2onnx"},
      {0, "\177ELF",
       "machine code, not an ONNX model; a compiled library is run only under a name that ends in .so"},
      {0, "!<arch>\n", "a static library, not an ONNX model; it runs only inside a program"},
      {0, "GGUF", "a GGUF file, not an ONNX model"},
      {0, "<", "an HTML or XML page, not an ONNX model; download the model again"},
      {0, "{", "a JSON file, not an ONNX model"},
      {4, "TFL3", "a TensorFlow Lite file, not an ONNX model; convert it with tf2onnx"},
      {4, "ORTM", "in ONNX Runtime's own .ort format; use the .onnx file that it was made from"},
      {6, {"\0\0{\"", 4}, "a safetensors file, which holds only weights; export the model to ONNX"},
  };
  if (size == 0) reject("the file is empty");
  if (start.starts_with("\xef\xbb\xbf")) start.remove_prefix(3);
  for (const Signature& signature : kSignatures) {
    if (start.size() > signature.offset && start.substr(signature.offset).starts_with(signature.bytes)) {
      reject("this is {}", signature.meaning);
    }
  }
  if (size > std::numeric_limits<int>::max()) {
    reject("the file is larger than the 2 GiB that an ONNX file can be; save the weights as external data");
  }
}

std::ifstream open_model_file(const std::filesystem::path& path) {
  std::error_code error;
  const auto status = std::filesystem::status(path, error);
  if (error) reject("cannot open the model: {}", error.message());
  if (std::filesystem::is_directory(status)) reject("this is a folder, not an ONNX file");
  if (!std::filesystem::is_regular_file(status)) reject("this is not a regular file");
  const uintmax_t size = std::filesystem::file_size(path, error);
  std::ifstream file(path, std::ios::binary);
  if (error || !file) reject("cannot open the model: {}", std::strerror(errno));

  std::string start(std::min<uintmax_t>(size, 64), '\0');
  file.read(start.data(), std::ssize(start)).seekg(0);
  check_model_start(start, size);
  return file;
}

}  // namespace graph_tune::onnx_import
