#include "frontends/npy.h"

#include <algorithm>
#include <charconv>
#include <numeric>

#include "frontends/errors.h"
#include "graph/builder.h"
#include "graph/reference.h"

namespace graph_tune {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr uint32_t kMaxHeaderBytes = 1 << 16;
// Such as "f4".
std::string code_of(const DTypeTraits& traits) {
  return fmt::format("{}{}", char{traits.kind}, traits.bytes);
}

std::string_view skip_spaces(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(' '), text.size()));
}

// The header is a Python dict. Gives what follows the key and its colon.
std::string_view entry(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  if (colon == std::string_view::npos) reject("its header has no \"{}\"", key);
  return skip_spaces(header.substr(colon + 1));
}

// Such as "<f4".
std::string_view type_code(std::string_view header) {
  const std::string_view text = entry(header, "descr");
  const bool quoted = text.starts_with('\'') || text.starts_with('"');
  const size_t end = quoted ? text.find(text[0], 1) : std::string_view::npos;
  if (end == std::string_view::npos || end < 3) reject("it is not an array of plain numbers");
  return text.substr(1, end - 1);
}

DType dtype_of(std::string_view code) {
  const auto found =
      std::ranges::find(all_dtypes(), code.substr(1), [](const auto& traits) { return code_of(traits); });
  if (found != all_dtypes().end()) return found->dtype;

  constexpr std::pair<std::string_view, const char*> kOthers[] = {
      {"f2", "float16"}, {"i1", "int8"},   {"i2", "int16"},        {"u2", "uint16"},
      {"u4", "uint32"},  {"u8", "uint64"}, {"O", "Python objects"}};
  const auto* other =
      std::ranges::find_if(kOthers, [&](const auto& each) { return each.first == code.substr(1); });
  reject("it holds {}, which no model here takes; convert it to its input's type with astype()",
         other != std::end(kOthers) ? other->second : code);
}

Shape shape_of(std::string_view header) {
  std::string_view text = entry(header, "shape");
  if (!text.starts_with('(')) reject("its header has a malformed shape");
  Shape shape;
  for (text = skip_spaces(text.substr(1)); !text.starts_with(')');) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), shape.emplace_back());
    if (error != std::errc()) reject("its header has a malformed shape");
    text = skip_spaces(text.substr(end - text.data()));
    if (text.starts_with(',')) text = skip_spaces(text.substr(1));
  }
  check_shape(shape);
  return shape;
}

Tensor from_column_major(const Tensor& stored) {
  std::vector<int> reversed(stored.shape().size());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  const Tensor inputs[] = {stored.reshaped({stored.shape().rbegin(), stored.shape().rend()})};
  return evaluate(op::Transpose{reversed}, inputs, stored.type());
}

}  // namespace

Tensor read_npy(const ReadBytes& read, uint64_t size) {
  char start[8];
  read(start, sizeof start);
  if (std::string_view(start, kMagic.size()) != kMagic) reject("it is not in NumPy's .npy format");
  const char version = start[kMagic.size()];
  if (version < 1 || version > 3) reject("it has an unknown version of the .npy format");
  const size_t length_bytes = version == 1 ? 2 : 4;
  uint32_t length = 0;
  read(&length, length_bytes);
  if (length > kMaxHeaderBytes) reject("its header is too long");
  std::string header(length, '\0');
  read(header.data(), length);

  const std::string_view code = type_code(header);
  const TensorType type{dtype_of(code), shape_of(header)};
  if (sizeof start + length_bytes + length + type.bytes() != size) {
    reject("its data is not of the size that {} needs", to_string(type));
  }
  Tensor tensor(type);
  read(tensor.data(), type.bytes());
  const size_t width = size_of(type.dtype);
  for (size_t at = 0; code[0] == '>' && at < type.bytes(); at += width) {
    std::reverse(tensor.data() + at, tensor.data() + at + width);
  }
  if (type.dtype == DType::kBool) {
    for (uint8_t& value : tensor.values<uint8_t>()) value = value != 0;
  }
  const bool column_major = entry(header, "fortran_order").starts_with("True");
  return column_major && type.rank() > 1 && type.elements() > 0 ? from_column_major(tensor) : tensor;
}

std::string npy_header(const TensorType& type) {
  std::string extents;
  for (const int64_t extent : type.shape) extents += std::to_string(extent) + ", ";
  std::string dict =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                  size_of(type.dtype) == 1 ? '|' : '<', code_of(traits_of(type.dtype)), extents);
  // The format wants the elements to start at a multiple of 64 bytes, after a newline.
  const size_t preamble = kMagic.size() + 4;
  dict.append(63 - (preamble + dict.size()) % 64, ' ').push_back('\n');
  const char version_and_length[] = {1, 0, static_cast<char>(dict.size() & 0xFF),
                                     static_cast<char>(dict.size() >> 8)};
  return std::string(kMagic) + std::string(version_and_length, sizeof version_and_length) + dict;
}

}  // namespace graph_tune
