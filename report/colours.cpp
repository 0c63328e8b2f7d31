#include "report/colours.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

namespace graph_tune {

std::string Paint::hex(double strength) const {
  std::string text = "#";
  for (const unsigned shift : {16U, 8U, 0U}) {
    text += fmt::format("{:02x}", std::lround(std::lerp(255.0, rgb >> shift & 0xffU, strength)));
  }
  return text;
}

namespace {

// That of its family, from Okabe and Ito's palette, which colour-blind readers can tell apart.
Paint usual_paint(const ExplainedNode& node) {
  if (node.kind == "transform" || node.kind == "copy") return {"transform or copy", 0xd55e00};
  if (!node.encoding.empty()) {
    const bool has_tiles = node.encoding.starts_with("int16-");
    return {node.encoding, node.encoding == "fp32"    ? 0x8b95a1U
                           : node.encoding == "int8"  ? 0xe6b800U
                           : node.encoding == "int16" ? 0x3d9be0U
                           : has_tiles                ? 0x12a87cU
                                                      : 0xcc79a7U};
  }
  if (std::ranges::count_if(node.type.shape, [](int64_t extent) { return extent > 1; }) < 2)
    return {"a vector, alike in every layout", 0x8b95a1};
  const auto is_any_of = [&](std::initializer_list<std::string_view> layouts) {
    return std::ranges::count(layouts, node.layout) > 0;
  };
  if (is_any_of({"NC", "NCW", "NCHW", "NCDHW"}) ||
      (node.type.rank() > 5 && std::ranges::is_sorted(node.layout)))
    return {node.layout, 0xe6b800};
  if (is_any_of({"NWC", "NHWC", "NDHWC"})) return {node.layout, 0x3d9be0};
  return {node.layout, node.layout.find_first_of("123456789") != std::string::npos ? 0x12a87cU : 0xcc79a7U};
}

}  // namespace

// The first of a family takes its colour, and later ones take spare colours.
Palette::Palette(const std::vector<ExplainedNode>& nodes) {
  constexpr std::array<uint32_t, 8> kSpare = {0x8e6bbf, 0x9cc43c, 0x1f5fa8, 0xa6761d,
                                              0x66d0d8, 0xf09a9a, 0x2d6a4f, 0x882255};
  constexpr uint32_t kFarHue = 0x3b6d95;  // odd, so that no colour comes again
  std::set<uint32_t> taken;
  size_t spares = 0;
  for (const ExplainedNode& node : nodes) {
    Paint paint = usual_paint(node);
    if (colours_.contains(paint.meaning)) continue;
    for (; !taken.insert(paint.rgb).second; ++spares)
      paint.rgb = spares < kSpare.size() ? kSpare[spares] : (paint.rgb + kFarHue) & 0xffffffU;
    colours_[paint.meaning] = paint.rgb;
  }
}

Paint Palette::paint_of(const ExplainedNode& node) const {
  Paint paint = usual_paint(node);
  paint.rgb = colours_.at(paint.meaning);
  return paint;
}

}  // namespace graph_tune
