// A list of plain values that grows, without the C++ library. Zeroed memory is an empty one.
#pragma once

#include <cstdint>
#include <cstdlib>

namespace graph_tune::runtime {

template <class T>
class Array {
 public:
  Array() = default;
  Array(const Array&) = delete;
  Array& operator=(const Array&) = delete;
  ~Array() { std::free(data_); }

  // False when there is no memory.
  bool append(const T& value) {
    if (size_ == capacity_ && !grow()) return false;
    data_[size_++] = value;
    return true;
  }
  void clear() { size_ = 0; }

  uint32_t size() const { return size_; }
  const T& operator[](uint32_t index) const { return data_[index]; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }

 private:
  bool grow() {
    if (capacity_ > UINT32_MAX / 4) return false;
    const uint32_t capacity = 2 * capacity_ + 16;
    void* data = std::realloc(data_, capacity * sizeof(T));
    if (data == nullptr) return false;
    data_ = static_cast<T*>(data);
    capacity_ = capacity;
    return true;
  }

  T* data_ = nullptr;
  uint32_t size_ = 0;
  uint32_t capacity_ = 0;
};

}  // namespace graph_tune::runtime
