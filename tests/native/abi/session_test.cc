#include "abi/graphs.h"

namespace capstan::testing {
namespace {

TF_Output SeededDraw(const Builder& graph, const std::string& name) {
  const TF_Output shape = graph.Constant(HostTensorOf<int32_t>(TF_INT32, {3}, {1}));
  return graph.Add(name + "=RandomUniform", {shape}, [](TF_OperationDescription* node) {
    TF_SetAttrType(node, "dtype", TF_FLOAT);
    TF_SetAttrInt(node, "seed", 7);
  });
}

TEST_CASE("each seeded node has its own stream in each session, whatever is fetched with it") {
  const TestGraph graph;
  const TF_Output a = SeededDraw(graph, "a");
  const TF_Output b = SeededDraw(graph, "b");
  const Floats first = graph.Run({a});
  const Floats second = graph.Run({graph.Add("Identity", {a})});
  CHECK(first != second);
  CHECK(graph.Run({b}) == first);
  CHECK(graph.Run({b, a}) == second);

  const TestGraph copy;
  copy.Import(graph.Export());
  CHECK(copy.Run({copy.Named("a"), copy.Named("b")}) == first);
  CHECK(copy.Run({copy.Named("b")}) == second);
}

TEST_CASE("the shapes that gradients assumed are still guarded after an export and an import") {
  const TestGraph graph;
  const TF_Output x = graph.Input("x");
  const int64_t length = 2;
  TF_GraphSetTensorShape(graph, x, &length, 1, Ok());
  const TF_Output axis = graph.Constant(HostTensorOf<int32_t>(TF_INT32, {0}, {}));
  graph.Add("slope=Identity", {graph.Gradient(graph.Add("mean=Mean", {x, axis}), x)});

  std::string bytes = graph.Export();
  for (int generation = 0; generation < 2; ++generation) {
    const TestGraph copy;
    copy.Import(bytes);
    const Feeds two = {{copy.Named("x"), HostTensorOf<float>(TF_FLOAT, {1, 2}, {2})}};
    const Feeds three = {{copy.Named("x"), HostTensorOf<float>(TF_FLOAT, {1, 2, 3}, {3})}};
    CHECK(copy.Run({copy.Named("slope")}, two) == Floats{0.5, 0.5});
    CHECK(copy.Run({copy.Named("mean")}, three) == Floats{2});
    copy.Run({copy.Named("slope")}, three, Fails("when this run's gradients were added"));
    bytes = copy.Export();
  }

  const TestGraph outer;
  const auto import_with = [&](const HostTensor& value, TF_Status* status) {
    const TF_Buffer buffer = {bytes.data(), bytes.size(), nullptr};
    const ImportSettings options = TF_NewImportGraphDefOptions();
    TF_ImportGraphDefOptionsSetPrefix(options, "copy");
    TF_ImportGraphDefOptionsAddInputMapping(options, "x", 0, outer.Constant(value));
    TF_GraphImportGraphDef(outer, &buffer, options, status);
  };
  import_with(HostTensorOf<float>(TF_FLOAT, {1, 2, 3}, {3}), Fails("cannot take its place"));
  import_with(HostTensorOf<float>(TF_FLOAT, {1, 2}, {2}), Ok());
  CHECK(outer.Run({outer.Named("copy/slope")}) == Floats{0.5, 0.5});
}

TEST_CASE("writing to a fetched tensor leaves the graph's constant as it was") {
  const TestGraph graph;
  const TF_Output constant = graph.Constant(5);
  TF_Tensor* value = nullptr;
  TF_SessionRun(graph.session.get(), nullptr, nullptr, nullptr, 0, &constant, &value, 1, nullptr, 0,
                nullptr, Ok());
  const HostTensor fetched = value;
  *static_cast<float*>(TF_TensorData(fetched)) = 6;
  CHECK(graph.Run({constant}) == Floats{5});
}

}  // namespace
}  // namespace capstan::testing
