// The lowering of a graph and a config to steps. Homes are settled from the last node to the first, since a
// field may lie in its concat; steps are then emitted from the first to the last.
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "algorithms/algorithms.h"
#include "graph_tune/error.h"
#include "graph_tuner/config/config.h"
#include "graph_tuner/config/config_match.h"
#include "graph_tuner/config/plan_trace.h"
#include "graph_tuner/transforms.h"

namespace graph_tune {
namespace {

struct Stored {
  int buffer = -1;
  Version version;
  int transform = -1;  // the step that made this copy

  Location location() const { return {buffer, version.placement}; }
};

struct StoredTensor {
  Stored home;
  int port = -1;  // the output whose buffer that is
  std::optional<Transforms> transforms;
  std::vector<Stored> copies;  // that they made
  std::vector<Version> slots;  // of a concat
  std::vector<bool> in_place;
};

class Lowering {
 public:
  Lowering(const Graph& graph, const Config& config, const Target& target, const ScheduleSource& fallback,
           std::vector<std::string>* warnings)
      : graph_(graph),
        target_(target),
        fallback_(fallback),
        warnings_(warnings),
        rounding_limit_(config.rounding_limit.value_or(kAnyInexactness)),
        is_for_range_(config.samples.size() > 1),
        uses_(tensor_uses(graph)),
        regions_(regions_of(graph)),
        nodes_(match_config(graph, uses_, config)),
        tensors_(graph.size()) {
    trace_.tensors.resize(graph.size());
  }

  TracedPlan run() {
    add_ports();
    for (NodeId id = graph_.size() - 1; id >= 0; --id) {
      if (runs(id)) settle_home(id);
    }
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (const auto* control = graph_[id].as<op::Control>()) follow(*control);
      if (!runs(id)) continue;
      if (is_kernel(graph_[id])) emit_kernel(id);
      if (is_view(graph_[id].op)) alias(id);
      if (is_join(graph_[id].op)) copy_fields(id);
      deliver(id);
      trace_.tensors[id].layout = tensors_[id].home.version.layout;
    }
    return {std::move(plan_), std::move(trace_)};
  }

 private:
  bool runs(NodeId id) const { return uses_[id].live() && !nodes_[id].absorbed; }
  const NodeConfig& entry(NodeId id) const { return *nodes_[id].config; }
  const Extents& shape(NodeId id) const { return graph_[id].type.shape; }
  int output_buffer(int port) const { return static_cast<int>(graph_.inputs.size()) + port; }

  int add_buffer(Buffer buffer) {
    plan_.buffers.push_back(std::move(buffer));
    return static_cast<int>(plan_.buffers.size()) - 1;
  }

  Stored in_arena(NodeId id, Version version) {
    return {add_buffer({.bytes = bytes_of(id, version)}), std::move(version)};
  }

  Extent bytes_of(NodeId id, const Version& version) const {
    return span_of(shape(id), version.placement) * static_cast<int64_t>(size_of(graph_[id].type.dtype));
  }

  Stored in_variable(NodeId id, Version version) {
    Buffer buffer{.kind = Buffer::Kind::kVariable};
    if (const auto* store = graph_[id].as<op::Store>()) {
      version.placement.offset = store->row * shape(id).product();
      if (store->mode == op::Store::Mode::kNextTurn) buffer.kind = Buffer::Kind::kNextTurn;
      buffer.port = store->variable;
    } else {
      buffer.port = std::get<op::Load>(graph_[id].op).variable;
    }
    buffer.bytes = bytes_of(id, version);
    return {add_buffer(std::move(buffer)), std::move(version)};
  }

  // A copy that a region makes of an outer tensor is not there for later readers.
  void follow(const op::Control& control) {
    plan_.controls.push_back({static_cast<int>(plan_.steps.size()), control});
    if (control.opens_region()) before_regions_.emplace_back();
    if (control.kind != op::Control::Kind::kEnd) return;
    for (auto& [id, tensor] : before_regions_.back()) tensors_[id] = std::move(tensor);
    before_regions_.pop_back();
  }

  Stored as_given(NodeId id, Buffer buffer) {
    buffer.bytes = graph_[id].type.bytes();
    return {add_buffer(std::move(buffer)), dense_version(shape(id), plain_layout(graph_[id].type.rank()))};
  }

  void add_ports() {
    trace_.outputs.resize(graph_.outputs.size());
    for (int port = 0; port < graph_.inputs.size(); ++port) {
      const auto& [name, id] = graph_.inputs[port];
      plan_.inputs.push_back({name, graph_[id].type});
      tensors_[id].home = as_given(id, {.kind = Buffer::Kind::kInput, .port = port});
    }
    for (int port = 0; port < graph_.outputs.size(); ++port) {
      const auto& [name, id] = graph_.outputs[port];
      plan_.outputs.push_back({name, graph_[id].type});
      add_buffer({.kind = Buffer::Kind::kOutput, .bytes = graph_[id].type.bytes(), .port = port});
    }
  }

  void settle_home(NodeId id) {
    const Node& node = graph_[id];
    StoredTensor& tensor = tensors_[id];
    if (const auto* constant = node.as<op::Constant>()) {
      tensor.home = as_given(id, {.kind = Buffer::Kind::kConstant, .value = constant->value});
    }
    const std::optional<Layout>& chosen = entry(id).layout;
    if (!chosen) return;
    const Layout layout = canonical_layout(shape(id), *chosen);
    if (is_join(node.op) && node.as<op::Concat>() == nullptr) {
      tensor.home = in_variable(id, dense_version(shape(id), layout));
    } else if (!take_slot(id, layout)) {
      auto [version, port] = own_home(graph_, uses_, id, layout);
      tensor.port = port;
      tensor.home = port >= 0 ? Stored{output_buffer(port), version} : in_arena(id, version);
    }
    if (!is_join(node.op)) return;
    auto slots = slots_of(graph_, id, tensor.home.version);
    if (!slots) {
      throw InputError(
          fmt::format("the config's node \"{}\" cannot be {}: its fields do not start at whole blocks",
                      node.name, to_string(layout)));
    }
    tensor.slots = std::move(*slots);
    tensor.in_place.resize(tensor.slots.size());
  }

  // A field whose layout was edited away from its concat's is copied instead.
  bool take_slot(NodeId id, const Layout& layout) {
    const NodeId concat = nodes_[id].concat;
    if (concat < 0 || !may_lie_in(graph_, uses_, id, concat)) return false;
    const std::vector<NodeId>& fields = graph_[concat].inputs;
    const auto field = std::ranges::find(fields, id) - fields.begin();
    StoredTensor& whole = tensors_[concat];
    if (whole.slots[field].layout != layout) return false;
    tensors_[id].home = {whole.home.buffer, whole.slots[field]};
    whole.in_place[field] = true;
    trace_.tensors[id].concat = concat;
    return true;
  }

  const TransformConfig* listed_transform(NodeId id, const Layout& layout) const {
    const auto found = std::ranges::find(entry(id).transforms, layout, &TransformConfig::layout);
    return found == entry(id).transforms.end() ? nullptr : &*found;
  }

  Layout spelled(NodeId id, const Layout& layout) const {
    return layout == tensors_[id].home.version.layout ? layout : canonical_layout(shape(id), layout);
  }

  // The version that a reader in this layout gets. A copy is made when its first reader asks.
  Stored read(NodeId id, const Layout& layout, bool dense) {
    StoredTensor& tensor = tensors_[id];
    if (!before_regions_.empty()) before_regions_.back().try_emplace(id, tensor);
    if (listed_transform(id, layout) != nullptr) tensor.transforms->add(layout);
    const int source = tensor.transforms->serve({layout, dense});
    emit_transforms(id);
    return source == Transforms::kHome ? tensor.home : tensor.copies[source];
  }

  // Those that are new.
  void emit_transforms(NodeId id) {
    StoredTensor& tensor = tensors_[id];
    while (tensor.copies.size() < tensor.transforms->all().size()) {
      const auto& [layout, port] = tensor.transforms->all()[tensor.copies.size()];
      const Version version = dense_version(shape(id), layout);
      Stored& to = tensor.copies.emplace_back(port >= 0 ? Stored{output_buffer(port), version}
                                                        : in_arena(id, version));
      to.transform = static_cast<int>(plan_.steps.size());
      if (port >= 0) trace_.outputs[port].move = to.transform;
      const TransformConfig* listed = listed_transform(id, layout);
      emit_move(Step::Kind::kTransform, id, id, to, listed != nullptr ? listed->schedule : std::nullopt);
    }
  }

  void deliver(NodeId id) {
    StoredTensor& tensor = tensors_[id];
    for (const Delivery& delivery : uses_[id].deliveries) trace_.outputs[delivery.port] = {id};
    tensor.transforms.emplace(tensor.home.version, tensor.port, uses_[id].deliveries);
    // Once, and not in each turn of a loop.
    if (std::ranges::any_of(uses_[id].readers,
                            [&](NodeId reader) { return regions_[reader] != regions_[id]; })) {
      for (const TransformConfig& transform : entry(id).transforms)
        tensor.transforms->add(canonical_layout(shape(id), transform.layout));
    }
    emit_transforms(id);
  }

  void alias(NodeId id) {
    const NodeId input = graph_[id].inputs[0];
    const Layout layout =
        entry(id).inputs.empty() ? tensors_[input].home.version.layout : spelled(input, entry(id).inputs[0]);
    const auto try_alias = [&](const Stored& source) {
      auto version = viewed(graph_, id, source.version);
      if (!version) return false;
      tensors_[id].home = {source.buffer, std::move(*version)};
      trace_.tensors[id].sources = {{input, source.transform}};
      return true;
    };
    if (!try_alias(read(input, layout, false)))
      try_alias(read(input, plain_layout(graph_[input].type.rank()), true));
  }

  void copy_fields(NodeId id) {
    const StoredTensor& whole = tensors_[id];
    for (size_t field = 0; field < whole.slots.size(); ++field) {
      const NodeId input = graph_[id].inputs[field];
      if (graph_[input].type.is_empty()) continue;
      const bool in_place = whole.in_place[field];
      trace_.tensors[id].sources.push_back({input, in_place ? -1 : static_cast<int>(plan_.steps.size())});
      if (in_place) continue;
      emit_move(Step::Kind::kCopy, input, id, {whole.home.buffer, whole.slots[field]},
                field < entry(id).copies.size() ? entry(id).copies[field] : std::nullopt);
      if (const auto* concat = graph_[id].as<op::Concat>();
          concat && concat->streams_first_field && field == 0)
        plan_.steps.back().stores = Stores::kNonTemporal;
    }
  }

  void emit_move(Step::Kind kind, NodeId from, NodeId named, const Stored& to,
                 const std::optional<Schedule>& schedule) {
    const Stored& home = tensors_[from].home;
    trace_.steps.push_back(from);
    emit({.kind = kind,
          .name = graph_[named].name,
          .workload = transform_workload(graph_[from].type, home.version.layout, to.version.layout),
          .operands = {home.location()},
          .result = to.location()},
         schedule);
  }

  void emit_kernel(NodeId id) {
    auto& [workload, operands] = nodes_[id].kernel;
    workload.layout = tensors_[id].home.version.layout;
    auto layout = entry(id).inputs.begin();
    for (size_t i = 0; i < operands.size(); ++i) {
      if (!workload.operands[i].constant) workload.operands[i].layout = spelled(operands[i], *layout++);
    }
    // After an edit of the result's layout alone, the operands may have to follow it.
    if (!is_supported(workload)) {
      for (Operand& operand : workload.operands) {
        if (!operand.constant) operand.layout = canonical_layout(operand.extents(), workload.layout);
      }
    }
    Step step{.name = graph_[id].name, .result = tensors_[id].home.location()};
    for (int i = 0; i < operands.size(); ++i) {
      const Operand& operand = workload.operands[i];
      const bool dense = needs_dense_input(graph_[id], i);
      const Stored source =
          operand.constant ? tensors_[operands[i]].home : read(operands[i], operand.layout, dense);
      step.operands.push_back(source.location());
      if (!operand.constant) trace_.tensors[id].sources.push_back({operands[i], source.transform});
    }
    trace_.steps.push_back(id);
    step.workload = std::move(workload);
    emit(std::move(step), entry(id).schedule);
    if (is_for_range_) add_sizes(plan_.steps.back(), entry(id));
  }

  void add_sizes(Step& step, const NodeConfig& entry) const {
    if (entry.schedule != step.schedule || !varies(step.workload)) return;
    step.sizes = entry.sizes.empty() ? std::vector<SizedSchedule>{{0, step.schedule}} : entry.sizes;
    for (auto& [least, schedule] : step.sizes) {
      const bool is_allowed = objection(step.workload, schedule).empty();
      schedule = is_allowed ? packing_like(step.schedule, schedule) : step.schedule;
    }
  }

  std::string objection(const Workload& workload, const Schedule& schedule) const {
    std::string why = why_illegal(workload, schedule, target_);
    if (!why.empty() || inexactness(schedule, workload) <= rounding_limit_) return why;
    return fmt::format("its {} tile has a side of {}, and the config's rounding_limit is {}",
                       inexact_algorithm(schedule), inexactness(schedule, workload), rounding_limit_);
  }

  void emit(Step step, std::optional<Schedule> schedule) {
    const auto impossible = [&] {
      return InputError(fmt::format("the config's node \"{}\": no kernel computes {} in the layouts {} on {}",
                                    step.name, computation_key(step.workload), layout_key(step.workload),
                                    target_.cpu));
    };
    if (!is_supported(step.workload)) throw impossible();
    if (const std::string why = schedule ? objection(step.workload, *schedule) : ""; !why.empty()) {
      if (warnings_ != nullptr) {
        warnings_->push_back(fmt::format("\"{}\" gets a default schedule: {}", step.name, why));
      }
      schedule.reset();
    }
    if (!schedule) schedule = fallback_(step.workload);
    if (!schedule) throw impossible();
    step.schedule = std::move(*schedule);
    plan_.steps.push_back(std::move(step));
  }

  const Graph& graph_;
  const Target& target_;
  const ScheduleSource& fallback_;
  std::vector<std::string>* warnings_;
  int rounding_limit_;
  bool is_for_range_;
  std::vector<TensorUse> uses_;
  std::vector<int> regions_;
  std::vector<MatchedNode> nodes_;
  std::vector<StoredTensor> tensors_;
  std::vector<std::map<NodeId, StoredTensor>> before_regions_;  // for each that is open
  Plan plan_;
  PlanTrace trace_;
};

}  // namespace

Plan make_plan(const Graph& graph, const Config& config, const Target& target, const ScheduleSource& fallback,
               std::vector<std::string>* warnings) {
  return trace_plan(graph, config, target, fallback, warnings).plan;
}

TracedPlan trace_plan(const Graph& graph, const Config& config, const Target& target,
                      const ScheduleSource& fallback, std::vector<std::string>* warnings) {
  return Lowering(graph, config, target, fallback, warnings).run();
}

}  // namespace graph_tune
