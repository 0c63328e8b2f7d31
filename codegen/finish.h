// The end of a register tile: the epilogue, in registers, and the store.
#pragma once

#include <optional>

#include "codegen/builder.h"
#include "plan/kernel_spec.h"

namespace graph_tune::emit {

// Finished sums. They wait on the stack when the epilogue is long, since that needs the registers.
struct Sums {
  Values values;
  std::optional<Address> parked;
};

// The result and the epilogue's operands, at one place of the image.
class Finisher {
 public:
  // `pointers` are the arguments for the spec's operands. With `starts_from_bias`, the caller begins its sums
  // with bias(), which saves an addition.
  Finisher(Builder& k, const Finish& spec, const std::vector<Pointer>& pointers, bool starts_from_bias);

  Finisher at_row(Index row) const;
  Finisher at_pixel(Index pixel) const;
  Finisher at_channel(Index channel, int64_t delta = 0) const;
  // `steps` has each operand's stride between groups.
  Finisher at_group(Index group, const std::vector<Extent>& steps) const;

  // Zero if the epilogue has none.
  Value bias(const LaneCount& lanes) const;
  // For the operands that ask for it, prefetches `pixels` pixels that start `ahead` further on.
  void look_ahead(int64_t ahead, int64_t pixels) const;
  // A caller with more sums than it finishes at once holds them all first.
  Sums hold(const Values& sums) const;
  // Finishes one vector of `lanes` channels for each of some neighbouring pixels.
  void store(const Sums& sums, const LaneCount& lanes) const;
  void store(const Values& sums, const LaneCount& lanes) const { store(hold(sums), lanes); }

 private:
  template <class Offset>
  Finisher moved(const Offset& offset) const;
  // The values of the computed terms that all pixels share, and null for the others.
  Values shared_terms(const LaneCount& lanes) const;
  const Access& access(size_t operand) const { return spec_->operands[operand]; }

  Builder* k_;
  const Finish* spec_;
  std::vector<Address> addresses_;  // by the epilogue's input number; 0 is the result
  int sum_term_ = -1;               // the term that the sums stand for, if that is not input 0
  int bias_input_ = 0;
};

}  // namespace graph_tune::emit
