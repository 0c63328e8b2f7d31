// The "precision" of a config.
#include <fmt/ranges.h>

#include <cmath>

#include "graph/dtype.h"
#include "graph_tuner/config/json_fields.h"

namespace graph_tune::config_json {
namespace {

std::string layer_text(const LayerPrecision& layer) {
  const std::string reason = layer.reason.empty() ? "" : R"(, "reason": )" + json_string(layer.reason);
  return fmt::format(R"({{"name": {}, "encoding": "{}"{}}})", json_string(layer.name), layer.encoding.name,
                     reason);
}

std::string scaling_text(const Scaling& scaling) {
  return fmt::format(
      R"({{"name": {}, "axis": {}, "type": "{}",{}{} "low": {}, "high": {}, "factors": [{}], "offsets": [{}], "means": [{}]}})",
      json_string(scaling.tensor), scaling.axis, to_string(scaling.dtype),
      has_row_scales(scaling.form)            ? R"( "rows": true,)"
      : scaling.form == DataForm::kInt8Blocks ? R"( "blocks": true,)"
                                              : "",
      scaling.in_producer || !has_fixed_scales(scaling.form) ? "" : R"( "in_producer": false,)", scaling.low,
      scaling.high, fmt::join(scaling.factors, ","), fmt::join(scaling.offsets, ","),
      fmt::join(scaling.means, ","));
}

double number_of(const Json& json) {
  if (!json.is_number() || !std::isfinite(json.get<float>())) throw InputError("must be a finite number");
  return json.get<double>();
}

std::vector<float> floats_of(const Json& json) {
  if (!json.is_array()) throw InputError("must be a list");
  std::vector<float> values;
  for (const Json& item : json) values.push_back(static_cast<float>(number_of(item)));
  return values;
}

Encoding encoding_of(const Json& json) {
  if (const auto encoding = find_encoding(text_of(json))) return *encoding;
  throw InputError(fmt::format("{} is no encoding", json.dump()));
}

DType integer_type_of(const Json& json) {
  for (const DType dtype : {DType::kUint8, DType::kInt8, DType::kInt16}) {
    if (text_of(json) == to_string(dtype)) return dtype;
  }
  throw InputError("must be uint8, int8 or int16");
}

LayerPrecision layer_from(const Json& json) {
  const Fields fields(json, {"name", "encoding", "reason"});
  return {fields.get("name", text_of), fields.get("encoding", encoding_of),
          fields.has("reason") ? fields.get("reason", text_of) : ""};
}

Scaling scaling_from(const Json& json) {
  const Fields fields(json, {"name", "axis", "type", "rows", "blocks", "in_producer", "low", "high",
                             "factors", "offsets", "means"});
  const auto small = [&](const char* key) {
    return static_cast<int>(fields.get(key, integer_in(INT16_MIN, INT16_MAX)));
  };
  const DType dtype = fields.get("type", integer_type_of);
  const bool of_rows = fields.has("rows") && fields.get("rows", truth_of);
  return {fields.get("name", text_of),
          small("axis"),
          fields.has("blocks") && fields.get("blocks", truth_of) ? DataForm::kInt8Blocks
          : dtype == DType::kInt16 ? (of_rows ? DataForm::kInt16Rows : DataForm::kInt16)
                                   : (of_rows ? DataForm::kInt8Rows : DataForm::kInt8),
          dtype,
          small("low"),
          small("high"),
          fields.get("factors", floats_of),
          fields.get("offsets", floats_of),
          fields.get("means", floats_of),
          !fields.has("in_producer") || fields.get("in_producer", truth_of)};
}

TradePoint point_from(const Json& json) {
  const Fields fields(json, {"ms", "error"});
  return {fields.get("ms", number_of), fields.get("error", number_of)};
}

std::string range_text(const InputRange& range) {
  return fmt::format(
      R"({{"name": {}, "axis": {}, "least": [{}], "most": [{}], "least_variation": {}, "most_variation": {}}})",
      json_string(range.name), range.axis, fmt::join(range.least, ","), fmt::join(range.most, ","),
      range.least_variation, range.most_variation);
}

InputRange range_from(const Json& json) {
  const Fields fields(json, {"name", "axis", "least", "most", "least_variation", "most_variation"});
  InputRange range{fields.get("name", text_of),
                   static_cast<int>(std::clamp<double>(fields.get("axis", number_of), -1, INT8_MAX)),
                   fields.get("least", floats_of),
                   fields.get("most", floats_of),
                   fields.get("least_variation", number_of),
                   fields.get("most_variation", number_of)};
  if (range.least.empty() || range.least.size() != range.most.size())
    throw InputError(R"("least" and "most" must have one entry each, or one for each channel)");
  return range;
}

}  // namespace

std::string precision_text(const Precision& precision) {
  const auto point_text = [](const TradePoint& point) {
    return fmt::format(R"({{"ms": {:.4g}, "error": {:.3g}}})", point.ms, point.error);
  };
  std::string optional =
      precision.inputs.empty() ? "" : "\n    \"inputs\": [" + list(precision.inputs, range_text) + "],";
  if (!precision.rounded_file.empty())
    optional += fmt::format("\n    \"rounded_file\": {}, \"rounded_digest\": {},",
                            json_string(precision.rounded_file), json_string(precision.rounded_digest));
  if (precision.tokens > 0) optional += fmt::format("\n    \"tokens\": {:.4g},", precision.tokens);
  return fmt::format(R"({{
    "max_error": {}, "error": {}, "weights": {}, "byte_weights_limit": {},{}
    "layers": [
      {}
    ],
    "trade": [{}],
    "scales": [
      {}
    ]
  }})",
                     precision.max_error, precision.error, json_string(precision.weights),
                     precision.byte_weights_limit, optional, list(precision.layers, layer_text, ",\n      "),
                     list(precision.trade, point_text), list(precision.scalings, scaling_text, ",\n      "));
}

Precision precision_from(const Json& json) {
  const Fields fields(json, {"max_error", "error", "weights", "byte_weights_limit", "inputs", "rounded_file",
                             "rounded_digest", "tokens", "layers", "trade", "scales"});
  const bool has_file = fields.has("rounded_file") || fields.has("rounded_digest");
  return {fields.get("max_error", number_of),
          fields.get("error", number_of),
          fields.get("weights", text_of),
          static_cast<int>(fields.get("byte_weights_limit", integer_in(1, INT8_MAX))),
          fields.list("layers", layer_from),
          fields.list("scales", scaling_from),
          fields.list("trade", point_from),
          fields.list("inputs", range_from),
          {},
          has_file ? fields.get("rounded_file", text_of) : "",
          has_file ? fields.get("rounded_digest", text_of) : "",
          fields.has("tokens") ? fields.get("tokens", number_of) : 0};
}

}  // namespace graph_tune::config_json
