// What follows the search: the check of the outputs.
#include <gmock/gmock.h>

#include "driver/model.h"
#include "graph/builder.h"
#include "graph/passes.h"
#include "graph/reference.h"
#include "graph_tune/tune.h"
#include "graph_tuner/config/config.h"
#include "kernel_tuner/statistics.h"

namespace graph_tune {
namespace {

using testing::Contains;
using testing::HasSubstr;

Model model_of(Builder builder, NodeId output) {
  const Graph graph = std::move(builder).finish({{"y", output}});
  return Model(std::make_shared<Model::Impl>("net.onnx", optimise(graph), graph));
}

// A 3x3 convolution of 24x24 pixels, all zeros but for the last row. The weight `peak` is in the window's
// first row, so a plain sum multiplies it only by zeros, but Winograd's transforms mix it with the other
// weights.
Model lopsided_convolution(float peak, uint64_t seed = 2) {
  Builder builder;
  const TensorType type{DType::kFloat32, {1, 32, 24, 24}};
  Tensor mask = random_tensor(type, seed);
  for (int64_t i = 0; i < type.elements(); ++i) mask.values<float>()[i] *= i / 24 % 24 == 23 ? 1 : 0;
  Expr product{{{.fn = Fn::kInput}, {.fn = Fn::kInput, .integer = 1}, {.fn = Fn::kMul, .args = {0, 1, -1}}}};
  const NodeId x = builder.add(op::Map{product}, {builder.input("x", type), builder.weights(mask)}, type);

  Tensor weights = random_tensor({DType::kFloat32, {32, 32, 3, 3}}, 1, 0.1F);
  weights.values<float>()[0] = peak;
  const NodeId conv = builder.add(op::Conv{Window(2, {3, 1, 1, 1})}, {x, builder.weights(weights)}, type);
  return model_of(std::move(builder), conv);
}

TEST(Check, DropsTheWinogradTilesThatSpoilTheOutputs) {
  std::vector<std::string> warnings;
  TuneOptions options{.machine = {.threads = 1}, .budget_s = 0};
  options.warn = [&](const std::string& warning) { warnings.push_back(warning); };
  Records records;
  const std::string usual = tune(lopsided_convolution(1), records, options).config;
  EXPECT_THAT(usual, HasSubstr("winograd"));

  const TuneResult careful = tune(lopsided_convolution(1e9F), records, options);

  EXPECT_THAT(warnings, Contains(HasSubstr("solving again without winograd")));
  EXPECT_LT(parse_config(careful.config).rounding_limit, parse_config(usual).rounding_limit);
  EXPECT_LT(careful.error.value(), 1e-4);
}

TEST(Check, SeesAPassThatChangesTheResult) {
  const Model model(std::make_shared<Model::Impl>("net.onnx", lopsided_convolution(1).impl().graph,
                                                  lopsided_convolution(1, 3).impl().imported));
  Records records;
  EXPECT_THAT([&] { tune(model, records, {.budget_s = 0}); },
              testing::ThrowsMessage<std::runtime_error>(HasSubstr("failed its check")));
}

TEST(Check, MakesUpIndicesThatFitATableOfOneRow) {
  Builder builder;
  const NodeId ids = builder.input("ids", {DType::kInt64, {64}});
  const NodeId table = builder.weights(random_tensor({DType::kFloat32, {1, 8}}, 1));
  const NodeId rows = builder.add(op::Gather{0}, {table, ids}, {DType::kFloat32, {64, 8}});
  const Model model = model_of(std::move(builder), rows);
  Records records;
  TuneOptions options{.budget_s = 0};
  EXPECT_EQ(tune(model, records, options).error, 0);

  options.inputs = fill_inputs(model.inputs(), {}, FillMode::kOnes);
  options.budget_s = 600;
  EXPECT_THROW(tune(model, records, options), InputError);
  records.for_each([](const Record& record) { ADD_FAILURE() << "measured " << record.computation; });
}

TEST(Estimate, IgnoresAnOutlierAndIsCautiousOfScatter) {
  EXPECT_NEAR(estimate_of({2, 2, 2, 2, 50}).cautious(), 2, 1e-9);
  const Estimate scattered = estimate_of({1, 2, 4});
  EXPECT_NEAR(scattered.value, 2, 1e-9);
  EXPECT_NEAR(scattered.error, 0.4, 0.001);  // log(2) / sqrt(3)
}

}  // namespace
}  // namespace graph_tune
