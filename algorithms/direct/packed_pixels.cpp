// Contractions without a window whose data is converted first: for products in pairs, or to integers with a
// scale for each row or block. A block of pixels is packed into scratch memory and meets all weights from
// there, so its pixels may come from several rows of a strided input.
#include "algorithms/direct/direct.h"

#include "algorithms/contraction/block_data.h"
#include "algorithms/contraction/pairs.h"
#include "algorithms/direct/round_rows.h"

namespace graph_tune::direct {

namespace {

constexpr int64_t kMostTiles = 128;  // register tiles, without a blocking; it bounds the scratch memory

// How one kind of packing goes.
struct Packer {
  ContractSpec products;  // which read the packed pixels
  Pointer packed;
  // Packs some pixels of a call that has these weights. Its products will begin at the offset `first_panel`.
  std::function<void(const Pointer& input, const Pointer& weights, const Extent& first_panel,
                     const Pointer& packed, const Extent& pixels, Task& task)>
      pack;
  int64_t leading_weights = 0;    // that only the packing reads
  std::optional<Pointer> scales;  // of the packed pixels, as the epilogue's last operand
};

int64_t block_of(const Tiling& tiling) {
  return (tiling.pixel_block > 0 ? tiling.pixel_block : kMostTiles) * tiling.pixels;
}

Extent packed_pixels(const Pointwise& pointwise, const Tiling& tiling) {
  return min(pointwise.pixels_from(pointwise.first_axis_of_line(false)), block_of(tiling));
}

// Multiplies the sum by input `scale` before anything else reads it.
Expr with_scaled_sum(const Expr& epilogue, int scale) {
  Expr scaled = identity_expr();
  const int sum = scaled.apply(Fn::kMul, 0, scaled.input(scale));
  std::vector<int> moved;
  for (Term term : epilogue.terms) {
    for (int i = 0; i < arity(term.fn); ++i) term.args[i] = moved[term.args[i]];
    const bool is_sum = term.fn == Fn::kInput && term.integer == 0;
    moved.push_back(is_sum ? sum : static_cast<int>(scaled.terms.size()));
    if (!is_sum) scaled.terms.push_back(term);
  }
  return scaled;
}

class PackedPixelsCode : public StageCode {
 public:
  PackedPixelsCode(Pointwise pointwise, const Access& input, Packer packer, const Tiling& tiling,
                   StepBuilder& step)
      : pointwise_(std::move(pointwise)),
        input_(input),
        block_(block_of(tiling)),
        packer_(std::move(packer)),
        products_(packer_.products, tiling.unblocked(), 1, {}, step) {}

  void add_share(Share pixels, Share channels, Task& task) override {
    add(pixels.of(pointwise_.pixels_from(0)), channels, {}, task);
  }

  void add_strip(const Strip& strip, Task& task) override {
    add(pointwise_.pixels_of(strip), {}, strip, task);
  }

  void finish() override { products_.finish(); }

 private:
  void add(const Interval& pixels, Share channels, const Strip& strip, Task& task) {
    const Channels own_channels = products_.channels(channels);
    const Extent first_panel = packer_.leading_weights + products_.start_in_sections(own_channels);
    task.for_each_line(pixels, line_, [&](const Extent& line, const Interval& part) {
      const Extent start = line * line_;
      task.for_each_piece(part, block_, [&](const Interval& block) {
        PerTensor<Pointer> pointers = pointwise_.pointers_at(first_axis_, line, block.begin, strip);
        for_each_input({start + block.begin, start + block.end}, strip, task,
                       [&](const Pointer& input, const Interval& own) {
                         const Extent place = own.begin - start - block.begin;
                         packer_.pack(input, pointers.weights, first_panel,
                                      packer_.packed + place * products_.spec().input.pixel, own.size(),
                                      task);
                       });
        const Interval next{start + block.end, start + min(part.end, block.end + block.size())};
        pointers.input = packer_.packed;
        pointers.weights = pointers.weights + packer_.leading_weights;
        if (packer_.scales) pointers.finish.push_back(*packer_.scales);
        products_.add_line(std::move(pointers), block.size(), own_channels,
                           next.size() == 0 ? strip.ahead : regions_of_input(next, strip), task);
      });
    });
  }

  // Visits the parts of these pixels that the input steps through evenly.
  void for_each_input(const Interval& pixels, const Strip& strip, Task& task,
                      const std::function<void(const Pointer&, const Interval&)>& visit) const {
    task.for_each_line(pixels, input_line_, [&](const Extent& line, const Interval& part) {
      visit(pointwise_.pointers_at(first_input_axis_, line, part.begin, strip).input,
            {line * input_line_ + part.begin, line * input_line_ + part.end});
    });
  }

  Regions regions_of_input(const Interval& pixels, const Strip& strip) const {
    Regions regions;
    if (!Extents{pixels.begin, pixels.end, input_line_}.is_fixed()) return regions;
    Task unused;
    for_each_input(pixels, strip, unused, [&](const Pointer& input, const Interval& own) {
      std::vector<Run> box = runs_of(input_.channel, products_.spec().depth);
      box.push_back({own.size(), input_.pixel});
      append(regions, regions_of(input, box));
    });
    return regions;
  }

  Pointwise pointwise_;
  int first_axis_ = pointwise_.first_axis_of_line(false);  // of a line of the result
  int first_input_axis_ = pointwise_.first_axis_of_line();
  Extent line_ = pointwise_.pixels_from(first_axis_);
  Extent input_line_ = pointwise_.pixels_from(first_input_axis_);
  Access input_;
  int64_t block_;  // pixels
  Packer packer_;
  Contraction products_;
};

}  // namespace

std::unique_ptr<StageCode> lower_paired(Pointwise pointwise, const ContractSpec& spec, const Tiling& tiling,
                                        StepBuilder& step) {
  const int64_t depth = spec.depth.fixed();
  const int64_t size = packed_pixel_size(depth, step.lanes());
  PackPixelsSpec packing{depth, spec.input, size};
  if (spec.sections > 0) {
    packing.prefetched_sections = spec.vectors;
    packing.section_step = spec.section_step(step.lanes());
  }
  const int kernel = step.add_kernel(make_kernel(packing));
  const auto pack = [kernel](const Pointer& input, const Pointer& weights, const Extent& first_panel,
                             const Pointer& packed, const Extent& pixels, Task& task) {
    task.call(kernel, PackPixelsArguments{.input = input,
                                          .factors = weights,
                                          .packed = packed,
                                          .pixels = pixels,
                                          .first_panel = first_panel});
  };
  Packer packer{spec, step.add_scratch(packed_pixels(pointwise, tiling) * size, DType::kFloat32), pack,
                round_up(depth, step.lanes())};
  packer.products.input = {DType::kFloat32, 0, size, {1}};
  return std::make_unique<PackedPixelsCode>(std::move(pointwise), spec.input, std::move(packer), tiling,
                                            step);
}

std::unique_ptr<StageCode> lower_rounded_blocks(Pointwise pointwise, const ContractSpec& spec,
                                                const Tiling& tiling, StepBuilder& step) {
  const RoundBlocksSpec rounding{spec.depth.fixed(), spec.input, spec.dot.blocks};
  const int kernel = step.add_kernel(make_kernel(rounding));
  const auto pack = [kernel](const Pointer& input, const Pointer& /*weights*/, const Extent& /*first_panel*/,
                             const Pointer& packed, const Extent& pixels,
                             Task& task) { task.call(kernel, RoundBlocksArguments{input, packed, pixels}); };
  Packer packer{spec, step.add_scratch(packed_pixels(pointwise, tiling) * rounding.row_bytes(), DType::kInt8),
                pack};
  packer.products.input = {
      DType::kInt8, 0, rounding.row_bytes(), {1, rounding.blocks.size, rounded_block_bytes(rounding.blocks)}};
  return std::make_unique<PackedPixelsCode>(std::move(pointwise), spec.input, std::move(packer), tiling,
                                            step);
}

std::unique_ptr<StageCode> lower_scaled_rows(Pointwise pointwise, const ContractSpec& spec,
                                             const Tiling& tiling, const Pointer& factors, int limit,
                                             StepBuilder& step) {
  const RoundRowsSpec rounding{spec.depth.fixed(), spec.input, spec.dot.data, limit};
  const int kernel = step.add_kernel(make_kernel(rounding));
  const Pointer rotated =
      step.add_scratch(rounding.rows_at_once() * rounding.rotated_size(), DType::kFloat32);
  const auto pack = [=](const Pointer& input, const Pointer& /*weights*/, const Extent& /*first_panel*/,
                        const Pointer& packed, const Extent& pixels, Task& task) {
    task.call(kernel, RoundRowsArguments{input, factors, rotated, packed, pixels});
  };
  const auto rows_of = [&](DType dtype) {
    return Access{
        dtype, 0, rounding.row_bytes() / static_cast<int64_t>(size_of(dtype)), {is_real(dtype) ? 0 : 1}};
  };
  const Access rounded = rows_of(rounding.integers);
  Packer packer{spec, step.add_scratch(packed_pixels(pointwise, tiling) * rounded.pixel, rounded.dtype),
                pack};
  packer.scales = {Pointer::Space::kScratch, 0, DType::kFloat32,
                   packer.packed.bytes + rounding.scale_offset()};
  packer.products.input = rounded;
  Finish& finish = packer.products.finish;
  finish.epilogue = with_scaled_sum(finish.epilogue, static_cast<int>(finish.operands.size()));
  finish.operands.push_back(rows_of(DType::kFloat32));
  return std::make_unique<PackedPixelsCode>(std::move(pointwise), spec.input, std::move(packer), tiling,
                                            step);
}

}  // namespace graph_tune::direct
