#include "driver/step_title.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace graph_tune {
namespace {

std::string name_of_map(const op::Map& map, int rank) {
  const auto count = [&](Fn fn) { return std::ranges::count(map.expr.terms, fn, &Term::fn); };
  if (count(Fn::kLargest) > 0 && count(Fn::kExp) > 0) return count(Fn::kLog) > 0 ? "log softmax" : "softmax";
  if (count(Fn::kSum) > 0 && count(Fn::kSqrt) > 0) {
    if (rank > 3 && map.axes.size() > 1) return "instance norm";
    return count(Fn::kSum) > 1 ? "layer norm" : count(Fn::kSub) > 0 ? "deviation" : "RMS norm";
  }
  if (std::ranges::any_of(map.expr.terms, [&](const Term& term) { return is_mean(map.expr, term); }))
    return count(Fn::kSub) > 0 && count(Fn::kMul) > 0 ? "variance" : "mean";

  constexpr size_t kMostWords = 3;
  std::vector<std::string_view> words;
  for (const Term& term : map.expr.terms) {
    const std::string_view word = traits_of(term.fn).name;
    if (arity(term.fn) > 0 && std::ranges::count(words, word) == 0) words.push_back(word);
  }
  if (words.empty()) return "copy";
  return words.size() > kMostWords ? "elementwise" : fmt::to_string(fmt::join(words, "+"));
}

}  // namespace

std::string title_of(const Workload& workload) {
  std::string title(summary_of(computation_key(workload)));
  size_t at = 0;
  for (const Stage& stage : workload.stages) {
    const auto* map = std::get_if<op::Map>(&stage.op);
    if (map == nullptr) continue;
    const std::string name = name_of_map(*map, stage.type.rank());
    at = title.find("map", at);
    title.replace(at, std::string_view("map").size(), name);
    at += name.size();
  }
  constexpr std::string_view kProduct = "matmul";
  const size_t softmax = title.find(" | softmax | matmul");
  if (!title.starts_with(kProduct) || softmax == std::string::npos) return title;
  return "attention" + title.substr(kProduct.size(), softmax - kProduct.size());
}

}  // namespace graph_tune
