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

}  // namespace
}  // namespace graph_tune
