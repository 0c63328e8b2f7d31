// Copies long contiguous runs through the C library.
#include "algorithms/map/map.h"
#include "codegen/nest_walk.h"

namespace graph_tune::map {

void CopySpec::emit(emit::Builder& k) const {
  const CopyArguments arguments = k.arguments<CopyArguments>();
  const emit::Address to = k.address(arguments.result, dtype);
  const emit::Address from = k.address(arguments.input, dtype);
  const Nest nest{.axes = outer_axes, .vector_axis = -1};
  const emit::Variable passed = k.variable(k.zero().value);  // the elements of the earlier runs
  emit::walk(k, nest, false, {{k.zero(), k.zero()}}, [&](const emit::Point& point) {
    const emit::Index start = k.index(passed.get());
    passed.set((start + run).value);
    const emit::Index first = max(k.index(arguments.elements.begin) - start, k.zero());
    const emit::Index end = min(k.index(arguments.elements.end) - start, k.index(run));
    k.when(first < end, [&] {
      k.ir().CreateMemMove((to + (point.offsets[0] + first)).pointer, {},
                           (from + (point.offsets[1] + first)).pointer, {},
                           ((end - first) * to.element_bytes()).value);
    });
  });
}

}  // namespace graph_tune::map
