// Winograd's input and output transforms. Each works on one tile and one vector of channels at a time, along
// one axis into a small array on the stack, and from there along the other.
#include "algorithms/winograd/linear_map.h"
#include "algorithms/winograd/transforms.h"
#include "algorithms/winograd/winograd.h"
#include "codegen/finish.h"
#include "codegen/integers.h"
#include "codegen/sliding.h"
#include "codegen/vectors.h"

namespace graph_tune::winograd {
namespace {

using namespace emit;

int64_t rows_of(const Matrix& matrix) { return static_cast<int64_t>(matrix.size()); }
int64_t columns_of(const Matrix& matrix) { return static_cast<int64_t>(matrix[0].size()); }

struct TilePlace {
  Index row;     // of the result
  Index column;  // in tiles
  Address scratch;
};

void for_each_tile(Builder& k, const Tiles& tiles, const Arguments& arguments, Address scratch,
                   llvm::function_ref<void(const TilePlace&)> body) {
  const Extent across = ceil_div(tiles.slide.width, tiles.tile_w);
  const Index first = k.index(arguments.tiles.begin);
  k.loop(first, k.index(arguments.tiles.end), [&](Index tile) {
    body({k.index(arguments.slide.rows.begin) + tile / across * tiles.tile_h, tile % across,
          scratch + (tile - first) * arguments.tile_step});
  });
}

void for_each_vector(Builder& k, const Tiles& tiles, const Arguments& arguments,
                     llvm::function_ref<void(Index, int)> body) {
  for_each_block(k, arguments.vectors, tiles.channels, k.lanes(),
                 [&](Index vector, int lanes) { body(vector * k.lanes(), lanes); });
}

// Runs the code for a tile's column: body(range), with the range that `range_of` gives for it. Columns with
// equal ranges share their code.
void by_column(Builder& k, Index column, int64_t first, int64_t end,
               llvm::function_ref<Range(int64_t)> range_of, llvm::function_ref<void(Range)> body) {
  const Range range = range_of(first);
  int64_t next = first + 1;
  while (next < end && range_of(next) == range) ++next;
  if (next == end) return body(range);
  k.when(column < next, [&] { body(range); }, [&] { by_column(k, column, next, end, range_of, body); });
}

void transform_to(Builder& k, const Matrix& matrix, const Values& values, Address to, Index step) {
  apply_matrix(k, matrix, values, [&](Value value) {
    store(k, value, to);
    to = to + step;
  });
}

void transform_to_words(Builder& k, const Matrix& matrix, const Values& values, float scale, Address to,
                        Index step) {
  Values integers;
  apply_matrix(k, matrix, values, [&](Value value) {
    integers.push_back(nearest_integers(k, scale == 1 ? value : k.ir().CreateFMul(value, k.splat(scale))));
  });
  for (const Value words : saturate(k, integers, DType::kInt16)) {
    store(k, words, to);
    to = to + step;
  }
}

Values load_line(Builder& k, Address address, int64_t step, int64_t count) {
  return load_pixels(k, address, {1}, k.lanes(), {step}, static_cast<int>(count));
}

}  // namespace

void InputSpec::emit(Builder& k) const {
  const Slide& slide = tiles.slide;
  const auto arguments = k.arguments(Arguments{.images = {Pointer{}}});
  const Address image = k.address(arguments.images[0], input.dtype);
  const Address scratch = k.address(arguments.scratch, transformed);
  const int64_t patch_rows = columns_of(tiles.vertical);
  const int64_t patch_columns = columns_of(tiles.horizontal);
  const int64_t across = rows_of(tiles.horizontal);
  const int64_t line = across * k.lanes();
  const int64_t tile_stride = tiles.tile_w * slide.columns.stride;
  const Address half_done = k.stack_floats(patch_rows * line);  // [row of the patch][position across]
  const Index position_step = k.index(arguments.position_step);
  const Index row_step = position_step * across;
  const auto inside = [&](int64_t column) {
    return steps_inside(column * tile_stride - slide.columns.pad, 1, patch_columns,
                        slide.input_width.fixed());
  };

  for_each_tile(k, tiles, arguments, scratch, [&](const TilePlace& tile) {
    // Rows that only outputs past the call's end would read count as padding: a chain has not made them yet.
    const Index top = tile.row * slide.rows.stride - slide.rows.pad;
    const Index needed =
        (k.index(arguments.slide.rows.end) - 1) * slide.rows.stride + (slide.rows.size - slide.rows.pad);
    const Index zero = top.constant(0);
    const Index begin = min(max(zero - top, zero), k.index(patch_rows));
    const Index end = max(begin, min(min(needed, k.index(slide.input_height)) - top, k.index(patch_rows)));
    const auto clear = [&](Index row) {
      store_pixels(k, Values(across, k.splat(0)), half_done + row * line, {1}, k.lanes(), k.lanes());
    };
    k.loop(zero, begin, clear);
    k.loop(end, k.index(patch_rows), clear);
    const Address corner = image + (tile.column * tile_stride - slide.columns.pad) * input.pixel;

    for_each_vector(k, tiles, arguments, [&](Index channel, int lanes) {
      const Address patch = corner + offset_of(input.channel, channel);
      const auto for_each_row = [&](llvm::function_ref<Values(Address)> load_row) {
        k.loop(begin, end, [&](Index row) {
          const Values values = load_row(patch + ring_row(arguments.slide, top + row) * input.row);
          transform_to(k, tiles.horizontal, values, half_done + row * line, k.index(k.lanes()));
        });
      };
      const auto read = [&](Range columns) {
        for_each_row([&](Address start) {
          const Address from = start + columns.begin * input.pixel;
          Values values =
              load_pixels(k, from, input.channel, lanes, {input.pixel}, static_cast<int>(columns.size()));
          for (Value& value : values) value = convert(k, value, input.dtype, kComputed);
          if (input.look_ahead)
            prefetch_pixels(k, from + columns.size() * input.pixel, input.pixel, tile_stride);
          values.insert(values.begin(), columns.begin, nullptr);
          values.resize(patch_columns);
          return values;
        });
      };
      const Index left = tile.column * tile_stride - slide.columns.pad;
      // Each column that lies outside reads the nearest one inside, and is then cleared.
      const auto read_at_border = [&] {
        for_each_row([&](Address start) {
          Values values;
          for (int64_t column = 0; column < patch_columns; ++column) {
            const Index nearest = min(max(left + column, zero), k.index(slide.input_width - 1)) - left;
            const Value value = convert(k, load(k, start + nearest * input.pixel, input.channel, lanes),
                                        input.dtype, kComputed);
            values.push_back(k.ir().CreateSelect(nearest.equals(column), value, k.splat(0)));
          }
          return values;
        });
      };
      if (slide.width.is_fixed() && slide.input_width.is_fixed()) {
        by_column(k, tile.column, 0, ceil_div(slide.width.fixed(), tiles.tile_w), inside, read);
      } else {
        k.when(min(left, k.index(slide.input_width - patch_columns) - left) < 0, read_at_border,
               [&] { read({0, patch_columns}); });
      }
      k.repeat(across, [&](Index position) {
        const Values values = load_line(k, half_done + position * k.lanes(), line, patch_rows);
        const Address to = tile.scratch + channel + position * position_step;
        if (transformed == kComputed) return transform_to(k, tiles.vertical, values, to, row_step);
        transform_to_words(k, tiles.vertical, values, scale, to, row_step);
      });
    });
  });
}

void OutputSpec::emit(Builder& k) const {
  const auto arguments = k.arguments(Arguments{.images = std::vector<Pointer>(finish.operands.size())});
  const Address scratch = k.address(arguments.scratch, kComputed);
  const Finisher out(k, finish, arguments.images, false);
  const int64_t across = columns_of(tiles.horizontal);
  const int64_t line = across * k.lanes();
  const Address half_done = k.stack_floats(tiles.tile_h * line);  // [row of the tile][position across]
  const Index position_step = k.index(arguments.position_step);
  const Index row_step = position_step * across;
  const auto inside = [&](int64_t column) {
    return steps_inside(column * tiles.tile_w, 1, tiles.tile_w, tiles.slide.width.fixed());
  };

  for_each_tile(k, tiles, arguments, scratch, [&](const TilePlace& tile) {
    const Index rows = min(k.index(arguments.slide.rows.end) - tile.row, k.index(tiles.tile_h));
    const Finisher corner = out.at_row(tile.row).at_pixel(tile.column * tiles.tile_w);
    for_each_vector(k, tiles, arguments, [&](Index channel, int lanes) {
      k.repeat(across, [&](Index position) {
        Values values;
        Address from = tile.scratch + channel + position * position_step;
        for (int64_t i = 0; i < columns_of(tiles.vertical); ++i, from = from + row_step)
          values.push_back(load(k, from));
        transform_to(k, tiles.vertical, values, half_done + position * k.lanes(), k.index(line));
      });
      const Finisher patch = corner.at_channel(channel);
      const auto for_each_row = [&](int64_t columns,
                                    llvm::function_ref<void(const Finisher&, const Values&)> write_row) {
        k.loop(rows.constant(0), rows, [&](Index row) {
          Values values;
          apply_matrix(k, {tiles.horizontal.begin(), tiles.horizontal.begin() + columns},
                       load_line(k, half_done + row * line, k.lanes(), across),
                       [&](Value value) { values.push_back(value); });
          write_row(patch.at_row(row), values);
        });
      };
      const auto write = [&](Range columns) {
        for_each_row(columns.size(), [&](const Finisher& line_out, const Values& values) {
          line_out.store(values, lanes);
          line_out.look_ahead(tiles.tile_w, tiles.tile_w);
        });
      };
      if (tiles.slide.width.is_fixed())
        return by_column(k, tile.column, 0, ceil_div(tiles.slide.width.fixed(), tiles.tile_w), inside, write);
      const Index room = k.index(tiles.slide.width) - tile.column * tiles.tile_w;
      const auto write_at_border = [&] {
        const Address parked = k.stack_floats(int64_t{tiles.tile_w} * k.lanes());
        for_each_row(tiles.tile_w, [&](const Finisher& line_out, const Values& values) {
          store_pixels(k, values, parked, {1}, k.lanes(), k.lanes());
          k.loop(k.zero(), room, [&](Index x) {
            line_out.at_pixel(x).store(Values{load(k, parked + x * k.lanes())}, lanes);
          });
        });
      };
      k.when(room < tiles.tile_w, write_at_border, [&] { write({0, tiles.tile_w}); });
    });
  });
}

}  // namespace graph_tune::winograd
