// What a study says in words and figures of the plan that was chosen.
#pragma once

#include <map>
#include <string>

#include "driver/precision/study.h"

namespace graph_tune {

using EncodingPins = std::map<std::string, Encoding>;

// Lists every Conv and MatMul, each with why it is not narrower, and the frontier.
Precision described(const Study& study, const TradePlan& plan, const std::vector<TradePlan>& frontier,
                    const EncodingPins& pins);

// Of the multiplications of all Convs and MatMuls, by encoding.
std::map<std::string, double> shares_of(const Graph& graph, const Precision& precision);

}  // namespace graph_tune
