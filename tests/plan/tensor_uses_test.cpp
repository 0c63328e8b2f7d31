#include "plan/tensor_uses.h"

#include <gtest/gtest.h>

#include "tests/graph/sketch.h"

namespace graph_tune {
namespace {

// The stride between the channels-last pixels of a convolution's 256 channels, which are read in this shape.
int64_t pixel_stride_when_read_as(const Shape& shape) {
  Sketch s;
  const NodeId wide = s.conv(s.input({1, 8, 4, 6}), 256);
  s.output(s.relu(s.add(op::Reshape{}, {s.transpose(wide, {0, 2, 3, 1})}, shape)));
  return own_home(s.graph, tensor_uses(s.graph), wide, channels_last_layout(4))
      .version.placement.strides[3]
      .fixed();
}

TEST(OwnHome, IsPaddedUnlessAViewWouldThenNeedACopy) {
  EXPECT_EQ(pixel_stride_when_read_as({1, 24, 256}), 272);
  EXPECT_EQ(pixel_stride_when_read_as({1, 24, 8, 32}), 272);
  EXPECT_EQ(pixel_stride_when_read_as({1, 4, 1536}), 256);
}

// The output is [2, n / 2, 3] of an input [n / 2, 2, 3]. Where n is 2, both orders have the same strides.
TEST(Deliveries, DoNotDependOnTypicalExtents) {
  for (const int64_t typical : {0, 2, 4}) {
    const Extent half = Extent(Symbol{1, "n", 0, kMaxElements, typical}) / 2;
    Sketch s;
    const NodeId x = s.graph.add({op::Input{}, {}, {DType::kFloat32, {half, 2, 3}}});
    s.output(s.graph.add({op::Transpose{{1, 0, 2}}, {x}, {DType::kFloat32, {2, half, 3}}}));
    const std::vector<Delivery> deliveries = tensor_uses(s.graph)[x].deliveries;
    ASSERT_EQ(deliveries.size(), 1);
    EXPECT_EQ(deliveries[0].layout.order, (std::vector{1, 0, 2})) << typical;
  }
}

}  // namespace
}  // namespace graph_tune
