// The contraction kernel. A register tile holds pixels x vectors sums. For each input channel it loads the
// panel's weights once and broadcasts one input for each pixel, so the input may have any layout. This
// file has the loops; the arithmetic inside them is the spec's dot product.
#include "algorithms/contraction/dot_tile.h"
#include "codegen/integers.h"
#include "codegen/long_sums.h"
#include "codegen/sliding.h"
#include "codegen/stream.h"
#include "codegen/vectors.h"

namespace graph_tune::emit {
namespace {

// Up to this many steps of the innermost loop are spelled out: a first layer's 3 channels by 7 taps, say.
constexpr int64_t kSpelledOutSteps = 12;
// A 3x3 window over 512 channels. Up to here a sum of equal terms is off by 7e-5 at worst.
constexpr int64_t kLongestSum = 4608;

// The output channels that one tile computes, and their weights.
struct Panel {
  const ContractArguments& arguments;  // these two are of the whole call
  const Stream& stream;
  Index first_channel;
  std::vector<LaneCount> lanes;  // of each vector of results
  int64_t vectors = 0;           // of sums
  Address weights;
  Extent plane_step;  // these four are strides of the weights
  Extent row_step;
  Extent column_step;
  Extent depth_step;
  Variable ahead;  // the next weights to prefetch
};

// A turn of floats whose weights lie along the depth. They are transposed in registers, a square at a time.
void add_squares(const DotTile& tile, const Turn& turn) {
  Builder& k = tile.k;
  const Stride& channel = tile.spec.strides->channel;
  const auto count = static_cast<int>(turn.channels);
  for (int64_t v = 0; v < std::ssize(tile.sums); ++v) {
    const Values square =
        load_pixels(k, turn.weights + channel.at(v * k.lanes()), channel, tile.lanes[v], {1}, count);
    for (int c = 0; c < count; ++c) {
      const Value factors = convert(k, square[c], tile.spec.weights, DType::kFloat32);
      for (int64_t p = turn.pixels.begin; p < turn.pixels.end; ++p) {
        const Value data = tile.load_data(turn.input + (tile.spec.input.channel.at(c) + p * tile.pixel_step));
        tile.sums[v][p].set(k.fma(data, factors, tile.sums[v][p].get()));
      }
    }
  }
}

// Whether the tile adds the epilogue's bias itself, which saves an addition.
bool adds_bias(const ContractSpec& spec) { return spec.spread == 1 && spec.dot.sums_floats(); }

class Tile {
 public:
  Tile(Builder& k, const ContractSpec& spec, const Panel& panel, const Finisher& out, int pixels)
      : k_(k),
        spec_(spec),
        panel_(panel),
        tile_{k, spec, spec.input.pixel * (spec.window ? spec.window->slide.columns.stride : 1),
              panel.depth_step, panel.lanes} {
    panel.stream.start_tile();
    for (size_t v = 0; v < panel.lanes.size(); ++v) {
      tile_.outs.push_back(out.at_channel(panel.first_channel, static_cast<int64_t>(v) * k.lanes()));
      if (v * k.lanes() % 16 == 0 || v + 1 == panel.lanes.size()) tile_.outs.back().look_ahead(0, pixels);
    }
    std::vector<Variable> all;
    for (int64_t v = 0; v < panel.vectors; ++v) {
      const Value start = adds_bias(spec) && spec.dot.finish == nullptr ? tile_.outs[v].bias(panel.lanes[v])
                                                                        : k.zeros(spec.dot.sums);
      for (int p = 0; p < pixels; ++p) all.push_back(k.variable(start));
      tile_.sums.emplace_back(all.end() - pixels, all.end());
    }
    const Extent terms = spec.taps() * min(spec.depth, kMaxElements) / spec.spread;
    long_sums_.emplace(k, all, spec.dot.sums_floats() ? terms.most() : 0, kLongestSum);
  }

  // Adds one tap, over all input channels, to these pixels.
  void add_tap(Address input, Address weights, Range pixels) {
    tile_.tap = {input, weights, 0, pixels};
    if (spec_.dot.start_tap != nullptr) spec_.dot.start_tap(tile_);
    if (spec_.dot.header_rows > 0) weights = weights + spec_.dot.header_rows * panel_.depth_step;
    if (spec_.depth.most() <= std::max(spec_.unroll, 4) * spec_.run() && spec_.depth.is_fixed())
      return add_channels(input, weights, spec_.padded_depth(), pixels);
    const Variable from = k_.variable(input.pointer);
    const Variable by = k_.variable(weights.pointer);
    if (!spec_.depth.is_fixed() || !panel_.depth_step.is_fixed()) {
      const auto add_turns = [&](const Extent& turns, int64_t channels) {
        const Index input_step = k_.index(channels * spec_.input.channel.step);
        const Index weights_step = k_.index(channels * panel_.depth_step);
        k_.repeat(turns, [&](Index) {
          add_channels(input.with(from.get()), weights.with(by.get()), channels, pixels);
          from.set((input.with(from.get()) + input_step).pointer);
          by.set((weights.with(by.get()) + weights_step).pointer);
        });
      };
      if (spec_.input.channel.block > 0) return add_channels(input, weights, spec_.depth.fixed(), pixels);
      add_turns(spec_.depth / whole_turn(), whole_turn());
      return add_turns(spec_.depth % whole_turn(), 1);
    }
    const auto add = [&](int64_t depth) { add_run(from, by, input, weights, depth, pixels); };
    const int block = spec_.input.channel.block;
    if (block == 0) return add(spec_.padded_depth());
    k_.repeat(spec_.depth / block, [&](Index) {
      if (spec_.input.look_ahead)
        prefetch_pixels(k_, input.with(from.get()) + pixels.end * tile_.pixel_step, tile_.pixel_step,
                        pixels.size());
      add(block);
      from.set((input.with(from.get()) + (spec_.input.channel.block_step - block)).pointer);
    });
    add(spec_.depth.fixed() % block);
  }

  // Adds one row of the window. Taps that reach the same pixels share a loop.
  void add_row(Address input, Address weights, const RowTile& tile) {
    const Extent tap_step = spec_.input.pixel * spec_.window->slide.columns.dilation;
    const auto add = [&](Index tap, Range pixels) {
      add_tap(input + tap * tap_step, weights + tap * panel_.column_step, pixels);
    };
    if (tile.taps) k_.loop(tile.taps->first, tile.taps->second, [&](Index tap) { add(tap, {0, 1}); });
    const std::vector<Range>& inside = tile.inside;
    for (int64_t tap = 0, end = 0; std::cmp_less(tap, inside.size()); tap = end) {
      while (std::cmp_less(end, inside.size()) && inside[end] == inside[tap]) ++end;
      if (inside[tap].empty()) continue;
      if ((end - tap) * spec_.depth.fixed() > kSpelledOutSteps * spec_.run()) {
        k_.loop({tap, end}, [&](Index at) { add(at, inside[tap]); });
      } else {
        for (int64_t at = tap; at < end; ++at) add(k_.index(at), inside[tap]);
      }
    }
  }

  void finish() const {
    long_sums_->finish();
    for (int64_t v = 0; spec_.dot.finish != nullptr && v < panel_.vectors; ++v) spec_.dot.finish(tile_, v);
    std::vector<Values> results(tile_.outs.size());  // by vector, then pixel
    for (size_t p = 0; p < tile_.sums[0].size(); ++p) {
      Values sums;
      for (const std::vector<Variable>& vector : tile_.sums) sums.push_back(vector[p].get());
      sums = add_neighbours(k_, sums, spec_.spread);
      for (size_t v = 0; v < results.size(); ++v) results[v].push_back(sums[v]);
    }
    std::vector<Sums> held;
    held.reserve(results.size());
    for (size_t v = 0; v < results.size(); ++v) held.push_back(tile_.outs[v].hold(results[v]));
    for (size_t v = 0; v < held.size(); ++v) tile_.outs[v].store(held[v], panel_.lanes[v]);
  }

 private:
  // The input channels of one turn of the innermost loop.
  int64_t whole_turn() const { return reads_across() ? k_.lanes() : int64_t{spec_.unroll} * spec_.run(); }

  // Adds input channels that lie evenly, and moves both cursors past them.
  void add_run(const Variable& from, const Variable& by, Address input, Address weights, int64_t depth,
               Range pixels) {
    const int64_t turn = std::min(whole_turn(), depth);
    if (depth == 0) return;
    k_.advance(by, spec_.rows_of(turn) * panel_.depth_step.fixed() * weights.element_bytes(), depth / turn,
               [&] {
                 const Address at = input.with(from.get());
                 add_channels(at, weights.with(by.get()), turn, pixels);
                 from.set((at + turn * spec_.input.channel.step).pointer);
               });
    add_channels(input.with(from.get()), weights.with(by.get()), depth % turn, pixels);
    from.set((input.with(from.get()) + depth % turn * spec_.input.channel.step).pointer);
    by.set((weights.with(by.get()) + spec_.rows_of(depth % turn) * panel_.depth_step).pointer);
  }

  // Whether the weights lie along the depth, as the keys of attention do.
  bool reads_across() const {
    return spec_.strides && spec_.dot.sums_floats() && panel_.depth_step == 1 &&
           spec_.strides->channel.has_gaps();
  }

  // A tile of one row reads each weight once, and so waits for memory.
  void prefetch_own_panel(Address weights, int64_t count) const {
    constexpr int64_t kBytesAhead = 2048;  // in all sections together
    const int64_t line = 64 / weights.element_bytes();
    prefetch_sections(weights + ceil_div(kBytesAhead / 64, sections_) * line,
                      ceil_div(spec_.rows_of(count) * panel_.depth_step.fixed(), line));
  }

  void prefetch_next_panel() const {
    const Address next = panel_.weights.with(panel_.ahead.get());
    prefetch_sections(next, ceil_div(spec_.prefetch, sections_));
    panel_.ahead.set(k_.ir().CreatePtrAdd(next.pointer, prefetch_step_.value));
  }

  void prefetch_sections(Address row, int64_t lines) const {
    for (int64_t v = 0; v < sections_; ++v) prefetch_lines(k_, tile_.part_of(row, v, 1), lines);
  }

  void add_channels(Address input, Address weights, int64_t count, Range pixels) {
    const bool is_lone_row = tile_.sums[0].size() == 1 && !spec_.window && !spec_.strides;
    if (is_lone_row) prefetch_own_panel(weights, count);
    if (count == whole_turn() && spec_.prefetch > 0 && !is_lone_row) prefetch_next_panel();
    if (count >= whole_turn() || count == spec_.depth) panel_.stream.turn();
    (reads_across() ? add_squares : spec_.dot.add_turn)(tile_, {input, weights, count, pixels});
    long_sums_->added(count / spec_.spread);
  }

  Builder& k_;
  const ContractSpec& spec_;
  const Panel& panel_;
  DotTile tile_;
  int64_t sections_ = spec_.sections_read(panel_.vectors);
  Index prefetch_step_ = k_.index(panel_.arguments.prefetch_step);
  std::optional<LongSums> long_sums_;
};

Panel make_panel(Builder& k, const ContractSpec& spec, const ContractArguments& arguments,
                 const Stream& stream, Address weights, Index first_channel, const LaneCount& count) {
  const int64_t channels = count.most;
  Panel panel{arguments, stream, first_channel, in_vectors(k, count)};
  panel.vectors = ceil_div(channels * spec.spread, k.lanes());
  const ContractWindow window = spec.window.value_or(ContractWindow());
  if (spec.strides) {
    panel.depth_step = spec.strides->depth;
    panel.column_step = spec.strides->column;
    panel.row_step = spec.strides->row;
    panel.plane_step = spec.strides->plane;
    panel.weights = weights + panel.first_channel * spec.strides->channel.step;
  } else {
    panel.depth_step = spec.sections > 0 ? k.lanes() : round_up(channels, k.lanes() / spec.spread);
    panel.column_step = panel.depth_step * spec.packed_rows();
    panel.row_step = panel.column_step * window.slide.columns.size;
    panel.plane_step = panel.row_step * window.slide.rows.size;
    panel.weights = weights + spec.packed_offset(first_channel, window.taps(), k.lanes());
  }
  const Address next =
      spec.sections > 0 ? weights + spec.packed_offset(first_channel + spec.vectors * k.lanes(), 1, k.lanes())
                        : panel.weights + panel.plane_step * window.planes;
  panel.ahead = k.variable(next.pointer);
  if (window.slide.has_planes) panel.weights = panel.weights + arguments.first_plane * panel.plane_step;
  return panel;
}

// A first layer reads a few planes that nothing has brought into the cache, in pieces too short for the
// hardware to follow. This asks for what the tile below will be the first to read.
void look_down(Builder& k, const ContractSpec& spec, Address corner, Index first_row, int pixels) {
  const WindowAxis& rows = spec.window->slide.rows;
  if (!spec.input.look_ahead || spec.input.pixel != 1 || spec.depth.fixed() > 4 || rows.stride > 4) return;
  const Address below = corner + (first_row + ((rows.size - 1) * rows.dilation + 1)) * spec.input.row;
  for (int64_t c = 0; c < spec.depth.fixed(); ++c) {
    for (int64_t row = 0; row < rows.stride; ++row) {
      for (int64_t x = 0; x < pixels * spec.window->slide.columns.stride; x += 64 / corner.element_bytes())
        k.prefetch(below + (spec.input.channel.at(c) + row * spec.input.row + x));
    }
  }
}

void emit_row(Builder& k, const ContractSpec& spec, const Panel& panel, Address input, const Finisher& out,
              Index row) {
  const Slide& slide = spec.window->slide;
  const RowTaps taps = row_taps(k, slide, row);
  const Finisher row_out = out.at_row(row);
  for_each_row_tile(k, slide, panel.arguments.slide, spec.widths[0], [&](const RowTile& place) {
    const Address corner = input + (place.x * slide.columns.stride - slide.columns.pad) * spec.input.pixel;
    look_down(k, spec, corner, taps.first_row, place.pixels);
    Tile tile(k, spec, panel, row_out.at_pixel(place.x), place.pixels);
    for_each_tap_row(k, slide, panel.arguments.slide, taps, spec.input.row,
                     [&](Index plane, Index tap, Index offset) {
                       tile.add_row(k.in_register(corner + offset),
                                    panel.weights + (plane * panel.plane_step + tap * panel.row_step), place);
                     });
    tile.finish();
  });
}

// The pixels of a line's chunk that tiles of one width cover.
struct Span {
  int width;
  Index begin;
  Index end;
};

std::vector<Span> spans_of(Builder& k, const ContractSpec& spec, const LineArguments& line, Index begin,
                           Index end) {
  const Index wide = k.index(line.wide_width);
  const Index full_tiles = k.index(line.full_tiles);
  const Index wide_tiles = k.index(line.wide_tiles);
  const auto choose = [&](Value condition, Index a, Index b) {
    return k.index(k.ir().CreateSelect(condition, a.value, b.value));
  };
  // The first pixel of a tile, or of the nearest in the chunk.
  const auto start_of = [&](Index tile) {
    tile = min(max(tile, begin), end);
    return min(tile, full_tiles) * (k.index(spec.widths[0]) - wide) + tile * wide -
           max(tile - wide_tiles, k.zero());
  };
  const std::array starts = {start_of(begin), start_of(full_tiles), start_of(wide_tiles), start_of(end)};
  std::vector<Span> spans;
  for (const int width : spec.widths) {
    const Value is_wide = wide.equals(width);
    const Index first = width == spec.widths[0] ? starts[0] : choose(is_wide, starts[1], starts[2]);
    const Index otherwise = width == spec.widths[0] ? starts[1] : first;
    spans.push_back(
        {width, first, choose(is_wide, starts[2], choose(wide.equals(width + 1), starts[3], otherwise))});
  }
  return spans;
}

void emit_line(Builder& k, const ContractSpec& spec, const Panel& panel, Address input, const Finisher& out,
               const std::vector<Span>& spans) {
  for (const Span& span : spans) {
    k.loop(span.begin, span.end, k.index(span.width), [&](Index x) {
      Tile tile(k, spec, panel, out.at_pixel(x), span.width);
      tile.add_tap(input + x * spec.input.pixel, panel.weights, {0, span.width});
      tile.finish();
    });
  }
}

// Runs body(first channel, channels). Where those vary, what whole panels leave goes a vector at a time.
void for_each_panel(Builder& k, const ContractSpec& spec, const Interval& panels,
                    llvm::function_ref<void(Index, const LaneCount&)> body) {
  const int width = spec.vectors * k.lanes();
  if (spec.channels.is_fixed())
    return for_each_block(k, panels, spec.channels.fixed(), width,
                          [&](Index number, int count) { body(number * width, count); });
  const Index whole = k.index(spec.channels / width);
  const Index end = min(k.index(panels.end) * width, k.index(spec.channels));
  k.loop(k.index(panels.begin), min(k.index(panels.end), whole),
         [&](Index number) { body(number * width, width); });
  k.loop(whole * width, end, k.index(k.lanes()),
         [&](Index first) { body(first, {k.lanes(), min(end - first, k.index(k.lanes()))}); });
}

void emit_contraction(Builder& k, const ContractSpec& spec) {
  const size_t finished = spec.finish.operands.size();
  const auto arguments =
      k.arguments(ContractArguments{.pointers = {.finish = std::vector<Pointer>(finished)},
                                    .group_steps = {.finish = std::vector<Extent>(finished)},
                                    .prefetches = std::vector<Prefetch>(2)});
  const Address input = k.address(arguments.pointers.input, spec.input.dtype);
  const Address weights = k.address(arguments.pointers.weights, spec.weights);
  const Finisher out(k, spec.finish, arguments.pointers.finish, adds_bias(spec));
  const Stream stream(k, arguments.prefetches, spec.stream);
  const Interval units = spec.window ? arguments.slide.rows : Interval{0, arguments.line.tiles};
  const Index limit = k.index(units.end);
  const Index chunk = k.index(arguments.chunk);
  k.loop(k.index(units.begin), limit, chunk, [&](Index begin) {
    const Index end = min(begin + chunk, limit);
    const std::vector<Span> spans =
        spec.window ? std::vector<Span>() : spans_of(k, spec, arguments.line, begin, end);
    k.repeat(arguments.groups, [&](Index group) {
      const Address group_input = input + group * arguments.group_steps.input;
      const Address group_weights = weights + group * arguments.group_steps.weights;
      const Finisher group_out = out.at_group(group, arguments.group_steps.finish);
      const auto emit_panel = [&](Index first_channel, const LaneCount& channels) {
        const Panel panel = make_panel(k, spec, arguments, stream, group_weights, first_channel, channels);
        if (!spec.window) return emit_line(k, spec, panel, group_input, group_out, spans);
        k.loop(begin, end, [&](Index row) { emit_row(k, spec, panel, group_input, group_out, row); });
      };
      for_each_panel(k, spec, arguments.panels, emit_panel);
    });
  });
}

}  // namespace

Address DotTile::part_of(Address row, int64_t vector, int elements) const {
  return row + vector * (spec.sections > 0 ? spec.section_step(k.lanes()) : int64_t{elements} * k.lanes());
}

Value DotTile::load_weights(Address row, int64_t vector) const {
  const int width = k.lanes() * spec.dot.depth;
  const Value stored = spec.strides ? load(k, row + spec.strides->channel.at(vector * k.lanes()),
                                           spec.strides->channel, lanes[vector])
                                    : load_whole(k, part_of(row, vector, spec.dot.depth), width);
  return convert(k, stored, spec.weights, spec.dot.weights);
}

Value DotTile::load_data(Address input) const {
  const Value stored = spec.dot.depth > 1 ? broadcast_run(k, input, spec.input.channel, spec.dot.depth)
                                          : broadcast(k, input, spec.input.channel, spec.spread);
  return convert(k, stored, spec.input.dtype, spec.dot.data);
}

// The shorter side of the tile stays in registers while the longer one streams past it.
void DotTile::multiply(const Turn& turn, llvm::function_ref<Value(Value, Value, Value)> add,
                       llvm::function_ref<Value(Value)> prepare) const {
  const int64_t vectors = std::ssize(sums);
  const int64_t pixels = turn.pixels.size();
  for (int64_t c = 0; c < turn.channels; c += spec.run()) {
    const Address input = turn.input + spec.input.channel.at(c);
    const Address row = turn.weights + spec.rows_of(c) * row_step;
    Values weights(vectors);
    Values data(turn.pixels.end);
    for (int64_t i = 0; i < pixels * vectors; ++i) {
      const int64_t p = turn.pixels.begin + (pixels >= vectors ? i / vectors : i % pixels);
      const int64_t v = pixels >= vectors ? i % vectors : i / pixels;
      if (weights[v] == nullptr) weights[v] = load_weights(row, v);
      if (data[p] == nullptr) {
        data[p] = load_data(input + p * pixel_step);
        if (prepare) data[p] = prepare(data[p]);
      }
      sums[v][p].set(add(sums[v][p].get(), data[p], weights[v]));
    }
  }
}

}  // namespace graph_tune::emit

void graph_tune::ContractSpec::emit(emit::Builder& k) const { emit::emit_contraction(k, *this); }
