#include "driver/running/host_outputs.h"

#include <algorithm>

namespace graph_tune {
namespace {

bool overlap(const Tensor& a, const Tensor& b) {
  const auto start = [](const Tensor& tensor) { return reinterpret_cast<uintptr_t>(tensor.data()); };
  return std::max(start(a), start(b)) < std::min(start(a) + a.type().bytes(), start(b) + b.type().bytes());
}

}  // namespace

Tensor HostOutputs::allocate(size_t output, TensorType type) {
  auto* data = static_cast<std::byte*>(host_.allocate(output, type.shape));
  if (data == nullptr) return Tensor(std::move(type));
  Tensor given(std::move(type), {std::shared_ptr<void>(), data});
  if (std::ranges::none_of(inputs_, [&](const auto& input) { return overlap(input.second, given); }))
    return given;
  postponed_[output] = given;
  return Tensor(given.type());
}

void HostOutputs::deliver(std::vector<Tensor>& results) {
  for (auto& [output, given] : postponed_) {
    std::copy_n(results[output].data(), given.type().bytes(), given.data());
    results[output] = given;
  }
}

}  // namespace graph_tune
