// Zeroed memory straight from the kernel, in huge pages where that pays.
#pragma once

#include <cstddef>

namespace graph_tune::runtime {

class Pages {
 public:
  Pages() = default;
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages();

  // Replaces the memory. False when the system has none.
  bool allocate(size_t bytes);
  // Makes room for that many, at least doubling. What it held is lost, unless `keeps`.
  bool reserve(size_t bytes, bool keeps);
  // Gives the memory back to the system, but keeps the addresses. They then hold zeros.
  void discard();
  void swap(Pages& other) noexcept;
  size_t size() const { return mapped_; }
  char* data() const { return data_; }

  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data_);
  }

 private:
  void release();

  char* data_ = nullptr;
  size_t mapped_ = 0;
};

constexpr size_t kCacheLine = 64;

constexpr size_t round_up(size_t bytes, size_t multiple) {
  return (bytes + multiple - 1) / multiple * multiple;
}

}  // namespace graph_tune::runtime
