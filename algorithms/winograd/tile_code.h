// What the emitters of Winograd's kernels share: the walk over tiles, and the transform along one axis.
#pragma once

#include <array>

#include "algorithms/winograd/transforms.h"
#include "codegen/builder.h"

namespace graph_tune::winograd {

inline int64_t rows_of(const Matrix& matrix) { return static_cast<int64_t>(matrix.size()); }
inline int64_t columns_of(const Matrix& matrix) { return static_cast<int64_t>(matrix[0].size()); }

// A word of memory.
emit::Value load_word(emit::Builder& k, emit::Address address);
void store_word(emit::Builder& k, emit::Value value, emit::Address address);

struct TilePlace {
  emit::Index row;     // of the result
  emit::Index column;  // in tiles
  emit::Address scratch;
  emit::Address state;   // its record as integers; see bands.h
  emit::Address record;  // and as floats
};

void for_each_tile(emit::Builder& k, const Tiles& tiles, const Arguments& arguments, emit::Address scratch,
                   llvm::function_ref<void(const TilePlace&)> body);
// Runs body(first channel, its lanes).
void for_each_vector(emit::Builder& k, const Tiles& tiles, const Arguments& arguments,
                     llvm::function_ref<void(emit::Index, int)> body);

// Gives zeros to the channels of a transformed tile whose planes lie in the padding.
void clear_padded_planes(emit::Builder& k, const Tiles& tiles, const Arguments& arguments,
                         emit::Address tile);

// One axis of a patch, which is the input pixels that a tile reads.
struct PatchAxis {
  emit::Index start;  // in the image
  emit::Index begin;  // these two enclose the part of the patch that lies inside the image
  emit::Index end;
  emit::Index outputs;  // that the tile has inside the result
};

class Patch {
 public:
  Patch(emit::Builder& k, const Tiles& tiles, const Arguments& arguments, const Access& input,
        const TilePlace& tile);

  // Coordinates count from the patch's corner.
  emit::Address at(emit::Index row) const;
  emit::Address at(emit::Index row, emit::Index column) const { return at(row) + column * input_.pixel; }
  emit::Index channel_offset(emit::Index channel) const;
  // A vector of one pixel's channels, as floats.
  emit::Value load(emit::Address pixel, emit::Index channel, int lanes) const;

  PatchAxis rows;
  PatchAxis columns;

 private:
  emit::Builder& k_;
  const Tiles& tiles_;
  const Arguments& arguments_;
  const Access& input_;
  emit::Address corner_;
};

emit::Values load_line(emit::Builder& k, emit::Address address, int64_t step, int64_t count);
void transform_to(emit::Builder& k, const Matrix& matrix, const emit::Values& values, emit::Address to,
                  emit::Index step);

// `half_done` holds one vector of channels of a patch whose rows are transformed. For each position across,
// this runs write(its column of that, where its first position goes, the step to the next).
void for_each_position(emit::Builder& k, const Tiles& tiles, const Arguments& arguments,
                       emit::Address half_done, emit::Address to,
                       llvm::function_ref<void(const emit::Values&, emit::Address, emit::Index)> write);

// A quick test of whether a tile may need bands. It passes only tiles whose root mean square is within a
// quarter of the band ratio of every window's largest pixel.
// `energy` has in each lane the sum of the patch's squares, each times the square of its channel's factor.
emit::Value is_suspect(emit::Builder& k, const Tiles& tiles, const Arguments& arguments, const Patch& patch,
                       emit::Value energy);

}  // namespace graph_tune::winograd
