#include "graph/dtype.h"

#include <Eigen/Core>
#include <algorithm>
#include <bit>
#include <cmath>

#include "support/hash.h"

namespace graph_tune {
namespace {

using enum DTypeTraits::Kind;

// By their numbers.
constexpr DTypeTraits kTraits[] = {
    {DType::kFloat32, "float32", kReal, 4},   {DType::kInt32, "int32", kSigned, 4},
    {DType::kInt64, "int64", kSigned, 8},     {DType::kUint8, "uint8", kUnsigned, 1},
    {DType::kBool, "bool", kLogical, 1},      {DType::kFloat64, "float64", kReal, 8},
    {DType::kInt8, "int8", kSigned, 1},       {DType::kInt16, "int16", kSigned, 2},
    {DType::kUint16, "uint16", kUnsigned, 2}, {DType::kFloat16, "float16", kReal, 2},
};

}  // namespace

std::span<const DTypeTraits> all_dtypes() { return kTraits; }

const DTypeTraits& traits_of(DType dtype) { return kTraits[static_cast<int>(dtype)]; }

size_t size_of(DType dtype) { return traits_of(dtype).bytes; }

std::string to_string(DType dtype) { return std::string(traits_of(dtype).name); }

std::optional<DType> dtype_named(std::string_view name) {
  const auto* found = std::ranges::find(kTraits, name, &DTypeTraits::name);
  return found != std::end(kTraits) ? std::optional(found->dtype) : std::nullopt;
}

std::pair<int64_t, int64_t> range_of(DType dtype) {
  const DTypeTraits& traits = traits_of(dtype);
  if (traits.kind == kLogical) return {0, 1};
  const int64_t most = INT64_MAX >> (64 - 8 * traits.bytes);
  return traits.kind == kSigned ? std::pair(-most - 1, most) : std::pair(int64_t{0}, 2 * most + 1);
}

float from_float16(uint16_t bits) { return static_cast<float>(Eigen::numext::bit_cast<Eigen::half>(bits)); }

// A float16 has 13 bits fewer, which rules out most values at a glance.
bool fit_float16(std::span<const float> values) {
  return std::ranges::all_of(values, [](float value) {
    return std::bit_cast<uint32_t>(value) % (1U << 13) == 0 && std::abs(value) <= 65504 &&
           std::floor(value * 0x1p24F) == value * 0x1p24F;
  });
}

uint16_t to_float16(float value) { return Eigen::numext::bit_cast<uint16_t>(Eigen::half(value)); }

Tensor converted(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype) return tensor;
  const bool has_half = tensor.dtype() == DType::kFloat16 || dtype == DType::kFloat16;
  if (has_half && tensor.dtype() != DType::kFloat32 && dtype != DType::kFloat32)
    return converted(converted(tensor, DType::kFloat32), dtype);
  Tensor result({dtype, tensor.shape()});
  if (tensor.dtype() == DType::kFloat16) {
    std::ranges::transform(tensor.values<uint16_t>(), result.values<float>().begin(), from_float16);
  } else if (dtype == DType::kFloat16) {
    std::ranges::transform(tensor.values<float>(), result.values<uint16_t>().begin(), to_float16);
  } else {
    with_type(tensor.dtype(), [&]<class From>(From) {
      with_type(dtype,
                [&]<class To>(To) { std::ranges::copy(tensor.values<From>(), result.values<To>().begin()); });
    });
  }
  return result;
}

std::string digest_of(const Tensor& tensor) {
  return digest({reinterpret_cast<const char*>(tensor.data()), tensor.type().bytes()});
}

}  // namespace graph_tune
