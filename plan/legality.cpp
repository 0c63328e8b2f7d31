#include "plan/legality.h"

#include <fmt/format.h>

#include "plan/lower/chain.h"
#include "plan/lower/images.h"
#include "plan/lower/winograd_matrices.h"

namespace graph_tune {
namespace {

constexpr int kMaxKnob = 1 << 20;
constexpr int kMaxTasks = 4096;
constexpr int kWidestNarrowGroup = 16;

// The blocks of a stage's operands, and of its result.
template <class Holds>
bool all_blocks(const Workload& workload, int index, const Holds& holds) {
  const Stage& stage = workload.stages[index];
  for (size_t i = 0; i < stage.inputs.size(); ++i) {
    if (stage.inputs[i] == Stage::kPrevious) continue;
    const Operand& operand = workload.operands[stage.inputs[i]];
    if (operand.layout.block > 0 && !holds(static_cast<int>(i), operand.layout.block)) return false;
  }
  const bool last = index + 1 == static_cast<int>(workload.stages.size());
  return !last || workload.layout.block == 0 || holds(-1, workload.layout.block);
}

bool is_unblocked(const Workload& workload, int stage) {
  return all_blocks(workload, stage, [](int, int) { return false; });
}

bool conv_can_compute(Algorithm algorithm, const op::Conv& conv, const Workload& workload, int index) {
  const Stage& stage = workload.stages[index];
  if (stage.inputs[1] == Stage::kPrevious) return false;
  const Operand& weights = workload.operands[stage.inputs[1]];
  const int64_t depth = weights.type.shape[1];
  const int64_t channels = stage.type.shape[1] / conv.groups;
  const bool ordinary = weights.constant && !conv.transposed;
  const bool depthwise = ordinary && depth == 1 && channels == 1;
  if (algorithm == Algorithm::kDepthwise) {
    const bool narrow = conv.groups > 1 && depth == channels && depth > 0 && kWidestNarrowGroup % depth == 0;
    return depthwise || (ordinary && narrow && all_blocks(workload, index, [&](int input, int block) {
                           return input != 0 || block % depth == 0;
                         }));
  }
  if (algorithm == Algorithm::kWinograd) {
    return ordinary && !conv.exact && conv.groups == 1 && conv.window.size() <= 2 &&
           std::ranges::all_of(conv.window, [](const WindowAxis& w) { return w.dilation == 1; }) &&
           std::ranges::any_of(conv.window, [](const WindowAxis& w) { return w.size > w.stride; });
  }
  return algorithm == Algorithm::kDirect && !depthwise &&
         all_blocks(workload, index, [&](int input, int block) {
           return input != 1 && (conv.groups == 1 || (input == 0 ? depth : channels) % block == 0);
         });
}

bool is_chain_stage(const Workload& chain, size_t index, const ChainAxes& axes) {
  const Stage& stage = chain.stages[index];
  const auto previous = std::ranges::count(stage.inputs, Stage::kPrevious);
  if (stage.inputs.empty() || previous != (index > 0 ? 1 : 0)) return false;
  if (index > 0 && stage.inputs[0] != Stage::kPrevious) return false;
  const TensorType& input = index > 0 ? chain.stages[index - 1].type : chain.operands[stage.inputs[0]].type;
  const int rank = chain.type().rank();
  if (stage.type.dtype != DType::kFloat32 || input.dtype != DType::kFloat32 || stage.type.rank() != rank ||
      (axes.of_images ? rank != 4 : rank < 2)) {
    return false;
  }
  if (const auto* map = std::get_if<op::Map>(&stage.op)) {
    const int channel_axis = axes.of_images ? 1 : rank - 1;
    if (index == 0 && map->axes.empty()) return true;  // any of its operands may be broadcast
    return input.shape == stage.type.shape && (map->axes.empty() || map->axes == std::vector{channel_axis});
  }
  if (const auto* conv = std::get_if<op::Conv>(&stage.op)) return !conv->transposed;
  if (!std::holds_alternative<op::MatMul>(stage.op)) return std::holds_alternative<op::Pool>(stage.op);
  return !axes.of_images && std::equal(input.shape.begin(), input.shape.end() - 1, stage.type.shape.begin());
}

std::string why_illegal_spread(const Workload& workload, int index, const StageSchedule& schedule,
                               const Target& target) {
  const int spread = schedule.spread;
  if (spread <= 1) return "";
  if (schedule.algorithm > Algorithm::kWinograd || !can_spread(spread, workload, index, target)) {
    return fmt::format("this step cannot spread {} input channels", spread);
  }
  const Stage& stage = workload.stages[index];
  const auto* conv = std::get_if<op::Conv>(&stage.op);
  const int64_t channels = conv != nullptr ? stage.type.shape[1] / conv->groups : stage.type.shape.back();
  return channels * spread > int64_t{schedule.vectors} * target.lanes
             ? "with a spread, the tile must hold all output channels"
             : "";
}

std::string why_illegal(const Stage& stage, const StageSchedule& schedule, const Target& target) {
  switch (schedule.algorithm) {
    case Algorithm::kWinograd:
      if (!is_winograd_tile(std::get<op::Conv>(stage.op).window, schedule.tile_h, schedule.tile_w)) {
        return fmt::format("Winograd has no {}x{} tile for this window", schedule.tile_h, schedule.tile_w);
      }
      [[fallthrough]];
    case Algorithm::kDirect:
      if (!fits_registers(schedule.pixels, schedule.vectors, target)) {
        return fmt::format("a tile of {} pixels and {} vectors does not fit {} registers", schedule.pixels,
                           schedule.vectors, target.registers);
      }
      return schedule.unroll < 1 || schedule.unroll > 16 || schedule.prefetch > 8
                 ? "unroll must be 1 to 16, and prefetch at most 8"
                 : "";
    case Algorithm::kDepthwise:
      return fits_registers(schedule.pixels, 1, target) ? "" : "the tile's pixels do not fit the registers";
    case Algorithm::kMap:
    case Algorithm::kLookup:
      return schedule.vectors < 1 || schedule.vectors > 8 ? "vectors must be 1 to 8" : "";
    case Algorithm::kPlain:
      break;
  }
  return "";
}

}  // namespace

bool can_compute(Algorithm algorithm, const Workload& workload, int stage) {
  const Op& op = workload.stages[stage].op;
  if (const auto* conv = std::get_if<op::Conv>(&op))
    return conv_can_compute(algorithm, *conv, workload, stage);
  if (std::holds_alternative<op::Pool>(op)) return algorithm == Algorithm::kDepthwise;
  if (std::holds_alternative<op::Map>(op)) return algorithm == Algorithm::kMap;
  if (const auto* resample = std::get_if<op::Resample>(&op)) {
    const bool channels = std::ranges::count(resample->axes, 1, &op::AxisTaps::axis) > 0;
    return algorithm == Algorithm::kLookup && (!channels || is_unblocked(workload, stage));
  }
  if (!is_unblocked(workload, stage)) return false;
  if (std::holds_alternative<op::MatMul>(op)) return algorithm == Algorithm::kDirect;
  if (std::holds_alternative<op::Gather>(op)) return algorithm == Algorithm::kLookup;
  const auto is_plain = [](const Layout& layout) { return std::ranges::is_sorted(layout.order); };
  return algorithm == Algorithm::kPlain && is_plain(workload.layout) &&
         std::ranges::all_of(workload.operands, is_plain, &Operand::layout) && is_plain_cpp(op);
}

bool is_winograd_tile(const Window& window, int tile_h, int tile_w) {
  if (tile_h < 1 || tile_w < 1 || tile_h > kMaxWinogradPoints || tile_w > kMaxWinogradPoints) return false;
  const Window3 full = full_window(window);
  const int down = winograd_points(tile_h, full[1]);
  const int across = winograd_points(tile_w, full[2]);
  // The rounding errors of two axes multiply.
  const int limit = down > 0 && across > 0 ? 8 : kMaxWinogradPoints;
  return (down > 0 || tile_h == 1) && (across > 0 || tile_w == 1) && down + across > 0 &&
         std::max(down, across) <= limit && winograd_positions(tile_h, full[1]) <= 16 &&
         winograd_positions(tile_w, full[2]) <= 16;
}

bool can_spread(int spread, const Workload& workload, int stage, const Target& target) {
  const Stage& product = workload.stages[stage];
  const Operand& weights = workload.operands[product.inputs[1]];
  const Shape& shape = weights.type.shape;
  const int64_t depth = shape[std::holds_alternative<op::Conv>(product.op) ? 1 : shape.size() - 2];
  return weights.constant && target.lanes % spread == 0 && depth % spread == 0 &&
         all_blocks(workload, stage, [&](int input, int block) { return input != 0 || block >= spread; });
}

bool fits_registers(int pixels, int vectors, const Target& target) {
  return pixels > 0 && vectors > 0 &&
         int64_t{pixels} * vectors + std::min(pixels, vectors) + 1 <= target.registers;
}

bool is_supported(const Workload& workload) {
  const size_t stages = workload.stages.size();
  for (size_t i = 0; i < stages; ++i) {
    if (stages > 1 && !is_chain_stage(workload, i, chain_axes(workload))) return false;
    const auto computes = [&](Algorithm algorithm) {
      return can_compute(algorithm, workload, static_cast<int>(i));
    };
    const auto general = {Algorithm::kDirect, Algorithm::kDepthwise, Algorithm::kMap, Algorithm::kLookup,
                          Algorithm::kPlain};
    if (std::ranges::none_of(general, computes)) return false;
  }
  return stages > 0;
}

std::string why_illegal(const Workload& workload, const Schedule& schedule, const Target& target) {
  if (!is_supported(workload)) return "no kernel takes these layouts";
  if (schedule.stages.size() != workload.stages.size()) {
    return fmt::format("it has {} stages, and the step {}", schedule.stages.size(), workload.stages.size());
  }
  if (std::ranges::any_of(knobs_of(schedule), [](int knob) { return knob < 0 || knob > kMaxKnob; })) {
    return fmt::format("knobs must be 0 to {}", kMaxKnob);
  }
  const int64_t tasks = int64_t{schedule.pixel_splits} * schedule.channel_splits;
  if (tasks < 1 || tasks > kMaxTasks) return fmt::format("the splits must make 1 to {} tasks", kMaxTasks);
  const bool chain = workload.stages.size() > 1;
  if (chain && schedule.strip < 1) return "a chain needs a strip of at least one row";
  if (schedule.channel_splits > 1 && (chain || schedule.stages[0].algorithm >= Algorithm::kMap)) {
    return "this step cannot split its channels";
  }
  for (size_t i = 0; i < workload.stages.size(); ++i) {
    const StageSchedule& stage = schedule.stages[i];
    if (!can_compute(stage.algorithm, workload, static_cast<int>(i))) {
      return fmt::format("the {} algorithm cannot compute this {}", to_string(stage.algorithm),
                         name_of(workload.stages[i].op));
    }
    if (std::string why = why_illegal(workload.stages[i], stage, target); !why.empty()) return why;
    if (std::string why = why_illegal_spread(workload, static_cast<int>(i), stage, target); !why.empty())
      return why;
  }
  return "";
}

}  // namespace graph_tune
