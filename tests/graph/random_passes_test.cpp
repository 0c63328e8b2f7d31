// Seeded random graphs, rich in the patterns that the passes look for, against the reference.
#include <numeric>
#include <random>

#include "tests/graph/checked_optimise.h"
#include "tests/graph/sketch.h"

namespace graph_tune {
namespace {

// Every value has rank 4.
class RandomGraph : public Sketch {
 public:
  explicit RandomGraph(unsigned seed) : random_(seed) {
    values_.push_back(input({1 + below(2), 4 + 2 * below(2), 2 + below(3), 2 + below(3)}));
    for (int steps = 3 + below(20); steps > 0; --steps) {
      const NodeId x = below(4) > 0 ? values_.back() : values_[below(values_.size())];
      const int kind = below(3);
      const NodeId next = kind == 0 ? product(x) : kind == 1 ? arithmetic(x) : movement(x);
      if (graph[next].type.elements().fixed() < 2000) values_.push_back(next);
    }
    output(values_.back());
    if (below(2) == 0) output(values_[below(values_.size())]);
  }

 private:
  int below(size_t limit) { return static_cast<int>(random_() % limit); }
  std::string any_fn() { return std::vector{"add", "sub", "mul", "max"}[below(4)]; }

  // An earlier value that agrees with `x` on all axes but `free_axis`, or that broadcasts to it.
  NodeId partner(NodeId x, int free_axis = -1) {
    std::vector<NodeId> fitting;
    for (const NodeId other : values_) {
      bool fits = true;
      for (int axis = 0; axis < 4; ++axis) {
        const int64_t extent = shape(other)[axis];
        fits = fits && (axis == free_axis || extent == shape(x)[axis] || (free_axis < 0 && extent == 1));
      }
      if (fits) fitting.push_back(other);
    }
    return fitting.empty() ? x : fitting[below(fitting.size())];
  }

  NodeId product(NodeId x) {
    const int64_t channels = shape(x)[1];
    switch (below(9)) {
      case 4:
        return average_pairs(x);
      case 5:
        return conv(
            concat({partner(x, 1), upsample(average_pairs(x), shape(x)[2], shape(x)[3], 2 + below(2)), x}),
            channels);
      case 0:
        return conv(x, channels, 3, channels);
      case 1:
        return conv(zero_pad(x, 2 + below(2), below(3), below(2)), 1 + below(6), 3);
      case 2:
        return dense(x, shape(x)[3]);
      case 3:
        return unary("tanh", matmul(with("mul", x, 0.4F), transpose(with("div", x, 3), {0, 1, 3, 2})));
      default:
        return conv(x, channels);
    }
  }

  NodeId arithmetic(NodeId x) {
    switch (below(10)) {
      case 0:
        return binary("mul", x, unary("sigmoid", x));
      case 1:
        return with(below(2) == 0 ? "div" : any_fn(), x, 1.5F);
      case 2:
        return binary("sub", weights({1, shape(x)[1], 1, 1}), x);
      case 3:
        return mean(x, below(4));
      case 4:
        return below(2) == 0 ? softmax(x, below(4)) : layer_norm(x, below(4));
      case 5:
        return map("in0 pos2 cast(1) add(0,2)", {x});
      case 6:
      case 7:
        return per_channel(any_fn(), x, below(2) == 0 ? 1 : below(4));
      default:
        return binary(any_fn(), x, partner(x));
    }
  }

  NodeId movement(NodeId x) {
    Shape s = shape(x);
    const int axis = below(2) == 0 ? 1 : below(4);
    const int start = below(s[axis]);
    std::vector<int> order = {0, 1, 2, 3};
    for (int i = 1; i < 4; ++i) std::swap(order[i], order[below(i + 1)]);
    switch (below(9)) {
      case 0:
        return transpose(x, order);
      case 1:
        return transpose(arithmetic(transpose(x, order)), passes::inverse_of(order));
      case 2:
        return reshape(
            x, below(2) == 0 ? passes::permuted(s, order).fixed() : Shape{s[0], s[1], 1, s[2] * s[3]});
      case 3:
        return slice(x, axis, start, 1 + below(s[axis] - start));
      case 4:
        return below(2) == 0 ? slice(x, axis, start, start / 2 + 1, -2) : slice(x, axis, start, 3, 0);
      case 5:
        return concat({slice(x, axis, 0, start), slice(x, axis, start, s[axis] - start), partner(x, axis)},
                      axis);
      case 6:
        return concat({x, partner(x, axis)}, axis);
      default:
        return s[1] % 2 == 0 ? shuffle(x, 2) : shuffle(concat({x, conv(x, s[1])}), 2);
    }
  }

  std::mt19937 random_;
  std::vector<NodeId> values_;
};

TEST(RandomPasses, OptimisingKeepsTheMeaning) {
  for (unsigned seed = 0; seed < 1500 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    checked_optimise(RandomGraph(seed).graph);
  }
}

}  // namespace
}  // namespace graph_tune
