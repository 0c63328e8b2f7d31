#include "algorithms/contraction/paired_products.h"

namespace graph_tune {

namespace {

ContractSpec reading_packed(ContractSpec spec, int lanes) {
  spec.input = {DType::kFloat32, 0, packed_pixel_size(spec.depth.fixed(), lanes), {1}};
  return spec;
}

}  // namespace

PairedProducts::PairedProducts(const ContractSpec& spec, const Tiling& tiling, Pointer packed,
                               StepBuilder& step)
    : lanes_(step.lanes()),
      packing_kernel_(step.add_kernel(make_kernel(
          PackPixelsSpec{spec.depth.fixed(), spec.input, packed_pixel_size(spec.depth.fixed(), lanes_)}))),
      packed_(std::move(packed)),
      products_(reading_packed(spec, lanes_), tiling.unblocked(), 1, {}, step) {}

Pointer PairedProducts::add_scratch(const Extent& pixels, int64_t depth, StepBuilder& step) {
  return step.add_scratch(pixels * packed_pixel_size(depth, step.lanes()), DType::kFloat32);
}

void PairedProducts::pack(const Pointer& input, const Pointer& weights, const Interval& places,
                          Task& task) const {
  task.call(packing_kernel_,
            PackPixelsArguments{input, weights, packed_ + places.begin * products_.spec().input.pixel,
                                places.size()});
}

void PairedProducts::multiply(PerTensor<Pointer> pointers, const Extent& pixels, const Channels& channels,
                              const Regions& ahead, Task& task) {
  pointers.input = packed_;
  pointers.weights = pointers.weights + round_up(depth(), lanes_);
  products_.add_line(std::move(pointers), pixels, channels, ahead, task);
}

}  // namespace graph_tune
