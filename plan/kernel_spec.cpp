#include "plan/kernel_spec.h"

#include <algorithm>

#include "support/hash.h"

namespace graph_tune {

void SpecReader::read(Extent& extent) {
  read(extent.is_fixed());
  if (extent.is_fixed()) return read(extent.fixed());
  const auto number = std::ranges::find(parameters_, extent) - parameters_.begin();
  if (number == std::ssize(parameters_)) parameters_.push_back(extent);
  read(number);
  extent = Extent::variable(static_cast<int>(number));
}

void SpecReader::read(const Expr& expr) {
  read(expr.terms.size());
  for (const Term& term : expr.terms) {
    read(term.fn);
    read(term.dtype);
    for (const int arg : term.args) read(arg);
    read(term.integer);
    read(term.real);
    read(term.exact);
  }
}

void SpecReader::read(const WindowAxis& axis) {
  for (const int64_t value : {axis.size, axis.stride, axis.dilation, axis.pad}) read(value);
}

Kernel SpecReader::finish(std::function<void(emit::Builder&)> emit) && {
  constexpr size_t kDigits = 24;
  const KernelSpec spec{std::move(emit), static_cast<int>(parameters_.size())};
  return {"gt_" + digest(bytes_).substr(0, kDigits), std::make_shared<const KernelSpec>(spec),
          std::move(parameters_)};
}

}  // namespace graph_tune
