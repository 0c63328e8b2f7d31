// Contractions without a window, in pairs. A block of pixels is packed into scratch memory and meets all
// weights from there, so its pixels may come from several rows of a strided input.
#include "algorithms/direct/direct.h"

#include "algorithms/contraction/pairs.h"

namespace graph_tune::direct {

namespace {

constexpr int64_t kLargestBlock = 128;  // register tiles, without a blocking; it bounds the scratch memory

ContractSpec reading_packed(ContractSpec spec, int lanes) {
  spec.input = {DType::kFloat32, 0, packed_pixel_size(spec.depth.fixed(), lanes), {1}};
  return spec;
}

class PairedCode : public StageCode {
 public:
  PairedCode(Pointwise pointwise, const ContractSpec& spec, const Tiling& tiling, StepBuilder& step)
      : pointwise_(std::move(pointwise)),
        input_(spec.input),
        depth_(spec.depth.fixed()),
        factors_(round_up(depth_, step.lanes())),
        block_((tiling.pixel_block > 0 ? tiling.pixel_block : kLargestBlock) * tiling.pixels),
        packed_(
            step.add_scratch(min(line_, block_) * packed_pixel_size(depth_, step.lanes()), DType::kFloat32)),
        packing_kernel_(step.add_kernel(
            make_kernel(PackPixelsSpec{depth_, input_, packed_pixel_size(depth_, step.lanes())}))),
        products_(reading_packed(spec, step.lanes()), tiling.unblocked(), 1, {}, step) {}

  void add_share(Share pixels, Share channels, Task& task) override {
    add(pixels.of(pointwise_.pixels_from(0)), channels, {}, task);
  }

  void add_strip(const Strip& strip, Task& task) override {
    add(pointwise_.pixels_of(strip), {}, strip, task);
  }

  void finish() override { products_.finish(); }

 private:
  void add(const Interval& pixels, Share channels, const Strip& strip, Task& task) {
    task.for_each_line(pixels, line_, [&](const Extent& line, const Interval& part) {
      const Extent start = line * line_;
      task.for_each_piece(part, block_, [&](const Interval& block) {
        PerTensor<Pointer> pointers = pointwise_.pointers_at(first_axis_, line, block.begin, strip);
        for_each_input({start + block.begin, start + block.end}, strip, task,
                       [&](const Pointer& input, const Interval& own) {
                         const Extent place = own.begin - start - block.begin;
                         task.call(
                             packing_kernel_,
                             PackPixelsArguments{input, pointers.weights,
                                                 packed_ + place * products_.spec().input.pixel, own.size()});
                       });
        const Interval next{start + block.end, start + min(part.end, block.end + block.size())};
        pointers.input = packed_;
        pointers.weights = pointers.weights + factors_;
        products_.add_line(std::move(pointers), block.size(), products_.channels(channels),
                           next.size() == 0 ? strip.ahead : regions_of_input(next, strip), task);
      });
    });
  }

  // Visits the parts of these pixels that the input steps through evenly.
  void for_each_input(const Interval& pixels, const Strip& strip, Task& task,
                      const std::function<void(const Pointer&, const Interval&)>& visit) const {
    task.for_each_line(pixels, input_line_, [&](const Extent& line, const Interval& part) {
      visit(pointwise_.pointers_at(first_input_axis_, line, part.begin, strip).input,
            {line * input_line_ + part.begin, line * input_line_ + part.end});
    });
  }

  Regions regions_of_input(const Interval& pixels, const Strip& strip) const {
    Regions regions;
    if (!Extents{pixels.begin, pixels.end, input_line_}.is_fixed()) return regions;
    Task unused;
    for_each_input(pixels, strip, unused, [&](const Pointer& input, const Interval& own) {
      std::vector<Run> box = runs_of(input_.channel, depth_);
      box.push_back({own.size(), input_.pixel});
      append(regions, regions_of(input, box));
    });
    return regions;
  }

  Pointwise pointwise_;
  int first_axis_ = pointwise_.first_axis_of_line(false);  // of a line of the result
  int first_input_axis_ = pointwise_.first_axis_of_line();
  Extent line_ = pointwise_.pixels_from(first_axis_);
  Extent input_line_ = pointwise_.pixels_from(first_input_axis_);
  Access input_;
  int64_t depth_;
  int64_t factors_;  // that lie before the weights
  int64_t block_;    // pixels
  Pointer packed_;
  int packing_kernel_;
  Contraction products_;
};

}  // namespace

std::unique_ptr<StageCode> lower_paired(Pointwise pointwise, const ContractSpec& spec, const Tiling& tiling,
                                        StepBuilder& step) {
  return std::make_unique<PairedCode>(std::move(pointwise), spec, tiling, step);
}

}  // namespace graph_tune::direct
