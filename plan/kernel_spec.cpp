#include "plan/kernel_spec.h"

#include <fmt/format.h>

#include <bit>

namespace graph_tune {
namespace {

// Two independent 64-bit hashes of a spec's fields. Cached objects are found by them, so they must not
// depend on the process.
class Digest {
 public:
  template <class T>
  void add(const T& value) {
    if constexpr (std::is_floating_point_v<T>) {
      mix(std::bit_cast<uint64_t>(static_cast<double>(value)));
    } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      mix(static_cast<uint64_t>(value));
    } else if constexpr (requires { value.size(); }) {
      mix(value.size());
      for (const auto& element : value) add(element);
    } else {
      std::apply([this](const auto&... field) { (this->add(field), ...); }, fields_of(value));
    }
  }

  std::string text() const { return fmt::format("{:016x}{:08x}", first_, second_ >> 32); }

 private:
  static auto fields_of(const auto& value) { return value.fields(); }
  static auto fields_of(const Expr& e) { return std::tie(e.terms); }
  static auto fields_of(const Term& t) { return std::tie(t.fn, t.dtype, t.args, t.integer, t.real, t.exact); }
  static auto fields_of(const WindowAxis& w) { return std::tie(w.size, w.stride, w.dilation, w.pad); }

  void mix(uint64_t word) {
    first_ = (first_ ^ word) * 0x9e3779b97f4a7c15;
    first_ ^= first_ >> 29;
    second_ = (std::rotl(second_, 23) + word + 1) * 0xd6e8feb86659fd93;
  }

  uint64_t first_ = 0x243f6a8885a308d3;
  uint64_t second_ = 0x13198a2e03707344;
};

}  // namespace

Kernel make_kernel(KernelSpec spec) {
  Digest digest;
  digest.add(spec.body.index());
  std::visit([&](const auto& body) { digest.add(body); }, spec.body);
  return {"gt_" + digest.text(), std::make_shared<const KernelSpec>(std::move(spec))};
}

Kernel peak_kernel() { return make_kernel({PeakSpec{}}); }

}  // namespace graph_tune
