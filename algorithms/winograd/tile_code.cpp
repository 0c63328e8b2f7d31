#include "algorithms/winograd/tile_code.h"

#include "algorithms/winograd/bands.h"
#include "algorithms/winograd/linear_map.h"
#include "algorithms/winograd/winograd.h"
#include "codegen/integers.h"
#include "codegen/sliding.h"
#include "codegen/vectors.h"

namespace graph_tune::winograd {

using namespace emit;

namespace {

PatchAxis patch_axis(const WindowAxis& window, int tile, Index first_output, Index end_output, Index extent) {
  const Index zero = extent.constant(0);
  const Index length = zero + ((tile - 1) * window.stride + window.size);
  const Index start = first_output * window.stride - window.pad;
  const Index begin = min(max(zero - start, zero), length);
  return {start, begin, max(begin, min(extent - start, length)), min(end_output - first_output, zero + tile)};
}

// Rows that only outputs past the call's end would read count as padding: a chain has not made them yet.
Index rows_at_hand(Builder& k, const Slide& slide, const Arguments& arguments) {
  const Index needed =
      (k.index(arguments.slide.rows.end) - 1) * slide.rows.stride + (slide.rows.size - slide.rows.pad);
  return min(needed, k.index(slide.input_height));
}

}  // namespace

Value load_word(Builder& k, Address address) { return k.ir().CreateLoad(address.element, address.pointer); }
void store_word(Builder& k, Value value, Address address) { k.ir().CreateStore(value, address.pointer); }

void for_each_tile(Builder& k, const Tiles& tiles, const Arguments& arguments, Address scratch,
                   llvm::function_ref<void(const TilePlace&)> body) {
  const Extent across = ceil_div(tiles.slide.width, tiles.tile_w);
  const Index first = k.index(arguments.tiles.begin);
  k.loop(first, k.index(arguments.tiles.end), [&](Index tile) {
    const Address record =
        k.address(arguments.records, DType::kFloat32) + (tile - first) * record_words(tiles);
    body({k.index(arguments.slide.rows.begin) + tile / across * tiles.tile_h, tile % across,
          scratch + (tile - first) * arguments.tile_step,
          Address{record.ir, record.pointer, k.ir().getInt32Ty()} + kStateWord, record});
  });
}

void for_each_vector(Builder& k, const Tiles& tiles, const Arguments& arguments,
                     llvm::function_ref<void(Index, int)> body) {
  for_each_block(k, arguments.vectors, tiles.channels, k.lanes(),
                 [&](Index vector, int lanes) { body(vector * k.lanes(), lanes); });
}

void clear_padded_planes(Builder& k, const Tiles& tiles, const Arguments& arguments, Address tile) {
  if (!tiles.slide.has_planes) return;
  k.repeat(rows_of(tiles.vertical) * rows_of(tiles.horizontal), [&](Index position) {
    const Address to = tile + position * arguments.position_step;
    const auto clear = [&](Index vector) { store(k, k.splat(0), to + vector * k.lanes()); };
    k.loop(k.zero(), k.index(arguments.vectors.begin), clear);
    k.loop(k.index(arguments.vectors.end), k.index(ceil_div(tiles.channels, k.lanes())), clear);
  });
}

Patch::Patch(Builder& k, const Tiles& tiles, const Arguments& arguments, const Access& input,
             const TilePlace& tile)
    : rows(patch_axis(tiles.slide.rows, tiles.tile_h, tile.row, k.index(arguments.slide.rows.end),
                      rows_at_hand(k, tiles.slide, arguments))),
      columns(patch_axis(tiles.slide.columns, tiles.tile_w, tile.column * tiles.tile_w,
                         k.index(tiles.slide.width), k.index(tiles.slide.input_width))),
      k_(k),
      tiles_(tiles),
      arguments_(arguments),
      input_(input),
      corner_(k.address(arguments.images[0], input.dtype) + columns.start * input.pixel) {}

Address Patch::at(Index row) const {
  return corner_ + ring_row(arguments_.slide, rows.start + row) * input_.row;
}

Index Patch::channel_offset(Index channel) const {
  if (tiles_.planes == 1) return offset_of(input_.channel, channel);
  const int64_t depth = tiles_.channels / tiles_.planes;
  return channel / depth * tiles_.slide.plane_step + offset_of(input_.channel, channel % depth);
}

Value Patch::load(Address pixel, Index channel, int lanes) const {
  const Value stored = emit::load(k_, pixel + channel_offset(channel), input_.channel, lanes);
  return convert(k_, stored, input_.dtype, kComputed);
}

Values load_line(Builder& k, Address address, int64_t step, int64_t count) {
  return load_pixels(k, address, {1}, k.lanes(), {step}, static_cast<int>(count));
}

void transform_to(Builder& k, const Matrix& matrix, const Values& values, Address to, Index step) {
  apply_matrix(k, matrix, values, [&](Value value) {
    store(k, value, to);
    to = to + step;
  });
}

void for_each_position(Builder& k, const Tiles& tiles, const Arguments& arguments, Address half_done,
                       Address to, llvm::function_ref<void(const Values&, Address, Index)> write) {
  const int64_t across = rows_of(tiles.horizontal);
  const Index position_step = k.index(arguments.position_step);
  const Index row_step = position_step * across;
  k.repeat(across, [&](Index position) {
    write(load_line(k, half_done + position * k.lanes(), across * k.lanes(), columns_of(tiles.vertical)),
          to + position * position_step, row_step);
  });
}

}  // namespace graph_tune::winograd
