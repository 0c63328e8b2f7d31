// The operands of a convolution or a pool as batches of planes of rows of pixels, whatever their rank.
#pragma once

#include <array>
#include <vector>

#include "algorithms/lowering/stage_code.h"
#include "algorithms/scheduling/stage_facts.h"

namespace graph_tune {

struct Images {
  Pointer origin;
  Extent batch_step;
  Extent plane_step;
  Access access;

  Pointer at(const Extent& image, const Extent& plane, const Extent& row = 0) const {
    return origin + (image * batch_step + plane * plane_step + row * access.row);
  }
  // All channels of some pixels of an image's first plane.
  Regions regions(const Extent& image, Range rows, Range columns, int64_t channels) const;
};

Images images_of(const Bound& tensor);

// A window operation with bound operands.
struct Sliding {
  Window3 window;
  Extent batch = 1;
  std::array<Extent, 3> input_extents;  // planes, rows, columns
  std::array<Extent, 3> extents;        // of the result
  Images input;
  std::vector<Images> finish;  // the result, then the epilogue's further inputs

  bool is_signal() const { return extents[0] == 1 && extents[1] == 1; }
  Slide slide() const;
  Finish finish_spec(const Expr& epilogue) const;
};

// Packs the input and the epilogue's operands where they are constant. The schedule must have kLookahead.
Sliding bind_sliding(const BoundStage& stage, const Window& window, StepBuilder& step);

// What a windowed kernel's call for a strip starts from. The strip's `image` counts planes too.
struct SlideStart {
  Pointer input;  // at the first plane inside the image
  std::vector<Pointer> finish;
  SlideArguments arguments;
  Extent first_plane;  // the tap that `input` belongs to
};
SlideStart slide_start(const Sliding& sliding, const Strip& strip);

// Visits the strips that make up a share of the rows of all images and planes. Signals have one row each, so
// they are shared out in register tiles of `pixels` instead. A strip then has at most `block` of those,
// unless that is 0.
void for_each_strip(const Sliding& sliding, Share share, int pixels, int block, Task& task,
                    const std::function<void(const Strip&)>& visit);

}  // namespace graph_tune
