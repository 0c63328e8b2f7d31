#include "graph/dtype.h"

#include <algorithm>

namespace graph_tune {
namespace {

using enum DTypeTraits::Kind;

// By their numbers.
constexpr DTypeTraits kTraits[] = {
    {DType::kFloat32, "float32", kReal, 4}, {DType::kInt32, "int32", kSigned, 4},
    {DType::kInt64, "int64", kSigned, 8},   {DType::kUint8, "uint8", kUnsigned, 1},
    {DType::kBool, "bool", kLogical, 1},    {DType::kFloat64, "float64", kReal, 8},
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

}  // namespace graph_tune
