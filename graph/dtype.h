// What there is to know about each element type.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "graph_tune/tensor.h"

namespace graph_tune {

struct DTypeTraits {
  // The letters are NumPy's.
  enum Kind : char { kReal = 'f', kSigned = 'i', kUnsigned = 'u', kLogical = 'b' };

  DType dtype;
  std::string_view name;
  Kind kind;
  int bytes;
};

std::span<const DTypeTraits> all_dtypes();
const DTypeTraits& traits_of(DType dtype);
std::optional<DType> dtype_named(std::string_view name);

inline bool is_real(DType dtype) { return traits_of(dtype).kind == DTypeTraits::kReal; }
inline bool is_signed_integer(DType dtype) { return traits_of(dtype).kind == DTypeTraits::kSigned; }

// The least and the greatest value of a type that is not real.
std::pair<int64_t, int64_t> range_of(DType dtype);

// A float16 is only ever moved or cast.
float from_float16(uint16_t bits);
uint16_t to_float16(float value);
// Whether float16 holds all of them exactly. NaN and infinity do not count as held.
bool fit_float16(std::span<const float> values);
// The same numbers in another type, which must hold them or be real.
Tensor converted(const Tensor& tensor, DType dtype);

// Calls `body` with a value of the C++ type that holds `dtype`, or a float16's bits.
template <class Body>
auto with_type(DType dtype, const Body& body) {
  if (dtype == DType::kFloat32) return body(float{});
  if (dtype == DType::kFloat64) return body(double{});
  if (dtype == DType::kInt32) return body(int32_t{});
  if (dtype == DType::kInt64) return body(int64_t{});
  if (dtype == DType::kInt8) return body(int8_t{});
  if (dtype == DType::kInt16) return body(int16_t{});
  if (dtype == DType::kUint16 || dtype == DType::kFloat16) return body(uint16_t{});
  return body(uint8_t{});
}

// A hash of the tensor's bytes, without its type or shape.
std::string digest_of(const Tensor& tensor);

}  // namespace graph_tune
