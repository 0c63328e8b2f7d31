#include "python/bindings/arrays.h"

#include <algorithm>
#include <array>

namespace graph_tune::python {
namespace {

namespace nb = nanobind;

// In the order of DType.
constexpr std::array kDTypes = {
    nb::dtype<float>(),    nb::dtype<int32_t>(),
    nb::dtype<int64_t>(),  nb::dtype<uint8_t>(),
    nb::dtype<bool>(),     nb::dtype<double>(),
    nb::dtype<int8_t>(),   nb::dtype<int16_t>(),
    nb::dtype<uint16_t>(), nb::dlpack::dtype{static_cast<uint8_t>(nb::dlpack::dtype_code::Float), 16, 1}};

}  // namespace

NamedTensors borrow_tensors(const NamedArrays& arrays) {
  NamedTensors tensors;
  for (const auto& [name, array] : arrays) {
    const auto* dtype = std::find(kDTypes.begin(), kDTypes.end(), array.dtype());
    if (dtype == kDTypes.end()) throw InputError("input \"" + name + "\" has an unsupported element type");
    const TensorType type{static_cast<DType>(dtype - kDTypes.begin()),
                          Shape(array.shape_ptr(), array.shape_ptr() + array.ndim())};
    auto* data = static_cast<std::byte*>(const_cast<void*>(array.data()));
    tensors[name] = Tensor(type, {std::shared_ptr<void>(), data});
  }
  return tensors;
}

nb::object to_array(const Tensor& tensor) {
  auto* kept = new Tensor(tensor);
  const nb::capsule owner(kept, [](void* pointer) noexcept { delete static_cast<Tensor*>(pointer); });
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  return nb::ndarray<nb::numpy>(kept->data(), shape.size(), shape.data(), owner, nullptr,
                                kDTypes[static_cast<size_t>(tensor.dtype())])
      .cast();
}

}  // namespace graph_tune::python
