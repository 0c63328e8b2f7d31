// The operands of a convolution or a pool as batches of planes of rows of pixels, whatever their rank.
#pragma once

#include <array>
#include <vector>

#include "plan/lower/stage_code.h"

namespace graph_tune {

using Extents3 = std::array<int64_t, 3>;  // planes, rows, columns
using Window3 = std::array<WindowAxis, 3>;

// Missing outer axes get extent 1.
Extents3 spatial_extents(const Shape& shape);
Window3 full_window(const Window& window);

struct Images {
  Pointer origin;
  int64_t batch_step = 0;
  int64_t plane_step = 0;
  Access access;

  Pointer at(int64_t image, int64_t plane, int64_t row = 0) const {
    return advanced(origin, image * batch_step + plane * plane_step + row * access.row);
  }
  // All channels of some pixels of an image's first plane.
  Regions regions(int64_t image, Range rows, Range columns, int64_t channels) const;
};

Images images_of(const Bound& tensor);

// A window operation with bound operands.
struct Sliding {
  Window3 window;
  int64_t batch = 1;
  Extents3 input_extents{};
  Extents3 extents{};  // of the result
  Images input;
  std::vector<Images> finish;  // the result, then the epilogue's further inputs

  // Rows of the result, through all images and planes.
  int64_t all_rows() const { return batch * extents[0] * extents[1]; }
  Slide slide() const;
  Finish finish_spec(const Expr& epilogue) const;
};

// Packs the input and the epilogue's operands where they are constant.
Sliding bind_sliding(const BoundStage& stage, const Window& window, StepBuilder& step);

// What a windowed kernel's call for a strip starts from. The strip's `image` counts planes too.
struct SlideCall {
  Pointer input;  // at the first plane inside the image
  std::vector<Pointer> finish;
  std::vector<int64_t> integers;  // the SlideArguments
  int64_t first_plane = 0;        // the tap that `input` belongs to
};

SlideCall slide_call(const Sliding& sliding, const Strip& strip);

// Visits the strips that make up a share of all rows.
template <class Visit>
void for_each_strip(const Sliding& sliding, Share share, const Visit& visit) {
  for_each_line(share.of({0, sliding.all_rows()}), sliding.extents[1],
                [&](int64_t image, Range rows) { visit(Strip{image, rows}); });
}

}  // namespace graph_tune
