#include "algorithms/winograd/linear_map.h"

#include <cmath>

namespace graph_tune::winograd {

using namespace emit;

namespace {

using Row = std::vector<double>;

// factor * value, with the multiplication not yet paid for. A null value is zero.
struct Scaled {
  Value value = nullptr;
  double factor = 1;
};

bool is_float(double x) { return static_cast<float>(x) == x; }

Value multiplied(Builder& k, Scaled x) {
  if (x.value == nullptr) return k.splat(0);
  return x.factor == 1 ? x.value : k.ir().CreateFMul(x.value, k.splat(static_cast<float>(x.factor)));
}

// Keeps a's factor outside where the constants stay exact.
Scaled add(Builder& k, Scaled a, Scaled b) {
  if (a.value == nullptr || b.value == nullptr) return a.value != nullptr ? a : b;
  if (b.factor == 1) std::swap(a, b);
  if (!is_float(b.factor / a.factor)) a = {multiplied(k, a)};
  const double ratio = b.factor / a.factor;
  if (std::abs(ratio) != 1) return {k.fma(b.value, k.splat(static_cast<float>(ratio)), a.value), a.factor};
  return {ratio > 0 ? k.ir().CreateFAdd(a.value, b.value) : k.ir().CreateFSub(a.value, b.value), a.factor};
}

Scaled combine(Builder& k, const Row& row, const Values& values) {
  std::vector<Scaled> terms;
  for (size_t i = 0; i < row.size(); ++i) {
    if (row[i] != 0 && values[i] != nullptr) terms.push_back({values[i], row[i]});
  }
  std::ranges::stable_partition(terms, [](const Scaled& term) { return term.factor == 1; });
  Scaled sum;
  for (const Scaled& term : terms) sum = add(k, sum, term);
  return sum;
}

// Whether the two differ only in signs, and enough for sharing to pay.
bool are_mirrored(const Row& a, const Row& b) {
  const auto same_size = [](double x, double y) { return std::abs(x) == std::abs(y); };
  return a != b && std::ranges::equal(a, b, same_size) &&
         std::ranges::count_if(a, [](double x) { return x != 0; }) > 2;
}

Row column(const Matrix& matrix, size_t number) {
  Row entries;
  for (const Row& row : matrix) entries.push_back(row[number]);
  return entries;
}

// Replaces two mirrored columns' values by their sum and their difference; each row then needs only one.
void fold_columns(Builder& k, Matrix& matrix, Values& values) {
  for (size_t a = 0; a + 1 < values.size(); ++a) {
    const size_t b = a + 1;
    if (values[a] == nullptr || values[b] == nullptr || !are_mirrored(column(matrix, a), column(matrix, b)))
      continue;
    const Value sum = k.ir().CreateFAdd(values[a], values[b]);
    values[b] = k.ir().CreateFSub(values[a], values[b]);
    values[a] = sum;
    for (Row& row : matrix)
      std::tie(row[a], row[b]) = std::pair((row[a] + row[b]) / 2, (row[a] - row[b]) / 2);
  }
}

}  // namespace

void apply_matrix(Builder& k, Matrix matrix, Values values, llvm::function_ref<void(Value)> take) {
  fold_columns(k, matrix, values);
  for (size_t r = 0; r < matrix.size(); ++r) {
    if (r + 1 == matrix.size() || !are_mirrored(matrix[r], matrix[r + 1])) {
      take(multiplied(k, combine(k, matrix[r], values)));
      continue;
    }
    Row shared = matrix[r];
    Row opposite = matrix[r];
    for (size_t i = 0; i < shared.size(); ++i) (matrix[r][i] == matrix[r + 1][i] ? opposite : shared)[i] = 0;
    const Scaled even = combine(k, shared, values);
    const Scaled odd = combine(k, opposite, values);
    take(multiplied(k, add(k, even, odd)));
    take(multiplied(k, add(k, even, {odd.value, -odd.factor})));
    ++r;
  }
}

}  // namespace graph_tune::winograd
