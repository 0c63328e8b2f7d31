#include "codegen/finish.h"

#include "codegen/expression.h"
#include "codegen/integers.h"
#include "codegen/vectors.h"
#include "plan/ranges.h"

namespace graph_tune::emit {
namespace {

constexpr int kRegistersOfALongFormula = 5;
constexpr int kPackedTogether = 4;

bool is_sum(const Term& term) { return term.fn == Fn::kInput && term.integer == 0; }

bool is_long(Fn fn) {
  return traits_of(fn).kind == FnTraits::kElementary || traits_of(fn).kind == FnTraits::kLibraryCall;
}

// For each term, whether it is the same for all pixels of a row.
std::vector<bool> terms_of_channels(const Finish& spec) {
  std::vector<bool> inputs_vary;
  for (const Access& access : spec.operands) inputs_vary.push_back(inputs_vary.empty() || access.pixel != 0);
  std::vector<bool> same = varying_terms(spec.epilogue, inputs_vary, {});
  same.flip();
  return same;
}

}  // namespace

Finisher::Finisher(Builder& k, const Finish& spec, const std::vector<Pointer>& pointers,
                   bool starts_from_bias)
    : k_(&k), spec_(&spec) {
  for (size_t i = 0; i < pointers.size(); ++i) addresses_.push_back(k.address(pointers[i], access(i).dtype));
  const std::vector<Term>& terms = spec.epilogue.terms;
  const auto reads_sum = [&](const Term& term) {
    return std::ranges::any_of(term.args, [&](int arg) { return arg >= 0 && is_sum(terms[arg]); });
  };
  if (!starts_from_bias || is_sum(terms.back()) || std::ranges::count_if(terms, reads_sum) != 1) return;
  const auto add = std::ranges::find_if(terms, reads_sum);
  if (add->fn != Fn::kAdd || add->exact) return;
  const Term& other = terms[add->args[is_sum(terms[add->args[0]]) ? 1 : 0]];
  if (other.fn != Fn::kInput || is_sum(other)) return;
  if (access(other.integer).pixel != 0 || access(other.integer).row != 0) return;
  sum_term_ = static_cast<int>(add - terms.begin());
  bias_input_ = static_cast<int>(other.integer);
}

template <class Offset>
Finisher Finisher::moved(const Offset& offset) const {
  Finisher copy = *this;
  for (size_t i = 0; i < addresses_.size(); ++i) copy.addresses_[i] = addresses_[i] + offset(i);
  return copy;
}

Finisher Finisher::at_row(Index row) const {
  return moved([&](size_t i) { return row * access(i).row; });
}

Finisher Finisher::at_pixel(Index pixel) const {
  return moved([&](size_t i) { return pixel * access(i).pixel; });
}

Finisher Finisher::at_channel(Index channel, int64_t delta) const {
  return moved([&](size_t i) { return offset_of(access(i).channel, channel, delta); });
}

Finisher Finisher::at_group(Index group, const std::vector<Extent>& steps) const {
  return moved([&](size_t i) { return group * steps[i]; });
}

Value Finisher::bias(const LaneCount& lanes) const {
  return bias_input_ > 0 ? load(*k_, addresses_[bias_input_], access(bias_input_).channel, lanes)
                         : k_->splat(0);
}

void Finisher::look_ahead(int64_t ahead, int64_t pixels) const {
  for (size_t i = 0; i < addresses_.size(); ++i) {
    const Access& by = access(i);
    if (by.look_ahead) prefetch_pixels(*k_, addresses_[i] + ahead * by.pixel, by.pixel, pixels);
  }
}

Sums Finisher::hold(const Values& sums) const {
  const int pixels = static_cast<int>(sums.size());
  if (std::ranges::none_of(spec_->epilogue.terms, is_long, &Term::fn)) return {sums};
  Address parked = k_->stack_floats(int64_t{pixels} * k_->lanes());
  parked.element = sums[0]->getType()->getScalarType();
  store_pixels(*k_, sums, parked, {1}, k_->lanes(), k_->lanes());
  return {sums, parked};
}

Values Finisher::shared_terms(const LaneCount& lanes) const {
  const Expr& expr = spec_->epilogue;
  const std::vector<bool> same = terms_of_channels(*spec_);
  Values values(expr.terms.size());
  for (int number = 0; std::cmp_less(number + 1, values.size()); ++number) {
    if (!same[number] || arity(expr.terms[number].fn) == 0) continue;
    evaluate(*k_, expr, number, values, [&](const Term& term) {
      return from_memory(*k_, load(*k_, addresses_[term.integer], access(term.integer).channel, lanes),
                         term.dtype);
    });
  }
  return values;
}

void Finisher::store(const Sums& sums, const LaneCount& lanes) const {
  Builder& k = *k_;
  const Expr& expr = spec_->epilogue;
  // Planar rows are transposed together, and long formulas overlap. Narrow results are packed together.
  // Otherwise each pixel is stored at once, which frees its register.
  const int pixels = static_cast<int>(sums.values.size());
  const int together = std::max(sums.parked ? k.target().registers / kRegistersOfALongFormula : 1,
                                is_quantised(expr) ? kPackedTogether : 1);
  const int even = sums.parked ? static_cast<int>(ceil_div(pixels, ceil_div(pixels, together))) : together;
  const int most = access(0).channel.has_gaps() ? pixels : even;
  const Values shared = shared_terms(lanes);
  for (int first = 0; first < pixels; first += most) {
    const int batch = std::min(most, pixels - first);
    std::vector<Values> inputs(addresses_.size());
    for (int p = first; p < first + batch; ++p)
      inputs[0].push_back(sums.parked ? load(k, *sums.parked + int64_t{p} * k.lanes()) : sums.values[p]);
    std::vector<Values> values(batch, shared);
    for (int p = 0; sum_term_ >= 0 && p < batch; ++p) values[p][sum_term_] = inputs[0][p];
    const Values results =
        evaluate_to_store(k, expr, {access(0).dtype, false}, values, [&](int p, const Term& term) {
          const Access& by = access(term.integer);
          Values& loaded = inputs[term.integer];
          if (is_sum(term)) {
            const bool is_int32 = loaded[p]->getType()->isIntOrIntVectorTy(32);
            return is_int32 ? convert(k, loaded[p], DType::kInt32, term.dtype) : loaded[p];
          }
          if (loaded.empty())
            loaded = load_pixels(k, addresses_[term.integer] + first * by.pixel, by.channel, lanes,
                                 {by.pixel}, batch);
          return from_memory(k, loaded[p], term.dtype);
        });
    const Access& to = access(0);
    store_pixels(k, results, addresses_[0] + first * to.pixel, to.channel, lanes, to.pixel);
  }
}

}  // namespace graph_tune::emit
