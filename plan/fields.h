// Specs and lists of arguments name their members once, in fields(). Hashing, the lowering and the emitters
// all walk that list.
#pragma once

#include <tuple>
#include <type_traits>

namespace graph_tune {

// Calls `visit` on each part of `value` that it takes, or else goes on into that part's fields or elements.
template <class T, class Visit>
void for_each_field(T& value, const Visit& visit) {
  if constexpr (std::is_invocable_v<const Visit&, T&>) {
    visit(value);
  } else if constexpr (requires { value.fields(); }) {
    std::apply([&](auto&... field) { (for_each_field(field, visit), ...); }, value.fields());
  } else {
    for (auto& element : value) for_each_field(element, visit);
  }
}

// Several lambdas as one.
template <class... Lambdas>
struct Overloaded : Lambdas... {
  using Lambdas::operator()...;
};
template <class... Lambdas>
Overloaded(Lambdas...) -> Overloaded<Lambdas...>;

}  // namespace graph_tune
