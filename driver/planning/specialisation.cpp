#include "driver/planning/specialisation.h"

namespace graph_tune {

bool ServedShapes::contains(std::span<const Shape> shapes) const {
  std::optional<SymbolValues> dimensions = dimensions_of(inputs, shapes);
  if (!dimensions) return false;
  const bool is_empty = std::ranges::count(*dimensions, 0, &SymbolValues::value_type::second) > 0;
  Substitution value_of = substitution_of(*std::move(dimensions));
  const auto holds = [&](const Condition& condition) { return value_of(condition.margin).fixed() >= 0; };
  return std::ranges::all_of(assumptions, holds) &&
         (!is_empty || std::ranges::all_of(assumptions_if_empty, holds));
}

SpecialisedModel specialised_model(const OnnxSource& source, ImportOptions options) {
  ServedShapes served;
  Substitution positive(
      [](const Symbol& symbol) { return Extent({symbol.number, symbol.name, 1, kMaxElements}); });
  options.assumed = [&](const Condition& condition) {
    const bool needs_no_more = Condition{positive(condition.margin)}.always();
    (needs_no_more ? served.assumptions_if_empty : served.assumptions).push_back(condition);
  };
  Model model = model_of(source, options);
  served.inputs = input_shapes_of(model.impl().graph);
  return {std::move(model), std::move(served)};
}

Model general_model(const Model& model) {
  const Model::Impl& own = model.impl();
  Model::Impl impl = model_of(own.source.value(), {.open = own.open, .specialises = false}).impl();
  impl.shapes = own.shapes;
  return Model(std::make_shared<const Model::Impl>(std::move(impl)));
}

}  // namespace graph_tune
