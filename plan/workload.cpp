#include "plan/workload.h"

#include <fmt/format.h>

#include <algorithm>

#include "graph/op_words.h"
#include "graph/reference.h"
#include "plan/chains.h"

namespace graph_tune {
namespace {

// A hash that is the same on every machine and in every run, because records keep it.
class StableHash {
 public:
  void add(uint64_t word) {
    value_ = (value_ ^ word) * 0x9e3779b97f4a7c15;
    value_ ^= value_ >> 29;
  }

  template <class T>
  void add(const std::vector<T>& words) {
    add(words.size());
    for (const T word : words) add(static_cast<uint64_t>(word));
  }

  void add(const TensorType& type) {
    add(static_cast<uint64_t>(type.dtype));
    add(type.shape);
  }

  uint64_t value() const { return value_; }

 private:
  uint64_t value_ = 0xcbf29ce484222325;
};

const TensorType& type_of_input(const Workload& workload, size_t stage, int input) {
  return input == Stage::kPrevious ? workload.stages[stage - 1].type : workload.operands[input].type;
}

void append_shape(std::string& text, const Shape& shape) {
  for (size_t i = 0; i < shape.size(); ++i) text += (i == 0 ? " " : "x") + std::to_string(shape[i]);
}

void append_window(std::string& text, const Window& window) {
  for (size_t i = 0; i < window.size(); ++i) text += (i == 0 ? " k" : "x") + std::to_string(window[i].size);
  for (size_t i = 0; i < window.size(); ++i) text += (i == 0 ? " s" : "x") + std::to_string(window[i].stride);
}

void append_summary(std::string& text, const Workload& workload, size_t index) {
  const Stage& stage = workload.stages[index];
  text += name_of(stage.op);
  if (index == 0) {
    append_shape(text,
                 (stage.inputs.empty() ? stage.type : type_of_input(workload, 0, stage.inputs[0])).shape);
  }
  if (const auto* conv = std::get_if<op::Conv>(&stage.op)) {
    text += " o" + std::to_string(stage.type.shape[1]);
    append_window(text, conv->window);
    if (conv->groups > 1) text += " g" + std::to_string(conv->groups);
    if (conv->transposed) text += " transposed";
  } else if (const auto* pool = std::get_if<op::Pool>(&stage.op)) {
    append_window(text, pool->window);
  } else if (std::holds_alternative<op::MatMul>(stage.op)) {
    text += " n" + std::to_string(stage.type.shape.back());
  } else if (const auto* attention = std::get_if<op::Attention>(&stage.op)) {
    text += " n" + std::to_string(type_of_input(workload, index, stage.inputs[1]).shape.end()[-2]);
    if (attention->packing != op::Attention::Packing::kNone) text += " packed";
    if (attention->rounds) text += " bf16";
  }
  // Narrow operands, as in "u8*i8".
  const auto name = [&](int input) {
    const DTypeTraits& traits = traits_of(type_of_input(workload, index, stage.inputs[input]).dtype);
    return fmt::format("{}{}", static_cast<char>(traits.kind), 8 * traits.bytes);
  };
  if (has_block_weights(stage.op)) {
    const Blocks& blocks = std::get<op::MatMul>(stage.op).blocks;
    text += fmt::format(" {}*u{} b{}", blocks.rounds_data ? "i8" : "f32", blocks.bits, blocks.size);
    if (blocks.has_halves) text += " f16";
  } else if (limits_of(stage.op) != nullptr && name(1) != "f32") {
    text += " " + name(0) + "*" + name(1);
  }
  if (may_round(stage.op))
    text += fmt::format(" t{}x{}", limits_of(stage.op)->tile_h, limits_of(stage.op)->tile_w);
}

double taps_of(const Window& window) {
  double taps = 1;
  for (const WindowAxis& axis : window) taps *= static_cast<double>(axis.size);
  return taps;
}

double stage_flops(const Workload& workload, size_t index) {
  const Stage& stage = workload.stages[index];
  const auto elements = [](const TensorType& type) { return static_cast<double>(type.elements()); };
  const auto input = [&](int i) -> const TensorType& {
    return type_of_input(workload, index, stage.inputs[i]);
  };
  if (const auto* conv = std::get_if<op::Conv>(&stage.op)) {
    // Each element on the side that the window does not slide over meets a group of the other's channels.
    const TensorType& fixed = conv->transposed ? input(0) : stage.type;
    const int64_t channels = (conv->transposed ? stage.type : input(0)).shape[1] / conv->groups;
    return 2 * elements(fixed) * static_cast<double>(channels) * taps_of(conv->window);
  }
  if (std::holds_alternative<op::MatMul>(stage.op)) {
    return 2 * elements(stage.type) * static_cast<double>(input(0).shape.back());
  }
  if (const auto* attention = std::get_if<op::Attention>(&stage.op)) {
    const bool is_packed = attention->packing != op::Attention::Packing::kNone;
    const double items = is_packed ? elements(input(static_cast<int>(stage.inputs.size()) - 2)) : 1;
    const auto size = [&](int i, int axis) { return static_cast<double>(input(i).shape.end()[axis]); };
    return 2 * elements(stage.type) * size(1, -2) / items * (1 + size(0, -1) / size(2, -1));
  }
  if (const auto* pool = std::get_if<op::Pool>(&stage.op))
    return elements(stage.type) * taps_of(pool->window);
  if (const auto* map = std::get_if<op::Map>(&stage.op)) {
    double points = elements(stage.type);
    for (int i = 0; i < std::ssize(stage.inputs); ++i) points = std::max(points, elements(input(i)));
    const auto computes = [](const Term& term) { return arity(term.fn) > 0; };
    return points * static_cast<double>(std::ranges::count_if(map->expr.terms, computes));
  }
  return 0;
}

Layout inner_layout(const Workload& chain, const TensorType& type) {
  return chain_axes(chain).of_images ? channels_last_layout(type.rank()) : plain_layout(type.rank());
}

// A size that depends on data is made up, and one that is 0 is taken as 1, each on its own. So they may break
// what the primitive needs of its operands and its result.
void make_possible(Stage& stage, std::vector<Operand>& operands) {
  Shape& shape = stage.type.shape;
  const auto input = [&](int i) -> TensorType& { return operands[stage.inputs[i]].type; };
  if (const auto* gather = std::get_if<op::Gather>(&stage.op))
    input(0).shape[gather->axis] = std::max<int64_t>(input(0).shape[gather->axis], 1);
  if (const auto* top = std::get_if<op::TopK>(&stage.op))
    shape[top->axis] = std::min(shape[top->axis], input(0).shape[top->axis]);
  if (std::holds_alternative<op::Append>(stage.op)) shape[2] = std::max(shape[2], input(1).shape[2]);
  if (std::holds_alternative<op::Find>(stage.op)) shape = {input(0).elements() + 1};
  if (std::holds_alternative<op::Suppress>(stage.op)) shape = {input(1).elements() + 1};
}

}  // namespace

Operand operand_of(const ValueType& type, Layout layout, bool constant) {
  return {type.typical(), std::move(layout), constant, type.is_fixed() || constant ? Extents() : type.shape};
}

Stage stage_of(Op op, std::vector<int> inputs, const ValueType& type) {
  return {std::move(op), std::move(inputs), type.typical(), type.is_fixed() ? Extents() : type.shape};
}

Workload transform_workload(const ValueType& type, const Layout& from, const Layout& to) {
  return {{operand_of(type, from)}, {stage_of(op::Map{identity_expr(type.dtype)}, {0}, type)}, to};
}

bool varies(const Workload& workload) { return !size_of(workload).is_fixed(); }

std::string variation_key(const Workload& workload) {
  std::string key;
  const auto add = [&](const auto& tensor) {
    for (const Extent& extent : tensor.varying) key += fmt::format("{:x},", extent.fingerprint());
    key += ';';
  };
  std::ranges::for_each(workload.operands, add);
  std::ranges::for_each(workload.stages, add);
  return key;
}

Workload sampled(Workload workload, Substitution& value_of) {
  const auto sample = [&](auto& tensor) {
    for (size_t axis = 0; axis < tensor.varying.size(); ++axis)
      tensor.type.shape[axis] = std::clamp<int64_t>(value_of(tensor.varying[axis]).fixed(), 1, kMaxElements);
  };
  std::ranges::for_each(workload.operands, sample);
  for (Stage& stage : workload.stages) {
    sample(stage);
    stage.op = substituted(std::move(stage.op), value_of);
    make_possible(stage, workload.operands);
  }
  return workload;
}

Extent size_of(const Workload& workload) {
  Extent size = workload.stages.back().extents().product();
  for (const Operand& operand : workload.operands) size += operand.constant ? 0 : operand.extents().product();
  return size;
}

int64_t typical_size_of(const Workload& workload) {
  int64_t size = workload.type().elements();
  for (const Operand& operand : workload.operands) size += operand.constant ? 0 : operand.type.elements();
  return size;
}

Workload stage_workload(const Workload& chain, int index) {
  Workload workload{.stages = {chain.stages[index]}};
  Stage& stage = workload.stages[0];
  workload.layout = index + 1 == std::ssize(chain.stages) ? chain.layout : inner_layout(chain, stage.type);
  for (int& input : stage.inputs) {
    const TensorType& type = type_of_input(chain, index, input);
    workload.operands.push_back(input == Stage::kPrevious ? Operand{type, inner_layout(chain, type), false,
                                                                    chain.stages[index - 1].varying}
                                                          : chain.operands[input]);
    input = static_cast<int>(workload.operands.size()) - 1;
  }
  return workload;
}

std::string computation_key(const Workload& workload) {
  StableHash hash;
  hash.add(workload.operands.size());
  for (const Operand& operand : workload.operands) {
    hash.add(operand.type);
    hash.add(operand.constant);
  }
  std::string key;
  for (size_t index = 0; index < workload.stages.size(); ++index) {
    const Stage& stage = workload.stages[index];
    hash.add(to_words(stage.op, true));
    hash.add(stage.inputs);
    hash.add(stage.type);
    if (index > 0) key += " | ";
    append_summary(key, workload, index);
  }
  return key + fmt::format(" #{:016x}", hash.value());
}

std::string_view summary_of(std::string_view computation) {
  return computation.substr(0, computation.rfind(" #"));
}

std::string layout_key(const Workload& workload) {
  std::string key;
  const char* separator = "";
  for (const Operand& operand : workload.operands) {
    if (operand.constant) continue;
    key += separator + to_string(operand.layout);
    separator = ",";
  }
  return key + ">" + to_string(workload.layout);
}

double flops_of(const Workload& workload) {
  double flops = 0;
  for (size_t index = 0; index < workload.stages.size(); ++index) flops += stage_flops(workload, index);
  return flops;
}

double bytes_of(const Workload& workload) {
  size_t bytes = workload.type().bytes();
  for (const Operand& operand : workload.operands) bytes += operand.type.bytes();
  // A lookup reads only the rows that it gives.
  if (std::holds_alternative<op::Gather>(workload.stages[0].op))
    bytes -= std::max(workload.operands[0].type.bytes(), workload.type().bytes()) - workload.type().bytes();
  return static_cast<double>(bytes);
}

Tensor evaluate(const Workload& workload, std::span<const Tensor> operands) {
  Tensor result;
  for (const Stage& stage : workload.stages) {
    std::vector<Tensor> inputs(stage.inputs.size());
    std::ranges::transform(stage.inputs, inputs.begin(),
                           [&](int input) { return input == Stage::kPrevious ? result : operands[input]; });
    result = evaluate(stage.op, inputs, stage.type);
  }
  return result;
}

}  // namespace graph_tune
