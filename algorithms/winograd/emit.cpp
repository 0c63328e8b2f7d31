// Winograd's input and output transforms. Each works on one tile and one vector of channels at a time, along
// one axis into a small array on the stack, and from there along the other.
#include "algorithms/winograd/bands.h"
#include "algorithms/winograd/linear_map.h"
#include "algorithms/winograd/tile_code.h"
#include "algorithms/winograd/winograd.h"
#include "codegen/finish.h"
#include "codegen/integers.h"
#include "codegen/vectors.h"

namespace graph_tune::winograd {
namespace {

using namespace emit;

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

// Adds the squares of the values, of which null ones are zeros.
void add_squares(Builder& k, const Values& values, const Variable& total) {
  Value sum = nullptr;
  for (const Value value : values) {
    if (value != nullptr) sum = sum != nullptr ? k.fma(value, value, sum) : k.ir().CreateFMul(value, value);
  }
  if (sum != nullptr) total.set(k.ir().CreateFAdd(total.get(), sum));
}

}  // namespace

void InputSpec::emit(Builder& k) const {
  const Slide& slide = tiles.slide;
  const auto arguments = k.arguments(Arguments{.images = {Pointer{}}});
  const Address scratch = k.address(arguments.scratch, transformed);
  const int64_t patch_rows = columns_of(tiles.vertical);
  const int64_t patch_columns = columns_of(tiles.horizontal);
  const int64_t across = rows_of(tiles.horizontal);
  const int64_t line = across * k.lanes();
  const int64_t tile_stride = tiles.tile_w * slide.columns.stride;
  const Address half_done = k.stack_floats(patch_rows * line);  // [row of the patch][position across]
  const bool has_bands = tiles.band_ratio > 0;
  const auto inside = [&](int64_t column) {
    return steps_inside(column * tile_stride - slide.columns.pad, 1, patch_columns,
                        slide.input_width.fixed());
  };

  for_each_tile(k, tiles, arguments, scratch, [&](const TilePlace& tile) {
    const Patch patch(k, tiles, arguments, input, tile);
    const auto clear = [&](Index row) {
      store_pixels(k, Values(across, k.splat(0)), half_done + row * line, {1}, k.lanes(), k.lanes());
    };
    k.loop(k.zero(), patch.rows.begin, clear);
    k.loop(patch.rows.end, k.index(patch_rows), clear);
    clear_padded_planes(k, tiles, arguments, tile.scratch);
    const Variable energy = k.variable(k.splat(0));

    for_each_vector(k, tiles, arguments, [&](Index channel, int lanes) {
      const Index channel_offset = patch.channel_offset(channel);
      const Variable squares = k.variable(k.splat(0));
      const auto for_each_row = [&](llvm::function_ref<Values(Address)> load_row) {
        k.loop(patch.rows.begin, patch.rows.end, [&](Index row) {
          const Values values = load_row(patch.at(row) + channel_offset);
          if (has_bands) add_squares(k, values, squares);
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
      const Index left = patch.columns.start;
      // Each column that lies outside reads the nearest one inside, and is then cleared.
      const auto read_at_border = [&] {
        for_each_row([&](Address start) {
          Values values;
          for (int64_t column = 0; column < patch_columns; ++column) {
            const Index nearest = min(max(left + column, k.zero()), k.index(slide.input_width - 1)) - left;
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
      if (has_bands) {
        const Value factor = load(k, k.address(arguments.channel_factors, kComputed) + channel);
        const Value counted = k.ir().CreateSelect(lane_mask(k, lanes), squares.get(), k.splat(0));
        energy.set(k.fma(counted, k.ir().CreateFMul(factor, factor), energy.get()));
      }
      for_each_position(k, tiles, arguments, half_done, tile.scratch + channel,
                        [&](const Values& values, Address to, Index step) {
                          if (transformed == kComputed)
                            return transform_to(k, tiles.vertical, values, to, step);
                          transform_to_words(k, tiles.vertical, values, scale, to, step);
                        });
    });
    if (!has_bands) return;
    const Value suspect = is_suspect(k, tiles, arguments, patch, energy.get());
    store_word(k, k.ir().CreateSelect(suspect, k.ir().getInt32(kSuspect), k.ir().getInt32(kOrdinary)),
               tile.state);
  });
  if (has_bands) k.set_status(runtime::kRepeatFromNext);
}

void OutputSpec::emit(Builder& k) const {
  llvm::IRBuilder<>& ir = k.ir();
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

  const auto write_tile = [&](const TilePlace& tile, Value is_ordinary) {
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
                                    llvm::function_ref<void(Index, const Values&)> write_row) {
        k.loop(rows.constant(0), rows, [&](Index row) {
          Values values;
          apply_matrix(k, {tiles.horizontal.begin(), tiles.horizontal.begin() + columns},
                       load_line(k, half_done + row * line, k.lanes(), across),
                       [&](Value value) { values.push_back(value); });
          write_row(row, values);
        });
      };
      const auto write = [&](Range columns) {
        for_each_row(columns.size(), [&](Index row, const Values& values) {
          const Finisher line_out = patch.at_row(row);
          line_out.store(values, lanes);
          line_out.look_ahead(tiles.tile_w, tiles.tile_w);
        });
      };
      const Index room = min(k.index(tiles.slide.width) - tile.column * tiles.tile_w, k.index(tiles.tile_w));
      // For a band's outputs, and for the end of a row whose width varies.
      const auto write_singly = [&] {
        const Address parked = k.stack_floats(int64_t{tiles.tile_w} * k.lanes());
        for_each_row(tiles.tile_w, [&](Index row, const Values& values) {
          store_pixels(k, values, parked, {1}, k.lanes(), k.lanes());
          k.loop(k.zero(), room, [&](Index x) {
            const Variable factor = k.variable(llvm::ConstantFP::get(ir.getFloatTy(), 1));
            k.when(ir.CreateNot(is_ordinary),
                   [&] { factor.set(load_word(k, tile.record + kFactorWords + (row * tiles.tile_w + x))); });
            k.when(ir.CreateFCmpUGE(factor.get(), llvm::ConstantFP::get(ir.getFloatTy(), 0)), [&] {
              // Adding 0 turns a sum of -0 into 0.
              const Value sum = k.fma(load(k, parked + x * k.lanes()),
                                      ir.CreateVectorSplat(k.lanes(), factor.get()), k.splat(0));
              patch.at_row(row).at_pixel(x).store(Values{sum}, lanes);
            });
          });
        });
      };
      if (!tiles.slide.width.is_fixed())
        return k.when(
            ir.CreateAnd(is_ordinary, room.equals(tiles.tile_w)), [&] { write({0, tiles.tile_w}); },
            write_singly);
      const int64_t columns = ceil_div(tiles.slide.width.fixed(), tiles.tile_w);
      k.when(is_ordinary, [&] { by_column(k, tile.column, 0, columns, inside, write); }, write_singly);
    });
  };
  for_each_tile(k, tiles, arguments, scratch, [&](const TilePlace& tile) {
    const Value state = tiles.band_ratio > 0 ? load_word(k, tile.state) : ir.getInt32(kOrdinary);
    k.when(ir.CreateICmpNE(state, ir.getInt32(kFinished)),
           [&] { write_tile(tile, ir.CreateICmpEQ(state, ir.getInt32(kOrdinary))); });
  });
}

}  // namespace graph_tune::winograd
