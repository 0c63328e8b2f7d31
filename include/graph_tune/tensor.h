// Dense row-major tensors, as models take and return them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace graph_tune {

// A bool takes one byte, 0 or 1, and a float16 is its bits in a uint16_t. The numbers are part of the stored
// formats.
enum class DType : uint8_t {
  kFloat32 = 0,
  kInt32 = 1,
  kInt64 = 2,
  kUint8 = 3,
  kBool = 4,
  kFloat64 = 5,
  kInt8 = 6,
  kInt16 = 7,
  kUint16 = 8,
  kFloat16 = 9,
};

using Shape = std::vector<int64_t>;

struct TensorType {
  DType dtype = DType::kFloat32;
  Shape shape;

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t elements() const;
  size_t bytes() const;
  bool operator==(const TensorType&) const = default;
};

size_t size_of(DType dtype);
std::string to_string(DType dtype);             // "float32"
std::string to_string(const TensorType& type);  // "float32[1,3,224,224]"

// Copies of a tensor share its storage.
class Tensor {
 public:
  Tensor() = default;
  // Zeroed storage, aligned to 64 bytes.
  explicit Tensor(TensorType type);
  // Storage that the caller provides; `data` keeps it alive.
  Tensor(TensorType type, std::shared_ptr<std::byte> data);

  const TensorType& type() const { return type_; }
  const Shape& shape() const { return type_.shape; }
  DType dtype() const { return type_.dtype; }
  std::byte* data() { return data_.get(); }
  const std::byte* data() const { return data_.get(); }

  template <class T>
  std::span<T> values() {
    return {reinterpret_cast<T*>(data()), static_cast<size_t>(type_.elements())};
  }
  template <class T>
  std::span<const T> values() const {
    return {reinterpret_cast<const T*>(data()), static_cast<size_t>(type_.elements())};
  }

  // The same storage under another shape with as many elements.
  Tensor reshaped(Shape shape) const { return {{type_.dtype, std::move(shape)}, data_}; }

 private:
  TensorType type_;
  std::shared_ptr<std::byte> data_;
};

}  // namespace graph_tune
