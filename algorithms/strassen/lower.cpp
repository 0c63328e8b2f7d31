// A piece of one image's pixels is cut in two, so that the data has the quarters A11 to A22 and the result
// C11 to C22. Sums of weights are made ahead, four sums of data go to scratch memory, and all but one of the
// sums of products are made in epilogues. An odd piece has its middle pixel in both halves.
#include <fmt/format.h>

#include "algorithms/direct/direct.h"
#include "algorithms/map/map.h"
#include "algorithms/shared/knobs.h"
#include "algorithms/shared/paired_products.h"
#include "algorithms/strassen/strassen.h"

#include <fmt/ranges.h>
#include <numeric>

namespace graph_tune::strassen {
namespace {

// A matrix of pixels by channels.
struct Matrix {
  Pointer origin;
  Access access;
};

// The epilogue of a sum to which `addends` further inputs are added, numbered from `first` on.
Expr with_addends(const Expr& epilogue, int first, int addends) {
  Expr expr;
  int sum = expr.input(0);
  for (int i = 0; i < addends; ++i) sum = expr.apply(Fn::kAdd, sum, expr.input(first + i));
  std::vector<int> moved;
  for (Term term : epilogue.terms) {
    for (int& arg : term.args) arg = arg >= 0 ? moved[arg] : arg;
    const bool is_sum = term.fn == Fn::kInput && term.integer == 0;
    if (!is_sum) expr.terms.push_back(term);
    moved.push_back(is_sum ? sum : static_cast<int>(expr.terms.size()) - 1);
  }
  return expr;
}

class StrassenCode : public StageCode {
 public:
  StrassenCode(const BoundStage& stage, StepBuilder& step)
      : step_(step),
        tiling_(stage.schedule),
        lookahead_(stage.schedule[kLookahead]),
        is_plain_(stage.schedule[kLevels] == 0),
        epilogue_(*expression_of(stage.op)),
        channel_axis_(std::holds_alternative<op::Conv>(stage.op) ? 1 : stage.result.type.rank() - 1),
        depth_(stage.inputs[0].type.shape[channel_axis_] / 2),
        channels_(stage.result.type.shape[channel_axis_] / 2),
        tensors_{stage.inputs[0], stage.result} {
    for (size_t i = 2; i < stage.inputs.size(); ++i)
      tensors_.push_back(step.in_memory(stage.inputs[i], stage.layout));
    find_line(stage.result.geometry.extents);

    // By the signs of B11, B12, B21 and B22, in the order of their use.
    const std::vector<Signs> sums =
        is_plain_ ? std::vector<Signs>{{1, 0, 0, 0}, {0, 0, 1, 0}, {0, 1, 0, 0}, {0, 0, 0, 1}}
                  : std::vector<Signs>{{1, 0, 0, 0}, {0, 0, 1, 0},  {-1, 1, 0, 0}, {1, -1, 0, 1},
                                       {0, 0, 0, 1}, {0, -1, 0, 1}, {-1, 1, 1, -1}};
    for (const Signs& signs : sums) weights_.push_back(add_weights(stage.inputs[1].buffer.index, signs));
    const Extent most = ceil_div(piece() > 0 ? min(line_, piece()) : line_, is_plain_ ? 1 : 2);
    for (Matrix& matrix : sums_) matrix = add_scratch(is_plain_ ? 0 : most, depth_);
    if (tiling_.paired) packed_ = PairedProducts::add_scratch(most, depth_, step);
    for (Matrix& matrix : partial_) matrix = add_scratch(most, channels_);
  }

  void add_share(Share pixels, Share channels, Task& task) override {
    // A share starts at a whole block of channels.
    const int64_t grain = std::lcm(panel(), 16) / panel();
    const int64_t all = ceil_div(channels_, panel());
    const Range grains = channels.of(ceil_div(all, grain));
    const Range panels{grains.begin * grain, std::min(all, grains.end * grain)};
    if (panels.empty()) return;
    task.for_each_line(pixels.of(lines_ * line_), line_, [&](const Extent& line, const Interval& part) {
      task.for_each_piece(part, piece(), [&](const Interval& own) { add_piece(line, own, panels, task); });
    });
  }

  void finish() override {
    for (auto& [number, product] : products_) product.finish();
    for (auto& [number, product] : paired_) product.finish();
  }

 private:
  using Signs = std::array<int, 4>;
  using Matrices = std::vector<Matrix>;

  int64_t piece() const { return 2 * int64_t{tiling_.pixel_block} * tiling_.pixels; }
  int64_t panel() const { return int64_t{tiling_.vectors} * step_.lanes(); }

  // A line is the pixels of one image that every tensor steps through evenly.
  void find_line(const Extents& extents) {
    for (int axis = static_cast<int>(extents.size()) - 1; axis >= 0; --axis) {
      if (axis == channel_axis_ || extents[axis] == 1) continue;
      if (pixel_axis_ < 0 && axis > 0) pixel_axis_ = axis;
      const auto is_even = [&](const Bound& tensor) {
        return tensor.stride(axis).step == tensor.stride(pixel_axis_).step * line_;
      };
      if ((axis > 0 || (is_plain_ && pixel_axis_ >= 0)) && outer_axes_.empty() &&
          std::ranges::all_of(tensors_, is_even)) {
        line_ *= extents[axis];
      } else {
        outer_axes_.emplace_back(axis, extents[axis]);
        lines_ *= extents[axis];
      }
    }
  }

  ContractSpec product_spec() const {
    ContractSpec spec = tiled_spec(tiling_, DType::kFloat32, DType::kFloat32, step_.target());
    spec.depth = depth_;
    spec.channels = channels_;
    return spec;
  }

  Pointer add_weights(int operand, Signs signs) {
    // A sum lies as the weights do: a convolution's by output channel, and a matmul's by input channel.
    const bool by_output = channel_axis_ == 1;
    const int64_t rows = by_output ? channels_ : depth_;
    const int64_t columns = by_output ? depth_ : channels_;
    if (by_output) std::swap(signs[1], signs[2]);
    Packing packing =
        packed_weights({.channel_step = by_output ? depth_ : 1, .depth_step = by_output ? 1 : channels_},
                       product_spec(), step_.lanes());
    packing.key += fmt::format(" quarters {} of {}", fmt::join(signs, ","), operand);
    packing.fill = [=, pack = packing.fill](std::span<const Tensor> operands, std::byte* packed) {
      Tensor sum({DType::kFloat32, {rows, columns}});
      float* to = sum.values<float>().data();
      for (int64_t row = 0; row < rows; ++row) {
        const float* upper = operands[operand].values<float>().data() + row * 2 * columns;
        const float* lower = upper + rows * 2 * columns;
        for (int64_t i = 0; i < columns; ++i) {
          const std::array<double, 4> quarters = {upper[i], upper[columns + i], lower[i], lower[columns + i]};
          *to++ =
              static_cast<float>(std::inner_product(quarters.begin(), quarters.end(), signs.begin(), 0.0));
        }
      }
      pack({&sum, 1}, packed);
    };
    return step_.add_packing(std::move(packing), DType::kFloat32);
  }

  // A further cache line keeps its pixels in different sets.
  Matrix add_scratch(const Extent& pixels, int64_t channels) {
    const int64_t step = channels % 256 == 0 ? channels + 16 : channels;
    return {step_.add_scratch(pixels * step, DType::kFloat32), {DType::kFloat32, 0, step, {1}}};
  }

  Matrix part_of(const Bound& tensor, Extent line, const Extent& pixel, int64_t channel) const {
    const Extent pixel_step = pixel_axis_ < 0 ? 0 : tensor.stride(pixel_axis_).step;
    Extent offset = pixel * pixel_step + tensor.stride(channel_axis_).at(channel);
    for (const auto& [axis, extent] : outer_axes_) {
      offset += line % extent * tensor.stride(axis).step;
      line = line / extent;
    }
    const int flag = &tensor == tensors_.data() ? kLookAtInput : kLookAtResult;
    return {tensor.at(offset),
            {tensor.type.dtype, 0, pixel_step, tensor.stride(channel_axis_),
             (lookahead_ & flag) != 0 && pixel_step != 0}};
  }

  void add_piece(const Extent& line, const Interval& piece, Range panels, Task& task) {
    const Extent pixels = ceil_div(piece.size(), is_plain_ ? 1 : 2);
    const Extent starts[] = {piece.begin, piece.end - pixels};
    const auto a = [&](int row, int column) {
      return part_of(tensors_[0], line, starts[row - 1], (column - 1) * depth_);
    };
    // With the epilogue's inputs.
    const auto c = [&](int row, int column) {
      Matrices all;
      for (const Bound& tensor : std::span(tensors_).subspan(1))
        all.push_back(part_of(tensor, line, starts[row - 1], (column - 1) * channels_));
      return all;
    };
    int number = 0;
    const auto multiply = [&](const Matrix& data, const Matrices& result, const Expr& epilogue,
                              const Matrices& addends) {
      add_product(number++, data, result, epilogue, addends, pixels, panels, task);
    };
    const auto combine = [&](const Matrix& result, Fn fn, const Matrix& left, const Matrix& right) {
      Expr expr;
      const int first = expr.input(0);
      expr.apply(fn, first, expr.input(1));
      add_map(expr, {result, left, right}, pixels, {0, depth_}, task);
    };
    const auto& [s, t] = sums_;
    const auto& [x, y, z] = partial_;
    const Expr plain = identity_expr();

    multiply(a(1, 1), {x}, plain, {});
    multiply(a(1, 2), c(1, 1), epilogue_, {x});
    if (is_plain_) {
      multiply(a(1, 1), {x}, plain, {});
      return multiply(a(1, 2), c(1, 2), epilogue_, {x});
    }
    combine(s, Fn::kAdd, a(2, 1), a(2, 2));
    multiply(s, {y}, plain, {});
    combine(t, Fn::kSub, s, a(1, 1));
    multiply(t, {z}, plain, {x});
    combine(s, Fn::kSub, a(1, 2), t);
    multiply(s, c(1, 2), epilogue_, {z, y});
    combine(t, Fn::kSub, a(1, 1), a(2, 1));
    multiply(t, {x}, plain, {z});
    multiply(a(2, 2), c(2, 1), epilogue_, {x});

    Matrices last = c(2, 2);
    const Expr finish = with_addends(epilogue_, static_cast<int>(last.size()), 1);
    last.insert(last.begin() + 1, x);
    last.push_back(y);
    add_map(finish, last, pixels, {panels.begin * panel(), std::min(channels_, panels.end * panel())}, task);
  }

  void add_product(int number, const Matrix& data, Matrices finish, const Expr& epilogue,
                   const Matrices& addends, const Extent& pixels, Range panels, Task& task) {
    ContractSpec spec = product_spec();
    spec.input = data.access;
    spec.finish.epilogue =
        with_addends(epilogue, static_cast<int>(finish.size()), static_cast<int>(addends.size()));
    finish.insert(finish.end(), addends.begin(), addends.end());
    PerTensor<Pointer> pointers{data.origin, weights_[number]};
    for (const Matrix& matrix : finish) {
      spec.finish.operands.push_back(matrix.access);
      pointers.finish.push_back(matrix.origin);
    }
    if (tiling_.paired) {
      PairedProducts& product = paired_.try_emplace(number, spec, tiling_, packed_, step_).first->second;
      product.pack(pointers.input, pointers.weights, {0, pixels}, task);
      return product.multiply(std::move(pointers), pixels, {{0, 1}, panels}, {}, task);
    }
    Contraction& product =
        products_.try_emplace(number, std::move(spec), tiling_.unblocked(), 1, PerTensor<Extent>(), step_)
            .first->second;
    product.add_line(std::move(pointers), pixels, {{0, 1}, panels}, {}, task);
  }

  // The first matrix is the result. The kernel computes one pixel, and is repeated.
  void add_map(const Expr& expr, const Matrices& matrices, const Extent& pixels, Range channels, Task& task) {
    Space space{Extents{channels.size()}, {false}};
    map::Arguments arguments{.repeats = pixels};
    std::vector<Extent> steps;
    for (const auto& [origin, access] : matrices) {
      space.operands.push_back({{}, {access.channel}});
      arguments.tensors.push_back(origin + access.channel.at(channels.begin));
      steps.push_back(access.pixel);
    }
    constexpr int kVectorsOfATurn = 4;
    const Nest nest =
        make_nest(space, {Extents{0}, space.extents}, kVectorsOfATurn, step_.lanes(), Crossing::kNone);
    task.call(
        step_.add_kernel(make_kernel(map::Spec{nest, expr, static_cast<int>(matrices.size()) - 1, steps})),
        std::move(arguments));
  }

  StepBuilder& step_;
  Tiling tiling_;
  int lookahead_;
  bool is_plain_;
  Expr epilogue_;
  int channel_axis_;
  int64_t depth_;  // these two of a half
  int64_t channels_;
  std::vector<Bound> tensors_;  // the data, the result, and the epilogue's inputs
  int pixel_axis_ = -1;
  Extent line_ = 1;
  Extent lines_ = 1;
  std::vector<std::pair<int, Extent>> outer_axes_;  // the innermost first, with their extents
  std::vector<Pointer> weights_;
  std::array<Matrix, 2> sums_;
  std::array<Matrix, 3> partial_;
  std::map<int, Contraction> products_;
  Pointer packed_;  // these two in place of those, for pairs
  std::map<int, PairedProducts> paired_;
};

}  // namespace

std::unique_ptr<StageCode> lower(const BoundStage& stage, StepBuilder& step) {
  return std::make_unique<StrassenCode>(stage, step);
}

}  // namespace graph_tune::strassen
