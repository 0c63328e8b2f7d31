#include "kernel_tuner/records/autotvm.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <sstream>
#include <utility>

#include "algorithms/scheduling/knobs.h"

namespace graph_tune {
namespace {

using Json = nlohmann::json;

constexpr int kMostPixels = 14;  // a wider tile only costs compile time

// Padding is left out: it hardly bears on a tile, and exporters spell it in several ways.
std::string key_of(const Shape& data, const Shape& weights, const Shape& strides, const Shape& dilation) {
  return fmt::format("conv2d {} w{} s{} d{}", fmt::join(data, "x"), fmt::join(weights, "x"),
                     fmt::join(strides, "x"), fmt::join(dilation, "x"));
}

Shape pair_of(const Json& value) {
  return value.is_array() ? value.get<Shape>() : Shape(2, value.get<int64_t>());
}

// A depthwise convolution's weights are [C, multiplier, H, W] in TVM and [C * multiplier, 1, H, W] here.
Shape weights_of(const std::string& task, Shape weights) {
  if (task.starts_with("depthwise") && weights.size() == 4 && weights[0] < INT32_MAX &&
      weights[1] < INT32_MAX && weights[0] > 0 && weights[1] > 0) {
    weights[0] *= std::exchange(weights[1], 1);
  }
  return weights;
}

std::optional<Record> hint_of(const Json& line) {
  const auto task = line.at("input").at(1).get<std::string>();
  const Json& result = line.at("result");
  if (task != "conv2d_NCHWc.x86" && task != "depthwise_conv2d_NCHWc.x86") return {};
  const auto costs = result.at(0).get<std::vector<double>>();
  double seconds = 0;
  for (const double cost : costs) seconds += cost / static_cast<double>(costs.size());
  if (result.at(1) != 0 || seconds <= 0 || seconds > 1e6) return {};

  std::map<std::string, int> knobs = {{"tile_ic", 1}, {"tile_oc", 1}, {"tile_ow", 1}, {"tile_oh", 1}};
  for (const Json& knob : line.at("config").at("entity")) {
    const Json& value = knob.at(2).is_array() ? knob.at(2).at(1) : knob.at(2);
    if (value.is_number_integer()) knobs[knob.at(0).get<std::string>()] = value.get<int>();
  }
  const Json& arguments = line.at("input").at(2);
  Record hint;
  hint.computation =
      key_of(arguments.at(0).at(1).get<Shape>(), weights_of(task, arguments.at(1).at(1).get<Shape>()),
             pair_of(arguments.at(2)), pair_of(arguments.at(4)));
  hint.layouts = fmt::format("NCHW{}c>NCHW{}c", knobs["tile_ic"], knobs["tile_oc"]);
  hint.schedule =
      fmt::format("tile_oc {} tile_ow {} tile_oh {}", knobs["tile_oc"], knobs["tile_ow"], knobs["tile_oh"]);
  hint.target = kAutoTvmTarget;
  hint.ns = std::llround(seconds * 1e9);
  return hint;
}

}  // namespace

bool is_autotvm_line(std::string_view line) {
  if (!line.starts_with('{')) return false;
  const Json json = Json::parse(line, nullptr, false);
  return (json.contains("input") && json.contains("config") && json.contains("result")) ||
         (json.contains("i") && json.contains("r") && json.contains("v"));
}

std::optional<Record> autotvm_hint(std::string_view line) {
  try {
    return hint_of(Json::parse(line));
  } catch (const Json::exception&) {
    return {};
  }
}

std::string autotvm_key(const Workload& workload) {
  const Stage& stage = workload.stages.front();
  const auto* conv = std::get_if<op::Conv>(&stage.op);
  if (workload.stages.size() != 1 || conv == nullptr || conv->transposed || conv->window.size() != 2)
    return "";
  const Window& window = conv->window;
  return key_of(workload.operands[stage.inputs[0]].type.shape, workload.operands[stage.inputs[1]].type.shape,
                {window[0].stride, window[1].stride}, {window[0].dilation, window[1].dilation});
}

std::optional<Schedule> nearest_to_autotvm(const std::string& hint, std::span<const Schedule> space,
                                           const Target& target) {
  std::string name;
  int channels = 0;
  int width = 0;
  int height = 0;
  std::istringstream(hint) >> name >> channels >> name >> width >> name >> height;
  const auto found =
      std::ranges::find_if(space, [](const Schedule& own) { return is_exact(own) && !needs_timing(own); });
  if (channels < 1 || width < 1 || height < 1 || found == space.end()) return {};
  Schedule schedule = *found;
  StageSchedule& stage = schedule.stages.front();
  const int vectors = stage.has(kVectors) ? std::clamp(channels / target.lanes, 1, target.registers / 4) : 1;
  if (stage.has(kVectors)) stage[kVectors] = vectors;
  stage[kPixels] = static_cast<int>(std::min<int64_t>(int64_t{width} * height, kMostPixels));
  while (!fits_registers(stage[kPixels], vectors, target)) --stage[kPixels];
  return schedule;
}

}  // namespace graph_tune
