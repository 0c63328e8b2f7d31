// The table of dot products. A line names a function that a file of dots/ defines.
#include "algorithms/contraction/dot_product.h"
#include "algorithms/contraction/tiling.h"

#define FOR_EACH_DOT_PRODUCT(LINE) \
  LINE(bytes)                      \
  LINE(words)                      \
  LINE(ints)                       \
  LINE(floats)                     \
  LINE(pairs)

namespace graph_tune {

namespace dots {
#define DECLARE(name) DotProduct name(DType data, const Target& target);
FOR_EACH_DOT_PRODUCT(DECLARE)
std::span<const MakeDotProduct> blocks();  // one for each kind of block
}  // namespace dots

std::span<const MakeDotProduct> all_dot_products() {
#define LIST(name) dots::name,
  static const std::vector<MakeDotProduct> kTable = [] {
    std::vector<MakeDotProduct> table = {FOR_EACH_DOT_PRODUCT(LIST)};
    std::ranges::copy(dots::blocks(), std::back_inserter(table));
    return table;
  }();
  return kTable;
}

std::optional<DotProduct> find_dot_product(const StageSchedule& schedule, DType data, const Target& target) {
  const std::pair wanted(schedule[kDot], schedule[kPaired]);
  for (const auto make : all_dot_products()) {
    if (const DotProduct dot = make(data, target); std::pair(dot.number, dot.paired) == wanted) return dot;
  }
  return std::nullopt;
}

}  // namespace graph_tune
