#include "frontends/onnx/stored_tensor.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <fstream>
#include <mutex>

#include "frontends/errors.h"
#include "graph/builder.h"
#include "graph/dtype.h"
#include "support/files.h"

namespace graph_tune::onnx_import {
namespace {

namespace fs = std::filesystem;

static_assert(std::endian::native == std::endian::little, "ONNX stores its numbers little-endian");

struct Encoding {
  ElementType type;
  size_t size;
  DType widened;

  bool is_verbatim() const { return size == size_of(widened) && type != ElementType::kBool; }
};

constexpr Encoding kEncodings[] = {
    {ElementType::kFloat32, 4, DType::kFloat32},  {ElementType::kFloat16, 2, DType::kFloat16},
    {ElementType::kBfloat16, 2, DType::kFloat32}, {ElementType::kFloat64, 8, DType::kFloat64},
    {ElementType::kInt64, 8, DType::kInt64},      {ElementType::kUint64, 8, DType::kInt64},
    {ElementType::kUint32, 4, DType::kInt64},     {ElementType::kInt32, 4, DType::kInt32},
    {ElementType::kInt16, 2, DType::kInt16},      {ElementType::kUint16, 2, DType::kUint16},
    {ElementType::kInt8, 1, DType::kInt8},        {ElementType::kUint8, 1, DType::kUint8},
    {ElementType::kBool, 1, DType::kBool},
};

template <class From, class To, class Convert>
void widen_each(const std::vector<char>& bytes, Tensor& tensor, Convert convert) {
  const char* next = bytes.data();
  for (To& value : tensor.values<To>()) {
    From stored;
    std::memcpy(&stored, next, sizeof stored);
    next += sizeof stored;
    value = static_cast<To>(convert(stored));
  }
}

void widen(ElementType type, const std::vector<char>& bytes, Tensor& tensor) {
  const std::identity same;
  switch (type) {
    case ElementType::kBfloat16:
      return widen_each<uint16_t, float>(bytes, tensor,
                                         [](uint32_t bits) { return std::bit_cast<float>(bits << 16); });
    case ElementType::kUint32:
      return widen_each<uint32_t, int64_t>(bytes, tensor, same);
    default:
      return widen_each<uint8_t, uint8_t>(bytes, tensor, [](uint8_t byte) { return byte != 0; });
  }
}

// Fills a buffer with a tensor's elements as raw_data would hold them.
using Source = std::function<void(char* buffer)>;

Tensor decode(const Encoding& encoding, const Shape& shape, const Source& source) {
  Tensor tensor({encoding.widened, shape});
  if (tensor.type().elements() == 0) return tensor;
  if (encoding.is_verbatim()) {
    source(reinterpret_cast<char*>(tensor.data()));
  } else {
    std::vector<char> bytes(tensor.type().elements() * encoding.size);
    source(bytes.data());
    widen(encoding.type, bytes, tensor);
  }
  return tensor;
}

// A typed list may be wider than its elements, which then stand in the low bytes.
template <class T>
Source list_source(const google::protobuf::RepeatedField<T>& list, size_t size, const Shape& shape) {
  const int64_t count = TensorType{.shape = shape}.elements();
  if (list.size() != count) {
    reject("it has {} values, but its shape {} needs {}", list.size(), shape_text(shape), count);
  }
  return [&list, size](char* buffer) {
    for (const T& value : list) {
      std::memcpy(buffer, &value, std::min(size, sizeof value));
      buffer += size;
    }
  };
}

Source typed_source(const onnx::TensorProto& proto, const Encoding& encoding, const Shape& shape) {
  switch (encoding.type) {
    case ElementType::kFloat32:
      return list_source(proto.float_data(), encoding.size, shape);
    case ElementType::kFloat64:
      return list_source(proto.double_data(), encoding.size, shape);
    case ElementType::kInt64:
      return list_source(proto.int64_data(), encoding.size, shape);
    case ElementType::kUint32:
    case ElementType::kUint64:
      return list_source(proto.uint64_data(), encoding.size, shape);
    default:
      return list_source(proto.int32_data(), encoding.size, shape);
  }
}

uint64_t parse_size(const std::string& key, const std::string& text) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) {
    reject("its external data has the {} \"{}\", which is not a number of bytes", key, text);
  }
  return value;
}

// The bytes themselves if they can be read as they are, and else a new tensor at each call.
std::function<Tensor()> from_memory(const Encoding& encoding, const Shape& shape, const SharedBytes& bytes) {
  if (!encoding.is_verbatim() || reinterpret_cast<uintptr_t>(bytes.view.data()) % encoding.size != 0)
    return [&encoding, shape, bytes] {
      return decode(encoding, shape, [&](char* to) { bytes.view.copy(to, bytes.view.size()); });
    };
  const Tensor tensor({encoding.widened, shape},
                      {bytes.owner, reinterpret_cast<std::byte*>(const_cast<char*>(bytes.view.data()))});
  return [tensor] { return Tensor(tensor); };
}

// It reads the file at its first call only.
std::function<Tensor()> from_file(const Encoding& encoding, const Shape& shape, const fs::path& path,
                                  uint64_t offset, uint64_t bytes) {
  const Source read = [path, offset, bytes](char* buffer) {
    std::ifstream file(path, std::ios::binary);
    if (!file.seekg(static_cast<std::streamoff>(offset)).read(buffer, static_cast<std::streamsize>(bytes))) {
      reject("cannot read the external data file \"{}\"", path.string());
    }
  };
  return [&encoding, shape, read, held = std::make_shared<std::pair<std::mutex, std::optional<Tensor>>>()] {
    const std::scoped_lock lock(held->first);
    if (!held->second) held->second = decode(encoding, shape, read);
    return *held->second;
  };
}

std::function<Tensor()> from_external_data(const onnx::TensorProto& proto, const Encoding& encoding,
                                           const Shape& shape, uint64_t bytes, ModelFiles& files) {
  std::string location;
  uint64_t offset = 0;
  uint64_t length = 0;  // some writers give 0 for "as many as it needs"
  for (const auto& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = parse_size(entry.key(), entry.value());
    if (entry.key() == "length") length = parse_size(entry.key(), entry.value());
  }
  const auto held = location.empty() ? files.in_memory.end() : files.in_memory.find(location);
  const bool is_held = held != files.in_memory.end();
  const fs::path path = is_held ? fs::path(location) : locate(location, files.model);
  if (length != bytes && length != 0)
    reject("its external data has {} bytes, but its shape needs {}", length, bytes);
  std::error_code error;
  const uint64_t size = is_held ? held->second.view.size() : fs::file_size(path, error);
  if (error || offset > size || bytes > size - offset) {
    reject("its external data file \"{}\" is too short: it has {} bytes, and {} are needed from offset {}",
           path.string(), error ? 0 : size, bytes, offset);
  }
  if (is_held)
    return from_memory(encoding, shape, {held->second.view.substr(offset, bytes), held->second.owner});
  files.data.insert(path);
  files.stamps.try_emplace(location, stamp_of(path));
  return files.unread.emplace_back(from_file(encoding, shape, path, offset, bytes));
}

// Two lie in a byte, the earlier in its low bits.
Tensor from_nibbles(const Tensor& bytes, ElementType type, const Shape& shape) {
  const int sign = type == ElementType::kInt4 ? 8 : 0;
  Tensor tensor({sign != 0 ? DType::kInt8 : DType::kUint8, shape});
  const uint8_t* const from = bytes.values<uint8_t>().data();
  for (int64_t i = 0, count = tensor.type().elements(); i < count; ++i)
    tensor.data()[i] = static_cast<std::byte>(((from[i / 2] >> (i % 2 * 4) & 15) ^ sign) - sign);
  return tensor;
}

}  // namespace

// Symbolic links are followed, but only into the model's folder, or that of the file which the model links
// to. A Hugging Face cache needs the second: the model and its data are links in one folder to files in
// another.
fs::path locate(const std::string& location, const fs::path& model_path) {
  const fs::path relative(location);
  if (location.empty() || location.find('\0') != std::string::npos) reject("its external data names no file");
  if (relative.is_absolute()) {
    reject("its external data has the absolute path \"{}\", but must lie in the model's folder", location);
  }
  if (std::find(relative.begin(), relative.end(), "..") != relative.end()) {
    reject("its external data \"{}\" is reached through \"..\", but must lie in the model's folder",
           location);
  }
  if (model_path.empty()) reject("it has external data, which a model given as bytes cannot have");
  std::error_code error;
  const fs::path named = fs::canonical(fs::absolute(model_path, error).parent_path(), error);
  const fs::path resolved = fs::canonical(model_path, error).parent_path();
  for (const fs::path& folder : {named, resolved}) {
    fs::path file = fs::canonical(folder / relative, error);
    if (error || !fs::is_regular_file(file, error)) continue;
    if (lies_under(file, named) || lies_under(file, resolved)) return file;
    reject("its external data \"{}\" is a link to \"{}\", but must lie in the model's folder", location,
           file.string());
  }
  reject("its external data file \"{}\" is missing", (model_path.parent_path() / relative).string());
}

StoredTensor take_tensor(onnx::TensorProto& given, ModelFiles& files) {
  const auto proto = std::make_shared<onnx::TensorProto>();
  proto->Swap(&given);
  const auto type = static_cast<ElementType>(proto->data_type());
  if (type == ElementType::kUndefined) reject("it has no element type");
  const Shape shape(proto->dims().begin(), proto->dims().end());
  check_shape(shape);
  if (is_nibble(type)) {
    proto->set_data_type(static_cast<int32_t>(ElementType::kUint8));
    proto->clear_dims();
    proto->add_dims((TensorType{.shape = shape}.elements() + 1) / 2);
    return {type, shape,
            [=, bytes = take_tensor(*proto, files).load] { return from_nibbles(bytes(), type, shape); }};
  }
  const auto* encoding = std::ranges::find(kEncodings, type, &Encoding::type);
  if (encoding == std::end(kEncodings)) return {type, shape, {}};

  const uint64_t bytes = TensorType{.shape = shape}.elements() * encoding->size;
  if (proto->data_location() == onnx::TensorProto::EXTERNAL)
    return {type, shape, from_external_data(*proto, *encoding, shape, bytes, files)};
  if (const std::string& raw = proto->raw_data(); !raw.empty()) {
    if (raw.size() != bytes) {
      reject("it has {} bytes of data, but its shape {} needs {}", raw.size(), shape_text(shape), bytes);
    }
    return {type, shape, from_memory(*encoding, shape, {raw, proto})};
  }
  const Source source = typed_source(*proto, *encoding, shape);
  return {type, shape, [proto, encoding, shape, source] { return decode(*encoding, shape, source); }};
}

}  // namespace graph_tune::onnx_import
