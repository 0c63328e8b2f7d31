// The contraction kernel. A register tile holds pixels x vectors sums. For each input channel it loads the
// panel's weights once and broadcasts one input for each pixel, so the input may have any layout.
#include <llvm/IR/InlineAsm.h>

#include "algorithms/contraction/kernel.h"
#include "codegen/finish.h"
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

// Where a factor dies, LLVM may give its register to the sum, and then moves and spills the sums to get them
// back. An empty instruction that still reads the factors prevents it.
Value add_in_place(Builder& k, Value sum, Value a, Value b) {
  sum = k.fma(a, b, sum);
  if (!k.target().has(k.lanes() == 16 ? "avx512f" : "avx")) return sum;
  llvm::Type* vector = sum->getType();
  auto* type = llvm::FunctionType::get(vector, {vector, vector, vector}, false);
  llvm::CallInst* call = k.ir().CreateCall(llvm::InlineAsm::get(type, "", "=v,0,v,v", false), {sum, a, b});
  call->setDoesNotAccessMemory();
  return call;
}

class Tile {
 public:
  Tile(Builder& k, const ContractSpec& spec, const Panel& panel, const Finisher& out, int pixels)
      : k_(k), spec_(spec), panel_(panel), pixel_step_(spec.input.pixel * spec.slide.columns.stride) {
    panel.stream.start_tile();
    for (size_t v = 0; v < panel.lanes.size(); ++v) {
      outs_.push_back(out.at_channel(panel.first_channel, static_cast<int64_t>(v) * k.lanes()));
      if (v * k.lanes() % 16 == 0 || v + 1 == panel.lanes.size()) outs_.back().look_ahead(0, pixels);
    }
    for (int64_t v = 0; v < panel.vectors; ++v) {
      const Value start = spec.dot > 0                     ? k.zeros(DType::kInt32)
                          : spec.spread > 1 || spec.paired ? k.splat(0)
                                                           : outs_[v].bias(panel.lanes[v]);
      sums_.emplace_back();
      for (int p = 0; p < pixels; ++p) sums_.back().push_back(k.variable(start));
    }
    std::vector<Variable> all;
    for (const std::vector<Variable>& vector : sums_) all.insert(all.end(), vector.begin(), vector.end());
    const int64_t taps = spec.plane_taps * spec.slide.rows.size * spec.slide.columns.size;
    long_sums_.emplace(k, all, spec.dot > 0 ? 0 : (taps * min(spec.depth, kMaxElements) / spec.spread).most(),
                       kLongestSum);
  }

  // Adds one tap, over all input channels, to these pixels.
  void add_tap(Address input, Address weights, Range pixels) {
    if (spec_.flips) {
      add_corrections({weights.ir, weights.pointer, k_.memory_type(DType::kInt32)}, pixels);
      weights = weights + spec_.dot * panel_.depth_step;
    }
    if (spec_.depth.most() <= std::max(spec_.unroll, 4) * spec_.run() && spec_.depth.is_fixed())
      return add_channels(input, weights, spec_.depth.fixed(), pixels);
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
    if (block == 0) return add(spec_.depth.fixed());
    k_.repeat(spec_.depth / block, [&](Index) {
      if (spec_.input.look_ahead)
        prefetch_pixels(k_, input.with(from.get()) + pixels.end * pixel_step_, pixel_step_, pixels.size());
      add(block);
      from.set((input.with(from.get()) + (spec_.input.channel.block_step - block)).pointer);
    });
    add(spec_.depth.fixed() % block);
  }

  // The whole sums, from packed pixels and paired weights.
  void add_pairs(Address input, Address weights) {
    const auto pixels = static_cast<int64_t>(sums_[0].size());
    const int64_t depth = round_up(spec_.depth.fixed(), kPairedStep);
    numbers_ = input + round_up(depth, k_.lanes());
    Values corrections;
    for (int64_t v = 0; v < panel_.vectors; ++v)
      corrections.push_back(load_weights(weights + kCorrectionsRow * panel_.depth_step, v));
    for (int64_t p = 0; p < pixels; ++p) {
      const Value own = broadcast(k_, numbers_ + (p * pixel_step_ + kPixelsCorrection));
      for (int64_t v = 0; v < panel_.vectors; ++v) sums_[v][p].set(k_.ir().CreateFSub(corrections[v], own));
    }
    const Variable from = k_.variable(input.pointer);
    const Variable by = k_.variable((weights + kLeadingRows * panel_.depth_step).pointer);
    add_run(from, by, input, weights, depth, {0, pixels});
  }

  // Adds one row of the window. Taps that reach the same pixels share a loop.
  void add_row(Address input, Address weights, const RowTile& tile) {
    const Extent tap_step = spec_.input.pixel * spec_.slide.columns.dilation;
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
    std::vector<Values> results(outs_.size());  // by vector, then pixel
    for (size_t p = 0; p < sums_[0].size(); ++p) {
      Values sums;
      for (const std::vector<Variable>& vector : sums_) sums.push_back(vector[p].get());
      sums = add_neighbours(k_, sums, spec_.spread);
      for (size_t v = 0; v < results.size(); ++v) results[v].push_back(sums[v]);
    }
    for (size_t v = 0; spec_.paired && v < results.size(); ++v) unscale(v, results[v]);
    std::vector<Sums> held;
    held.reserve(results.size());
    for (size_t v = 0; v < results.size(); ++v) held.push_back(outs_[v].hold(results[v]));
    for (size_t v = 0; v < held.size(); ++v) outs_[v].store(held[v], panel_.lanes[v]);
  }

 private:
  // The input channels of one turn of the innermost loop.
  int64_t whole_turn() const { return reads_across() ? k_.lanes() : int64_t{spec_.unroll} * spec_.run(); }

  // Adds input channels that lie evenly, and moves both cursors past them.
  void add_run(const Variable& from, const Variable& by, Address input, Address weights, int64_t depth,
               Range pixels) {
    const int64_t turn = std::min(whole_turn(), depth);
    if (depth == 0) return;
    k_.advance(by, turn * panel_.depth_step.fixed() * weights.element_bytes(), depth / turn, [&] {
      const Address at = input.with(from.get());
      add_channels(at, weights.with(by.get()), turn, pixels);
      from.set((at + turn * spec_.input.channel.step).pointer);
    });
    add_channels(input.with(from.get()), weights.with(by.get()), depth % turn, pixels);
    from.set((input.with(from.get()) + depth % turn * spec_.input.channel.step).pointer);
    by.set((weights.with(by.get()) + depth % turn * panel_.depth_step).pointer);
  }

  // Whether the weights lie along the depth, as the keys of attention do.
  bool reads_across() const {
    return !spec_.packed && spec_.dot == 0 && panel_.depth_step == 1 && spec_.weights.channel.has_gaps();
  }

  // Each vector's weights are transposed in registers, a square at a time.
  void add_squares(Address input, Address weights, int count, Range pixels) {
    const Stride& channel = spec_.weights.channel;
    for (int64_t v = 0; std::cmp_less(v, sums_.size()); ++v) {
      const Values square =
          load_pixels(k_, weights + channel.at(v * k_.lanes()), channel, panel_.lanes[v], {1}, count);
      for (int c = 0; c < count; ++c) {
        const Value factors = convert(k_, square[c], spec_.weights.dtype, DType::kFloat32);
        for (int64_t p = pixels.begin; p < pixels.end; ++p) {
          const Value data = load_input(input + (spec_.input.channel.at(c) + p * pixel_step_));
          sums_[v][p].set(k_.fma(data, factors, sums_[v][p].get()));
        }
      }
    }
  }

  void add_corrections(Address corrections, Range pixels) {
    for (size_t v = 0; v < sums_.size(); ++v) {
      const Value correction = load(k_, corrections + static_cast<int64_t>(v) * k_.lanes());
      for (int64_t p = pixels.begin; p < pixels.end; ++p)
        sums_[v][p].set(k_.ir().CreateAdd(sums_[v][p].get(), correction));
    }
  }

  void add_channels(Address input, Address weights, int64_t count, Range pixels) {
    if (count == whole_turn() && spec_.prefetch > 0)
      prefetch_and_advance(k_, panel_.ahead, spec_.prefetch, prefetch_step_);
    if (count >= whole_turn() || count == spec_.depth) panel_.stream.turn();
    if (reads_across()) add_squares(input, weights, static_cast<int>(count), pixels);
    for (int64_t c = 0; !reads_across() && c < count; c += spec_.run()) {
      const Address data = input + spec_.input.channel.at(c);
      if (spec_.paired && c % kPairedStep == 0) {
        add_pair(data, weights + c++ * panel_.depth_step, pixels);
      } else {
        add_channel(data, weights + c * panel_.depth_step, pixels);
      }
    }
    long_sums_->added(count / spec_.spread);
  }

  // The shorter side of the tile stays in registers while the longer one streams past it.
  void add_channel(Address input, Address weights, Range pixels) {
    const auto vectors = static_cast<int64_t>(sums_.size());
    Values held_weights(vectors);
    Values held_inputs(pixels.end);
    const auto add = [&](int64_t p, int64_t v) {
      if (held_weights[v] == nullptr) held_weights[v] = load_weights(weights, v);
      if (held_inputs[p] == nullptr) held_inputs[p] = load_input(input + p * pixel_step_);
      sums_[v][p].set(add_products(k_, spec_.dot, sums_[v][p].get(), held_inputs[p], held_weights[v]));
    };
    for (int64_t i = 0; i < pixels.size() * vectors; ++i) {
      if (pixels.size() >= vectors) {
        add(pixels.begin + i / vectors, i % vectors);
      } else {
        add(pixels.begin + i % pixels.size(), i / pixels.size());
      }
    }
  }

  void add_pair(Address input, Address weights, Range pixels) {
    Values firsts;
    Values seconds;
    for (int64_t v = 0; v < panel_.vectors; ++v) {
      firsts.push_back(load_weights(weights, v));
      seconds.push_back(load_weights(weights + panel_.depth_step, v));
    }
    for (int64_t p = pixels.begin; p < pixels.end; ++p) {
      Value left = load_input(input + p * pixel_step_);
      Value right = load_input(input + (p * pixel_step_ + 1));
      for (int64_t v = 0; v < panel_.vectors; ++v) {
        left = k_.ir().CreateFAdd(left, seconds[v]);
        right = k_.ir().CreateFAdd(right, firsts[v]);
        sums_[v][p].set(add_in_place(k_, sums_[v][p].get(), left, right));
      }
    }
  }

  // Undoes the scales of one vector's paired sums, and adds the bias.
  void unscale(size_t v, Values& sums) const {
    const Value scales =
        load(k_, panel_.weights + (kScalesRow * panel_.depth_step + static_cast<int64_t>(v) * k_.lanes()));
    const Value bias = outs_[v].bias(panel_.lanes[v]);
    for (int64_t p = 0; p < std::ssize(sums); ++p) {
      const Value own = broadcast(k_, numbers_ + (p * pixel_step_ + kPixelsScale));
      sums[p] = k_.fma(sums[p], k_.ir().CreateFMul(scales, own), bias);
    }
  }

  Value load_input(Address input) {
    if (spec_.dot < 2) {
      return convert(k_, broadcast(k_, input, spec_.input.channel, spec_.spread), spec_.input.dtype,
                     factor_type(spec_.dot));
    }
    const Value run = broadcast_run(k_, input, spec_.input.channel, spec_.dot);
    if (spec_.dot == 2) return convert(k_, run, spec_.input.dtype, DType::kInt16);
    return spec_.flips ? k_.ir().CreateXor(run, 0x80) : run;
  }

  Value load_weights(Address weights, int64_t v) {
    const Stride& channel = spec_.weights.channel;
    const int width = k_.lanes() * std::max(spec_.dot, 1);
    const Value stored = spec_.packed
                             ? load_whole(k_, weights + v * width, width)
                             : load(k_, weights + channel.at(v * k_.lanes()), channel, panel_.lanes[v]);
    return convert(k_, stored, spec_.weights.dtype, factor_type(spec_.dot));
  }

  Builder& k_;
  const ContractSpec& spec_;
  const Panel& panel_;
  Extent pixel_step_;
  Index prefetch_step_ = k_.index(panel_.arguments.prefetch_step);
  std::vector<Finisher> outs_;               // by vector
  std::vector<std::vector<Variable>> sums_;  // by vector, then pixel
  std::optional<LongSums> long_sums_;
  Address numbers_;  // that end the first packed pixel
};

Panel make_panel(Builder& k, const ContractSpec& spec, const ContractArguments& arguments,
                 const Stream& stream, Address weights, Index first_channel, const LaneCount& count) {
  const int64_t channels = count.most;
  Panel panel{arguments, stream, first_channel, in_vectors(k, count)};
  panel.vectors = ceil_div(channels * spec.spread, k.lanes());
  if (spec.packed) {
    panel.depth_step = round_up(channels, k.lanes() / spec.spread);
    panel.column_step = panel.depth_step * spec.packed_depth();
    panel.row_step = panel.column_step * spec.slide.columns.size;
    panel.plane_step = panel.row_step * spec.slide.rows.size;
    const int64_t taps = spec.plane_taps * spec.slide.rows.size * spec.slide.columns.size;
    panel.weights = weights + panel.first_channel * (taps * spec.packed_depth());
  } else {
    panel.depth_step = spec.weights_depth;
    panel.column_step = spec.weights.pixel;
    panel.row_step = spec.weights.row;
    panel.plane_step = spec.weights_plane;
    panel.weights = weights + panel.first_channel * spec.weights.channel.step;
  }
  panel.ahead = k.variable((panel.weights + panel.plane_step * spec.plane_taps).pointer);
  if (spec.slide.has_planes) panel.weights = panel.weights + arguments.first_plane * panel.plane_step;
  return panel;
}

// A first layer reads a few planes that nothing has brought into the cache, in pieces too short for the
// hardware to follow. This asks for what the tile below will be the first to read.
void look_down(Builder& k, const ContractSpec& spec, Address corner, Index first_row, int pixels) {
  const WindowAxis& rows = spec.slide.rows;
  if (!spec.input.look_ahead || spec.input.pixel != 1 || spec.depth.fixed() > 4 || rows.stride > 4) return;
  const Address below = corner + (first_row + ((rows.size - 1) * rows.dilation + 1)) * spec.input.row;
  for (int64_t c = 0; c < spec.depth.fixed(); ++c) {
    for (int64_t row = 0; row < rows.stride; ++row) {
      for (int64_t x = 0; x < pixels * spec.slide.columns.stride; x += 64 / corner.element_bytes())
        k.prefetch(below + (spec.input.channel.at(c) + row * spec.input.row + x));
    }
  }
}

void emit_row(Builder& k, const ContractSpec& spec, const Panel& panel, Address input, const Finisher& out,
              Index row) {
  const Slide& slide = spec.slide;
  const RowTaps taps = row_taps(k, slide, row);
  const Finisher row_out = out.at_row(row);
  for_each_row_tile(k, slide, spec.pixels, [&](const RowTile& place) {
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
  const Index wide_tiles = k.index(line.wide_tiles);
  const auto choose = [&](Value condition, Index a, Index b) {
    return k.index(k.ir().CreateSelect(condition, a.value, b.value));
  };
  std::vector<Span> spans;
  for (const int width : spec.widths) {
    const Value is_wide = wide.equals(width);
    const Index first = choose(is_wide, begin, max(begin, wide_tiles));
    const Index last = choose(is_wide, min(end, wide_tiles), choose(wide.equals(width + 1), end, begin));
    const Index shift = choose(is_wide, wide.constant(0), wide_tiles);
    spans.push_back({width, first * width + shift, last * width + shift});
  }
  return spans;
}

void emit_line(Builder& k, const ContractSpec& spec, const Panel& panel, Address input, const Finisher& out,
               const std::vector<Span>& spans) {
  for (const Span& span : spans) {
    k.loop(span.begin, span.end, k.index(span.width), [&](Index x) {
      Tile tile(k, spec, panel, out.at_pixel(x), span.width);
      const Address first = input + x * spec.input.pixel;
      spec.paired ? tile.add_pairs(first, panel.weights)
                  : tile.add_tap(first, panel.weights, {0, span.width});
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
  const Address weights = k.address(arguments.pointers.weights, spec.weights.dtype);
  const Finisher out(k, spec.finish, arguments.pointers.finish, spec.spread == 1 && spec.dot == 0);
  const Stream stream(k, arguments.prefetches, spec.stream);
  const Interval units = spec.windowed ? arguments.slide.rows : Interval{0, arguments.line.tiles};
  const Index limit = k.index(units.end);
  const Index chunk = k.index(arguments.chunk);
  k.loop(k.index(units.begin), limit, chunk, [&](Index begin) {
    const Index end = min(begin + chunk, limit);
    const std::vector<Span> spans = spans_of(k, spec, arguments.line, begin, end);
    k.repeat(arguments.groups, [&](Index group) {
      const Address group_input = input + group * arguments.group_steps.input;
      const Address group_weights = weights + group * arguments.group_steps.weights;
      const Finisher group_out = out.at_group(group, arguments.group_steps.finish);
      const auto emit_panel = [&](Index first_channel, const LaneCount& channels) {
        const Panel panel = make_panel(k, spec, arguments, stream, group_weights, first_channel, channels);
        if (!spec.windowed) return emit_line(k, spec, panel, group_input, group_out, spans);
        k.loop(begin, end, [&](Index row) { emit_row(k, spec, panel, group_input, group_out, row); });
      };
      for_each_panel(k, spec, arguments.panels, emit_panel);
    });
  });
}

}  // namespace
}  // namespace graph_tune::emit

void graph_tune::ContractSpec::emit(emit::Builder& k) const { emit::emit_contraction(k, *this); }
