// Copies long contiguous runs through the C library.
#include "algorithms/map/map.h"
#include "codegen/nest_walk.h"

namespace graph_tune::map {

void CopySpec::emit(emit::Builder& k) const {
  const CopyArguments arguments = k.arguments<CopyArguments>();
  const emit::Address to = k.address(arguments.result, dtype);
  const emit::Address from = k.address(arguments.input, dtype);
  const Nest nest{.axes = outer_axes, .vector_axis = -1};
  emit::walk(k, nest, false, {{k.zero(), k.zero()}}, [&](const emit::Point& point) {
    k.ir().CreateMemMove((to + point.offsets[0]).pointer, {}, (from + point.offsets[1]).pointer, {},
                         (k.index(run) * to.element_bytes()).value);
  });
}

}  // namespace graph_tune::map
