#include "driver/step_title.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "plan/algorithm.h"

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

// The summary of its computation, with "layer norm", "softmax", "gelu" or the like for each "map", and with
// "attention" for the chain that is one.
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

}  // namespace

StepProfile describe(const Step& step) {
  constexpr const char* kKinds[] = {"kernel", "transform", "copy"};
  const std::string kind = kKinds[static_cast<int>(step.kind)];
  std::string title = title_of(step.workload);
  if (step.kind != Step::Kind::kKernel) title.replace(0, title.find(' '), kind);
  const auto is_plain = [](const StageSchedule& stage) { return !stage.algorithm().generates_code; };
  return {.name = step.name,
          .kind = kind,
          .computation = std::string(summary_of(computation_key(step.workload))),
          .layouts = layout_key(step.workload),
          .schedule = to_string(step.schedule),
          .is_plain = std::ranges::any_of(step.schedule.stages, is_plain),
          .flops = flops_of(step.workload),
          .bytes = bytes_of(step.workload),
          .is_exact = is_exact(step.schedule),
          .title = title};
}

}  // namespace graph_tune
