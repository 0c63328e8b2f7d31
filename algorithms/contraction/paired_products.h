// The calls that multiply pixels by one matrix of paired weights: the packing of the pixels, then the
// products.
#pragma once

#include "algorithms/contraction/contraction.h"

namespace graph_tune {

class PairedProducts {
 public:
  // The spec has the strides of the input before it is packed. `packed` has room for a call's pixels.
  PairedProducts(const ContractSpec& spec, const Tiling& tiling, Pointer packed, StepBuilder& step);

  static Pointer add_scratch(const Extent& pixels, int64_t depth, StepBuilder& step);

  int64_t depth() const { return products_.spec().depth.fixed(); }
  Channels channels(Share share) const { return products_.channels(share); }

  // Packs the pixels from `input` on into these places.
  void pack(const Pointer& input, const Pointer& weights, const Interval& places, Task& task) const;
  // Of the first so many places. The pointer to the input is not used.
  void multiply(PerTensor<Pointer> pointers, const Extent& pixels, const Channels& channels,
                const Regions& ahead, Task& task);

  void finish() { products_.finish(); }

 private:
  int lanes_;
  int packing_kernel_;
  Pointer packed_;
  Contraction products_;
};

}  // namespace graph_tune
