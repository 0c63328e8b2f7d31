#include "graph_tune/tensor.h"

#include <fmt/format.h>

#include <cstdlib>
#include <functional>
#include <new>
#include <numeric>

namespace graph_tune {

int64_t TensorType::elements() const {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

size_t TensorType::bytes() const { return static_cast<size_t>(elements()) * size_of(dtype); }

std::string to_string(const TensorType& type) {
  return fmt::format("{}[{}]", to_string(type.dtype), fmt::join(type.shape, ","));
}

Tensor::Tensor(TensorType type) : type_(std::move(type)) {
  constexpr size_t kAlignment = 64;
  size_t space = type_.bytes() + kAlignment;
  void* start = std::calloc(space, 1);  // large blocks come zeroed from the kernel, untouched
  if (start == nullptr) throw std::bad_alloc();
  const std::shared_ptr<void> owner(start, std::free);
  data_ = {owner, static_cast<std::byte*>(std::align(kAlignment, type_.bytes(), start, space))};
}

Tensor::Tensor(TensorType type, std::shared_ptr<std::byte> data)
    : type_(std::move(type)), data_(std::move(data)) {}

}  // namespace graph_tune
