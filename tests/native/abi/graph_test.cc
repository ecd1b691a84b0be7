#include <algorithm>
#include <array>

#include "abi/graphs.h"
#include "formats/tensorflow/message.h"
#include "proto/graph.pb.h"

namespace capstan::testing {
namespace {

const std::string kFloatInput =
    "node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_FLOAT } } }";

int CountNodes(TF_Graph* graph) {
  int count = 0;
  for (size_t position = 0; TF_GraphNextOperation(graph, &position) != nullptr;) ++count;
  return count;
}

TF_Output AddVariable(const Builder& graph, const std::string& name, int64_t length) {
  return graph.Add(name + "=VariableV2", {}, [&](auto* node) {
    TF_SetAttrType(node, "dtype", TF_FLOAT);
    TF_SetAttrShape(node, "shape", &length, 1);
  });
}

TEST_CASE_METHOD(TestGraph, "A session runs a graph that keeps growing, with any output fed") {
  const TF_Output x = Input("x");
  const TF_Output two = Constant(2);
  const TF_Output doubled = Add("Mul", {x, two});
  CHECK(Run({doubled}, {{x, FloatVector({1, 2})}}) == Floats{2, 4});
  const TF_Output negated = Add("Neg", {doubled});
  CHECK(Run({negated}, {{x, FloatScalar(1)}, {two, FloatScalar(5)}}) == Floats{-5});
  CHECK(Run({negated}, {{doubled, FloatScalar(7)}}) == Floats{-7});

  Run({negated}, {}, Fails("placeholder 'x'"));
  Run({negated}, {{x, IntScalar(1)}}, Fails("'x:0'"));
  Run({{x.oper, 1}}, {}, Fails(TF_OUT_OF_RANGE, "'x'"));
  Run({TestGraph().Named("absent")}, {}, Fails("NULL"));
  TF_CloseSession(session.get(), Ok());
  Run({two}, {}, Fails(TF_CANCELLED, "closed"));
}

TEST_CASE_METHOD(TestGraph, "A bad node is refused by name, and leaves the graph as it was") {
  const TF_Output x = Input("x");
  const TestGraph other;
  Add("a=NoSuchOp", {}, {}, Fails("node 'a'"));
  Add("b=AddV2", {x}, {}, Fails("node 'b'"));
  Add("c=Neg", {other.Input("foreign")}, {}, Fails("another graph"));
  Add("d=Neg", {{nullptr, 0}}, {}, Fails("node 'd'"));
  Add("e=Assign", {x, x}, {}, Fails("must be a reference"));
  Add("x=Neg", {x}, {}, Fails("already has a node named 'x'"));
  CHECK(CountNodes(*this) == 1);
  TF_FinishOperation(TF_NewOperation(nullptr, "NoOp", "n"), Fails("NULL"));
}

TEST_CASE_METHOD(TestGraph, "A node reports its edges, attrs and inferred shape") {
  const TF_Output x = Input("x");
  const int64_t dims[] = {-1, 3};
  TF_GraphSetTensorShape(*this, x, dims, 2, Ok());
  TF_GraphSetTensorShape(*this, x, dims, 1, Fails("'x:0'"));
  const TF_Output first = Add("NoOp", {});
  const TF_Output pair = Add("pair=Pack", {x, x}, [&](auto* node) {
    TF_SetAttrInt(node, "axis", 0);
    TF_SetAttrInt(node, "axis", 1);
    TF_AddControlInput(node, first.oper);
    TF_ColocateWith(node, x.oper);
  });

  std::array<int64_t, 3> shape = {};
  TF_GraphGetTensorShape(*this, pair, shape.data(), 3, Ok());
  CHECK(shape == std::array<int64_t, 3>{-1, 2, 3});
  CHECK(TF_OperationInput({pair.oper, 1}).oper == x.oper);
  CHECK(TF_OperationInput({pair.oper, 2}).oper == nullptr);
  CHECK(TF_OperationInputListLength(pair.oper, "values", Ok()) == 2);
  CHECK(TF_OperationOutputNumConsumers(x) == 2);
  TF_Operation* follower = nullptr;
  CHECK(TF_OperationGetControlOutputs(first.oper, &follower, 1) == 1);
  CHECK(follower == pair.oper);

  int64_t count = 0;
  TF_OperationGetAttrInt(pair.oper, "N", &count, Ok());
  CHECK(count == 2);
  TF_OperationGetAttrInt(pair.oper, "T", &count, Fails("node 'pair'"));
  TF_OperationGetAttrInt(pair.oper, "absent", &count, Fails("no attr named 'absent'"));
  CHECK(TF_OperationGetAttrMetadata(pair.oper, "_class", Ok()).total_size == 6);
  char storage[6];
  void* group = nullptr;
  size_t length = 0;
  TF_OperationGetAttrStringList(pair.oper, "_class", &group, &length, 1, storage, 6, Ok());
  CHECK(std::string(static_cast<char*>(group), length) == "loc:@x");
  TF_OperationGetAttrStringList(pair.oper, "_class", &group, &length, 1, storage, 5, Fails("few"));
}

TEST_CASE_METHOD(TestGraph, "TF_SetAttr changes what a node computes, and its gradient") {
  const TF_Output x = Input("x");
  const TF_Output y = Add("LeakyRelu", {x});
  proto::AttrValue value;
  value.set_f(3);
  const std::string bytes = Serialize(value);
  TF_Buffer buffer = {bytes.data(), bytes.size(), nullptr};
  TF_SetAttr(*this, y.oper, "alpha", &buffer, Ok());
  CHECK(CountNodes(*this) == 2);
  CHECK(TF_OperationOutputNumConsumers(x) == 1);
  CHECK(Run({y}, {{x, FloatScalar(-2)}}) == Floats{-6});
  CHECK(Run({Gradient(y, x)}, {{x, FloatScalar(-2)}}) == Floats{3});
}

TEST_CASE_METHOD(TestGraph, "Clients' loose declarations of three functions work") {
  const TF_Output sum = Add("AddV2", {Constant(1), Constant(2)});
  const TF_Output fed = Add("AddV2", {sum, Input("x")});
  using WideEvaluate = int (*)(TF_Graph*, TF_Output, TF_Tensor**, TF_Status*);
  using WideHas = int (*)(TFE_Context*, const char*);
  void* volatile evaluate = reinterpret_cast<void*>(TF_TryEvaluateConstant);
  void* volatile has_function = reinterpret_cast<void*>(TFE_ContextHasFunction);
  TF_Tensor* value = nullptr;
  CHECK(reinterpret_cast<WideEvaluate>(evaluate)(*this, fed, &value, Ok()) == 0);
  CHECK(reinterpret_cast<WideEvaluate>(evaluate)(*this, sum, &value, Ok()) == 1);
  CHECK(FloatsOf(HostTensor(value)) == Floats{3});
  const EagerContext context = TFE_NewContext(nullptr, Ok());
  CHECK(reinterpret_cast<WideHas>(has_function)(context, "absent") == 0);

  alignas(size_t) uint32_t counter_and_neighbour[2] = {0, 77};
  CHECK(TF_GraphNextOperation(*this, reinterpret_cast<size_t*>(counter_and_neighbour)));
  CHECK(counter_and_neighbour[0] == 1);
  CHECK(counter_and_neighbour[1] == 77);
}

TEST_CASE("The op list gives names, types and defaults") {
  proto::OpList list;
  ParseMessage(BytesOf(Buffer(TF_GetAllOpList())), list);
  const auto op = std::ranges::find(list.op(), "MatMul", [](auto& def) { return def.name(); });
  REQUIRE(op != list.op().end());
  CHECK(op->input_arg(1).name() == "b");
  CHECK(op->output_arg(0).type_attr() == "T");
  CHECK(op->attr(0).name() == "transpose_a");
  CHECK(op->attr(0).type() == "bool");
  CHECK(op->attr(0).default_value().value_case() == proto::AttrValue::kB);
}

TEST_CASE_METHOD(TestGraph, "A malformed GraphDef is refused by node, and adds nothing") {
  const auto [nodes, code, message] = GENERATE(table<std::string, TF_Code, std::string>({
      {"node { name: 'a' op: 'Neg' input: 'b' } node { name: 'b' op: 'Neg' input: 'a' }",
       TF_INVALID_ARGUMENT, "node 'a' is on a cycle"},
      {"node { name: 'a' op: 'Neg' input: 'gone' }", TF_INVALID_ARGUMENT, "node 'a'"},
      {"node { name: 'a' op: 'Neg' input: 'x:1' }", TF_OUT_OF_RANGE, "node 'a'"},
      {"node { name: 'a' op: 'Neg' input: 'x:-1' }", TF_INVALID_ARGUMENT, "node 'a'"},
      {"node { name: 'a' op: 'NoSuchOp' }", TF_NOT_FOUND, "node 'a'"},
      {"node { name: 'a' op: 'Const' }", TF_INVALID_ARGUMENT, "node 'a'"},
      {"node { name: 'x' op: 'NoOp' }", TF_INVALID_ARGUMENT, "two nodes are named 'x'"},
  }));
  Import(GraphDefOf(kFloatInput + nodes), Fails(code, message));
  Import("\xff\xff", Fails("GraphDef"));
  CHECK(CountNodes(*this) == 0);
}

TEST_CASE_METHOD(TestGraph, "TensorFlow's ops that we lack fail only the runs that need them") {
  Import(GraphDefOf(kFloatInput + R"(
      node { name: 'a' op: 'TPUReplicatedInput' input: 'x' }
      node { name: 'b' op: 'CollectivePermute' input: 'a' }
      node { name: 'y' op: 'Neg' input: 'b' attr { key: 'T' value { type: DT_FLOAT } } })"));
  Run({Named("y")}, {{Named("x"), FloatScalar(1)}},
      Fails(TF_NOT_FOUND, "CollectivePermute (node 'b'), TPUReplicatedInput (node 'a')"));
  CHECK(Run({Named("y")}, {{Named("b"), FloatScalar(1)}}) == Floats{-1});
  const TestGraph copy;
  copy.Import(Export());
  CHECK(std::string(TF_OperationOpType(copy.Named("a").oper)) == "TPUReplicatedInput");
}

TEST_CASE_METHOD(TestGraph, "An import follows its prefix, mappings and requests") {
  const std::string bytes = GraphDefOf("node { name: 'y' op: 'Neg' input: 'x' }" + kFloatInput);
  const TF_Buffer buffer = {bytes.data(), bytes.size(), nullptr};
  const ImportSettings options = TF_NewImportGraphDefOptions();
  TF_ImportGraphDefOptionsSetPrefix(options, "copy");
  TF_ImportGraphDefOptionsAddInputMapping(options, "x", 0, Constant(4));
  TF_ImportGraphDefOptionsAddInputMapping(options, "absent", 0, Constant(5));
  TF_ImportGraphDefOptionsAddReturnOutput(options, "y", 0);
  TF_Output y = {};
  TF_GraphImportGraphDefWithReturnOutputs(*this, &buffer, options, &y, 1, Ok());
  CHECK(std::string(TF_OperationName(y.oper)) == "copy/y");
  CHECK(Run({y}) == Floats{-4});

  TF_GraphImportGraphDef(*this, &buffer, options, Fails("already has a node named 'copy/y'"));
  TF_ImportGraphDefOptionsSetUniquifyPrefix(options, 1);
  const Owned<TF_ImportGraphDefResults, TF_DeleteImportGraphDefResults> results =
      TF_GraphImportGraphDefWithResults(*this, &buffer, options, Ok());
  CHECK(Named("copy_1/y").oper != nullptr);
  int count = 0;
  const char** names = nullptr;
  int* indexes = nullptr;
  TF_ImportGraphDefResultsMissingUnusedInputMappings(results, &count, &names, &indexes);
  REQUIRE(count == 1);
  CHECK(std::string(names[0]) == "absent");
}

TEST_CASE_METHOD(TestGraph, "A chain of 100,000 nodes in reverse order needs no deep stack") {
  constexpr int kLength = 100000;
  proto::GraphDef def;
  ParseMessage(GraphDefOf(kFloatInput), def);
  for (int i = kLength; i > 0; --i) {
    proto::NodeDef* node = def.add_node();
    node->set_name("n" + std::to_string(i));
    node->set_op("Neg");
    node->add_input(i == 1 ? "x" : "n" + std::to_string(i - 1));
  }
  Import(Serialize(def));
  CHECK(Run({Gradient(Named("n100000"), Named("x"))}, {{Named("x"), FloatScalar(3)}}) == Floats{1});
}

TEST_CASE_METHOD(TestGraph, "Reference variables keep their values from run to run") {
  const TF_Output w = AddVariable(*this, "w", 2);
  const TF_Output read = Add("Identity", {w});
  const TF_Output value = Input("value");
  CHECK(static_cast<int>(TF_OperationOutputType(w)) == 100 + TF_FLOAT);
  const TF_Output is_set = Add("Cast", {Add("IsVariableInitialized", {w})},
                               [](auto* node) { TF_SetAttrType(node, "DstT", TF_FLOAT); });
  CHECK(Run({is_set}) == Floats{0});
  Run({read}, {}, Fails(TF_FAILED_PRECONDITION, "'w'"));

  const HostTensor fed = FloatVector({1, 2});
  Run({Add("Assign", {w, value})}, {{value, fed}});
  static_cast<float*>(TF_TensorData(fed))[0] = 9;
  CHECK(Run({read}) == Floats{1, 2});
  CHECK(Run({is_set}) == Floats{1});
  CHECK(Run({Add("AssignAdd", {w, read})}) == Floats{2, 4});
  CHECK(Run({Add("AssignSub", {w, value})}, {{value, FloatVector({1, 1})}}) == Floats{1, 3});
  CHECK(Run({Add("ScatterAdd", {w, Constant(IntScalar(1)), Constant(1)})}) == Floats{1, 4});
  const TF_Output slope = Gradient(Add("Square", {read}), w);
  const TF_Output step = Add("ApplyGradientDescent", {w, Constant(0.25), slope});
  CHECK(Run({step}) == Floats{0.5, 2});
  const auto after_step = [&](auto* node) { TF_AddControlInput(node, step.oper); };
  CHECK(Run({Add("Neg", {read}, after_step)}) == Floats{-0.25, -1});
}

TEST_CASE_METHOD(TestGraph, "ApplyAdam's first step has the size of the rate") {
  const TF_Output zero = Constant(FloatVector({0}));
  Outputs inputs;
  for (const char* name : {"w", "m", "v"}) {
    inputs.push_back(Add("Assign", {AddVariable(*this, name, 1), zero}));
  }
  for (const float value : {0.9F, 0.999F, 0.5F, 0.9F, 0.999F, 0.F})
    inputs.push_back(Constant(value));
  inputs.push_back(Constant(FloatVector({3})));
  CHECK(Run({Add("ApplyAdam", inputs)}).at(0) == Approx(-0.5).epsilon(1e-4));
}

TEST_CASE_METHOD(TestGraph, "What follows an untaken Switch output does not run") {
  const TF_Output w = AddVariable(*this, "w", 1);
  const TF_Output one = Constant(FloatVector({1}));
  Run({Add("Assign", {w, one})});
  const TF_Output x = Input("x");
  const TF_Output is_positive = Add("Greater", {x, Constant(0.F)});
  TF_Operation* fork = Add("RefSwitch", {w, is_positive}).oper;
  const TF_Output raised = Add("raised=AssignAdd", {{fork, 1}, one});
  const TF_Output joined = Add("RefMerge", {{fork, 0}, raised});
  CHECK(Run({joined}, {{x, FloatScalar(-1)}}) == Floats{1});
  CHECK(Run({joined}, {{x, FloatScalar(1)}}) == Floats{2});
  Run({raised}, {{x, FloatScalar(-1)}}, Fails("raised:0' has no value"));
}

TEST_CASE_METHOD(TestGraph, "A TensorFlow 1 loop survives export, and has no gradient") {
  const TestGraph original;
  original.Import(GraphDefOf(kFloatInput + R"(
      node { name: 'limit' op: 'Placeholder' attr { key: 'dtype' value { type: DT_FLOAT } } }
      node { name: 'in' op: 'Enter' input: 'x' attr { key: 'frame_name' value { s: 'f' } } }
      node { name: 'bound' op: 'Enter' input: 'limit' attr { key: 'frame_name' value { s: 'f' } }
             attr { key: 'is_constant' value { b: true } } }
      node { name: 'merge' op: 'Merge' input: 'in' input: 'next' }
      node { name: 'less' op: 'Less' input: 'merge' input: 'bound' }
      node { name: 'go' op: 'LoopCond' input: 'less' }
      node { name: 'fork' op: 'Switch' input: 'merge' input: 'go' }
      node { name: 'twice' op: 'AddV2' input: 'fork:1' input: 'fork:1' }
      node { name: 'next' op: 'NextIteration' input: 'twice' }
      node { name: 'y' op: 'Exit' input: 'fork' })"));
  Import(original.Export());
  CHECK(TF_OperationInput({Named("merge").oper, 1}).oper == Named("next").oper);
  CHECK(TF_OperationOutputNumConsumers(Named("next")) == 1);
  const Feeds feeds = {{Named("x"), FloatScalar(3)}, {Named("limit"), FloatScalar(100)}};
  CHECK(Run({Named("y")}, feeds) == Floats{192});
  Run({Named("twice")}, feeds, Fails("'twice' is inside a loop"));
  Gradient(Named("y"), Named("x"), Fails(TF_UNIMPLEMENTED, "Exit"));
}

}  // namespace
}  // namespace capstan::testing
