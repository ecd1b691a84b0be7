#include <atomic>
#include <cmath>
#include <thread>

#include "abi/graphs.h"
#include "formats/tensorflow/message.h"
#include "proto/graph.pb.h"

namespace capstan::testing {
namespace {

using HostCallback = Owned<Capstan_Callback, Capstan_DeleteCallback>;

GraphFunction UnaryFunction(const char* name, const char* op) {
  const TestGraph body;
  const TF_Output x = body.Input("x");
  return body.ToFunction(name, {x}, {body.Add(op, {x})});
}

void SetFunction(TF_OperationDescription* node, const char* attr, std::string_view name) {
  TF_SetAttrFuncName(node, attr, name.data(), name.size());
}

// x to the power of `trips`, as a loop.
TF_Output Power(const Builder& graph, TF_Output x, int trips) {
  Outputs values = {graph.Constant(IntScalar(0)), graph.Constant(1), x};
  TF_WhileParams loop = TF_NewWhile(graph, values.data(), 3, Ok());
  const Builder condition = loop.cond_graph;
  const Builder body = loop.body_graph;
  loop.cond_output =
      condition.Add("Less", {loop.cond_inputs[0], condition.Constant(IntScalar(trips))});
  loop.body_outputs[0] = body.Add("AddV2", {loop.body_inputs[0], body.Constant(IntScalar(1))});
  loop.body_outputs[1] = body.Add("Mul", {loop.body_inputs[1], loop.body_inputs[2]});
  loop.body_outputs[2] = loop.body_inputs[2];
  loop.name = "power";
  TF_FinishWhile(&loop, Ok(), values.data());
  return values[1];
}

// f(x) as one node of op `callee`, whose output is named `output`.
std::string Forwarder(const std::string& name, const std::string& callee,
                      const std::string& output) {
  return FunctionDefOf("signature { name: '" + name + R"(' input_arg { name: 'x' type: DT_FLOAT }
                          output_arg { name: 'y' type: DT_FLOAT } }
                        node_def { name: 'inner' op: ')" +
                       callee + "' input: 'x' } ret { key: 'y' value: 'inner:" + output + ":0' }");
}

struct Functions {
  void Add(const std::string& def, TF_Status* status = Ok()) const {
    TFE_ContextAddFunctionDef(context, def.data(), def.size(), status);
  }
  Handle Call(const std::string& name, float x, TF_Status* status = Ok()) const {
    return Run(EagerOp(TFE_NewOp(context, name.c_str(), Ok())), {HandleOf(FloatScalar(x))}, status);
  }

  EagerContext context = TFE_NewContext(nullptr, Ok());
};

// Triples the gradient, with nodes that it adds through the graph API.
void TripleGradient(void*, Capstan_Invocation* invocation, TF_Status* status) {
  TF_Graph* graph = Capstan_InvocationGraph(invocation);
  const Owned<Capstan_TensorList, Capstan_DeleteTensorList> given =
      Capstan_InvocationInputs(invocation);
  TFE_TensorHandle* handle = nullptr;
  Capstan_TensorListGet(given, &handle, 1);
  const Outputs thrice(3, Capstan_GraphOutput(graph, Handle(handle), status));
  const std::string name =
      std::string(TF_OperationName(Capstan_InvocationOperation(invocation))) + "/tripled";
  TF_OperationDescription* sum = TF_NewOperationLocked(graph, "AddN", name.c_str());
  TF_AddInputList(sum, thrice.data(), 3);
  // The graph is open to other threads while the callback runs.
  TF_Operation* added = nullptr;
  std::thread([&] { added = TF_FinishOperationLocked(sum, status); }).join();
  if (added == nullptr) return;
  const Handle result = Capstan_GraphTensor(graph, {added, 0}, status);
  handle = result;
  Capstan_InvocationReturn(invocation, &handle, 1);
}

TEST_CASE_METHOD(TestGraph, "A loop has gradients of any order, before and after export") {
  const TF_Output x = Input("x");
  const TF_Output y = Power(*this, x, 4);
  const TF_Output first = Gradient(y, x);
  Add("second=Identity", {Gradient(first, x)});
  CHECK(Run({y}, {{x, FloatScalar(1.5)}}) == Floats{5.0625});
  CHECK(Run({first}, {{x, FloatScalar(1.5)}}) == Floats{13.5});

  const TestGraph copy;
  copy.Import(Export());
  const Feeds feeds = {{copy.Named("x"), FloatScalar(1.5)}};
  CHECK(copy.Run({copy.Named("second")}, feeds) == Floats{27});
  CHECK(copy.Run({copy.Gradient(copy.Named("second"), copy.Named("x"))}, feeds) == Floats{36});
}

TEST_CASE_METHOD(TestGraph, "An unfinished loop is an error") {
  TF_Output value = Input("x");
  TF_WhileParams loop = TF_NewWhile(*this, &value, 1, Ok());
  loop.name = "loop";
  TF_FinishWhile(&loop, Fails("node 'loop': cond_output is not set"), &value);
  CHECK(TF_NewWhile(*this, &value, 0, Fails("at least one")).body_graph == nullptr);
}

TEST_CASE_METHOD(TestGraph, "If runs and differentiates the branch that is taken") {
  TF_GraphCopyFunction(*this, UnaryFunction("square", "Square"), nullptr, Ok());
  TF_GraphCopyFunction(*this, UnaryFunction("negate", "Neg"), nullptr, Ok());
  TF_GraphCopyFunction(*this, UnaryFunction("is_nan", "IsNan"), nullptr, Ok());
  TF_GraphCopyFunction(*this, UnaryFunction("square", "Neg"), nullptr, Fails("different function"));
  const TF_Output x = Input("x");
  const auto add_if = [&](const char* otherwise, TF_Status* status) {
    const auto attrs = [&](TF_OperationDescription* node) {
      const TF_DataType result = TF_FLOAT;
      TF_SetAttrTypeList(node, "Tout", &result, 1);
      SetFunction(node, "then_branch", "square");
      SetFunction(node, "else_branch", otherwise);
    };
    return Add("choice=If", {Add("Greater", {x, Constant(0.F)}), x}, attrs, status);
  };
  add_if("is_nan", Fails("node 'choice'"));
  const TF_Output slope = Gradient(add_if("negate", Ok()), x);
  CHECK(Run({slope}, {{x, FloatScalar(3)}}) == Floats{6});
  CHECK(Run({slope}, {{x, FloatScalar(-3)}}) == Floats{-1});
}

TEST_CASE_METHOD(TestGraph, "A function serves as an op type, with the gradient it was given") {
  const TestGraph rule;
  const Outputs arguments = {rule.Input("x"), rule.Input("dy")};
  TF_GraphCopyFunction(*this, UnaryFunction("square", "Square"),
                       rule.ToFunction("sum", arguments, {rule.Add("AddV2", arguments)}), Ok());
  Add("y=square", {Input("x")});
  const TestGraph copy;
  copy.Import(Export());
  CHECK(TF_GraphNumFunctions(copy) == 2);
  CHECK(std::string(TF_OperationOpType(copy.Named("y").oper)) == "square");
  const Feeds feeds = {{copy.Named("x"), FloatScalar(3)}};
  CHECK(copy.Run({copy.Named("y")}, feeds) == Floats{9});
  CHECK(copy.Run({copy.Gradient(copy.Named("y"), copy.Named("x"))}, feeds) == Floats{4});
}

TEST_CASE_METHOD(TestGraph, "Handle data survives a FunctionDef and a GraphDef") {
  proto::HandleData held;
  held.set_is_set(true);
  held.add_shape_and_type()->set_dtype(proto::DT_FLOAT);
  held.mutable_shape_and_type(0)->mutable_shape()->add_dim()->set_size(5);
  const std::string bytes = Serialize(held);
  const TestGraph body;
  const TF_Output variable = body.Input("v", TF_RESOURCE);
  TF_SetHandleShapeAndType(body, variable, bytes.data(), bytes.size(), Ok());
  const TF_Output value = body.Add("ReadVariableOp", {variable},
                                   [](auto* node) { TF_SetAttrType(node, "dtype", TF_FLOAT); });
  const Buffer def = TF_NewBuffer();
  TF_FunctionToFunctionDef(body.ToFunction("read", {variable}, {value}), def, Ok());
  TF_GraphCopyFunction(*this,
                       GraphFunction(TF_FunctionImportFunctionDef(def->data, def->length, Ok())),
                       nullptr, Ok());
  int64_t length = 0;
  TF_GraphGetTensorShape(*this, Add("read", {Input("unknown", TF_RESOURCE)}), &length, 1, Ok());
  CHECK(length == 5);
  Import(body.Export());
  CHECK(BytesOf(Buffer(TF_GetHandleShapeAndType(*this, Named("v")))) == bytes);
}

TEST_CASE_METHOD(TestGraph, "A custom gradient serves one op type or one node of one graph") {
  int releases = 0;
  const TF_Output x = Input("x");
  const Feeds feeds = {{x, FloatScalar(2)}};
  const TF_Output floor = Add("Floor", {x});
  const TF_Output chosen = Add("Neg", {x});
  {
    const HostCallback triple = Capstan_NewCallback(
        TripleGradient, &releases, [](void* count) { ++*static_cast<int*>(count); });
    Capstan_GraphSetOpGradient(*this, "Floor", triple, Ok());
    Capstan_GraphSetNodeGradient(*this, chosen.oper, triple, Ok());
  }
  CHECK(Run({Gradient(floor, x)}, feeds) == Floats{3});
  CHECK(Run({Gradient(Add("Neg", {chosen}), x)}, feeds) == Floats{-3});
  const TestGraph other;
  const TF_Output other_x = other.Input("x");
  CHECK(other.Gradient(other.Add("Floor", {other_x}), other_x).oper == nullptr);

  Capstan_GraphSetOpGradient(*this, "Floor", nullptr, Ok());
  Capstan_GraphSetNodeGradient(*this, chosen.oper, nullptr, Ok());
  CHECK(releases == 1);
  CHECK(Run({Gradient(chosen, x)}, feeds) == Floats{-1});
}

TEST_CASE_METHOD(TestGraph, "An op type's custom gradient reaches into loops and calls") {
  TF_GraphCopyFunction(*this, UnaryFunction("floor", "Floor"), nullptr, Ok());
  const TF_Output x = Input("x");
  Outputs values = {Constant(IntScalar(0)), x};
  TF_WhileParams loop = TF_NewWhile(*this, values.data(), 2, Ok());
  const Builder condition = loop.cond_graph;
  const Builder body = loop.body_graph;
  loop.cond_output = condition.Add("Less", {loop.cond_inputs[0], condition.Constant(IntScalar(2))});
  loop.body_outputs[0] = body.Add("AddV2", {loop.body_inputs[0], body.Constant(IntScalar(1))});
  loop.body_outputs[1] = body.Add("Square", {body.Add("floor", {loop.body_inputs[1]})});
  loop.name = "loop";
  const HostCallback triple = Capstan_NewCallback(TripleGradient, nullptr, nullptr);
  Capstan_GraphSetOpGradient(body, "Floor", triple,
                             Fails(TF_UNIMPLEMENTED, "the graph that gets the loop"));
  TF_FinishWhile(&loop, Ok(), values.data());
  const Feeds feeds = {{x, FloatScalar(2.5)}};
  CHECK(Run({Gradient(values[1], x)}, feeds) == Floats{0});

  // The trips take 2.5 to 4 and then to 16.
  Capstan_GraphSetOpGradient(*this, "Floor", triple, Ok());
  const TF_Output slope = Gradient(values[1], x);
  Add("slope=Identity", {slope});
  CHECK(Run({slope}, feeds) == Floats{3 * 4 * 3 * 8});
  CHECK(Run({Gradient(slope, x)}, feeds) == Floats{36 * (3 * 4 + 2 * 3 * 4 * 3)});
  const TestGraph copy;
  copy.Import(Export());
  CHECK(copy.Run({copy.Named("slope")}, {{copy.Named("x"), FloatScalar(2.5)}}) == Floats{288});

  Capstan_GraphSetOpGradient(*this, "Floor", nullptr, Ok());
  CHECK(Run({Gradient(values[1], x)}, feeds) == Floats{0});
}

TEST_CASE_METHOD(TestGraph, "A gradient that cannot be made is an error with a reason") {
  TF_Output x = Input("x");
  TF_Output y = Add("y=Mul", {x, x});
  Gradient(y, Input("unused"), Fails("'unused': no y depends on it"));
  TF_Output dx = {};
  TF_AddGradientsWithPrefix(*this, "x", &y, 1, &x, 1, nullptr, Fails("prefix 'x'"), &dx);
  const auto return_nothing = [](void*, Capstan_Invocation*, TF_Status*) {};
  Capstan_GraphSetOpGradient(
      *this, "Mul", HostCallback(Capstan_NewCallback(return_nothing, nullptr, nullptr)), Ok());
  Gradient(y, x, Fails("node 'y': the custom gradient returned 0 gradients, expected 2"));
}

TEST_CASE_METHOD(TestGraph, "A feed may not contradict what a gradient was built for") {
  const TF_Output x = Constant(HostTensorOf<float>(TF_FLOAT, {1, 2, 3, 4}, {2, 2}));
  const TF_Output axis = Constant(IntScalar(0));
  const TF_Output y = Add("Square", {Add("Sum", {x, axis})});
  const TF_Output slope = Gradient(y, x);
  CHECK(Run({y}, {{axis, IntScalar(1)}}) == Floats{9, 49});
  CHECK(Run({slope}, {{axis, IntScalar(0)}}) == Floats{8, 12, 8, 12});
  Run({slope}, {{axis, IntScalar(1)}}, Fails("make it a placeholder"));
  Run({slope}, {{x, FloatVector({1, 2})}}, Fails("cannot be fed float32[2]"));
}

TEST_CASE_METHOD(TestGraph, "A node that is fed still runs for those that wait on it") {
  const TF_Output checked = Add("CheckNumerics", {Constant(INFINITY)},
                                [](auto* node) { TF_SetAttrString(node, "message", "ran", 3); });
  const TF_Output x = Input("x");
  const auto waiting_on = [&](TF_Output first) {
    return Add("Identity", {x}, [&](auto* node) { TF_AddControlInput(node, first.oper); });
  };
  const Feeds feeds = {{x, FloatScalar(1)}, {checked, FloatScalar(2)}};
  CHECK(Run({waiting_on(x)}, feeds) == Floats{1});
  Run({waiting_on(checked)}, feeds, Fails("ran"));
}

TEST_CASE("A context keeps a function until it is removed as often as it was added") {
  const Owned<TFE_ContextOptions, TFE_DeleteContextOptions> options = TFE_NewContextOptions();
  const EagerContext context = TFE_NewContext(options, Ok());
  const GraphFunction square = UnaryFunction("square", "Square");
  for (int i = 0; i < 2; ++i) TFE_ContextAddFunction(context, square, Ok());
  for (const int left : {1, 0}) {
    TFE_ContextRemoveFunction(context, "square", Ok());
    CHECK(TFE_ContextHasFunction(context, "square") == left);
  }
}

TEST_CASE_METHOD(TestGraph, "Threads add gradients to one graph, and run it, at once") {
  const TF_Output x = Input("x");
  const HostTensor three = FloatScalar(3);
  std::atomic<int> right = 0;
  const auto work = [&] {
    for (int i = 0; i < 50; ++i) {
      const TF_Output slope = Gradient(Add("Square", {x}, {}, nullptr), x, nullptr);
      TF_Tensor* fed = three;
      TF_Tensor* result = nullptr;
      TF_SessionRun(session.get(), nullptr, &x, &fed, 1, &slope, &result, 1, nullptr, 0, nullptr,
                    nullptr);
      if (result != nullptr && *static_cast<float*>(TF_TensorData(result)) == 6) ++right;
      TF_DeleteTensor(result);
    }
  };
  std::vector<std::thread> threads(4);
  for (std::thread& thread : threads) thread = std::thread(work);
  for (std::thread& thread : threads) thread.join();
  CHECK(right == 200);
}

TEST_CASE_METHOD(Functions, "Functions may be added in any order, and replaced") {
  Add(Forwarder("outer", "middle", "y"));
  Call("outer", 2, Fails(TF_NOT_FOUND, "middle (node 'inner' of function 'outer')"));
  Add(Forwarder("middle", "Neg", "y"));
  CHECK(FloatsOf(Call("outer", 2)) == Floats{-2});
  Add(Forwarder("middle", "Square", "y"), Fails("different function"));
  TFE_ContextRemoveFunction(context, "middle", Ok());
  CHECK(TFE_ContextHasFunction(context, "middle") == 0);
  Add(Forwarder("middle", "Square", "y"));
  CHECK(FloatsOf(Call("outer", 3)) == Floats{9});
  Add(Forwarder("bad", "Neg", "no_such_output"));
  Call("bad", 1, Fails("function 'bad'"));
  Add("\xff", Fails("FunctionDef"));
}

TEST_CASE_METHOD(Functions, "A function with a loop runs eagerly, with its callees") {
  const TestGraph body;
  const TF_Output x = body.Input("x");
  TFE_ContextAddFunction(
      context, body.ToFunction("slope", {x}, {body.Gradient(Power(body, x, 3), x)}), Ok());
  CHECK(FloatsOf(Call("slope", 2)) == Floats{12});
}

TEST_CASE_METHOD(Functions, "Runaway recursion and nesting get a status") {
  Add(Forwarder("forever", "forever", "y"));
  Call("forever", 1, Fails(TF_RESOURCE_EXHAUSTED, "node 'inner'"));
  Add(Forwarder("f0", "Neg", "y"));
  for (int i = 1; i <= 600; ++i) {
    Add(Forwarder("f" + std::to_string(i), "f" + std::to_string(i - 1), "y"));
  }
  Call("f600", 1, Fails(TF_RESOURCE_EXHAUSTED, "nested more than 500 deep"));
}

TEST_CASE("A graph and an open session may be deleted in any order, and free their variables") {
  const int64_t live = Capstan_LiveHandles();
  {
    TestGraph graph;
    const TF_Output variable = graph.Add("VariableV2", {}, [](auto* node) {
      TF_SetAttrType(node, "dtype", TF_FLOAT);
      TF_SetAttrShape(node, "shape", nullptr, 0);
    });
    const TF_Output assigned = graph.Add("Assign", {variable, graph.Constant(2)});
    graph.owner = nullptr;
    CHECK(graph.Run({assigned}) == Floats{2});
    std::thread([&] { graph.session.reset(); }).join();
  }
  CHECK(Capstan_LiveHandles() == live);
}

}  // namespace
}  // namespace capstan::testing
