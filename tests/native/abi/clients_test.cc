// What existing clients, such as TensorFlow.NET, rely on beyond the headers' words.

#include <cmath>

#include "abi/graphs.h"
#include "formats/tensorflow/message.h"
#include "proto/graph.pb.h"

namespace capstan::testing {
namespace {

using Names = std::vector<std::string>;

proto::FunctionDef DefinitionOf(TF_Function* function) {
  const Buffer bytes = TF_NewBuffer();
  TF_FunctionToFunctionDef(function, bytes, Ok());
  proto::FunctionDef def;
  ParseMessage(BytesOf(bytes), def);
  return def;
}

template <typename Items>
Names NamesIn(const Items& items) {
  Names names;
  for (const auto& item : items) names.push_back(item.name());
  return names;
}

Handle CallOnce(TF_Function* function, float x, TF_Status* status = Ok()) {
  const EagerContext context = TFE_NewContext(nullptr, Ok());
  TFE_ContextAddFunction(context, function, Ok());
  const EagerOp op = TFE_NewOp(context, TF_FunctionName(function), Ok());
  return Run(op, {HandleOf(FloatScalar(x))}, status);
}

TEST_CASE_METHOD(TestGraph, "A function's outputs, inputs and nodes claim names in that order") {
  const TF_Output x = Input("2/Feed.A");
  const TF_Output sum = Add("sum=AddV2", {x, x});
  const proto::FunctionDef def = DefinitionOf(ToFunction("f", {x}, {sum, sum, x}));
  CHECK(NamesIn(def.signature().output_arg()) == Names{"sum", "sum_0", "feed_a"});
  CHECK(NamesIn(def.signature().input_arg()) == Names{"feed_a_0"});
  REQUIRE(NamesIn(def.node_def()) == Names{"sum_1"});
  CHECK(def.node_def(0).input(1) == "feed_a_0");
  CHECK(*FindEntry(def.ret(), "sum_0") == "sum_1:z:0");
  CHECK(*FindEntry(def.ret(), "feed_a") == "feed_a_0");
}

TEST_CASE_METHOD(TestGraph, "A function has the output names and control outputs that are given") {
  const TF_Output x = Input("x");
  const TF_Output y = Add("y=Neg", {x});
  const TF_Output effect = Add("x_0=Abs", {x});
  const char* name = "x";
  const char* control = "done";
  const GraphFunction function =
      TF_GraphToFunctionWithControlOutputs(*this, "f", 0, -1, nullptr, 1, &x, 1, &y, &name, 1,
                                           &effect.oper, &control, nullptr, nullptr, Ok());
  const proto::FunctionDef def = DefinitionOf(function);
  CHECK(NamesIn(def.signature().input_arg()) == Names{"x_0"});
  REQUIRE(def.control_ret_size() == 1);
  CHECK(*FindEntry(def.control_ret(), "done") == "x_0_0");
  CHECK(FloatsOf(CallOnce(function, 2)) == Floats{-2});
}

TEST_CASE_METHOD(TestGraph, "A function keeps the nodes that nothing uses, and does not run them") {
  const TF_Output x = Input("x");
  const TF_Output unfed = Add("unused=Abs", {Input("absent")});
  const GraphFunction function = ToFunction("f", {x}, {Add("y=Neg", {x})});
  CHECK(NamesIn(DefinitionOf(function).node_def()) == Names{"unused", "y_0", "absent"});
  CHECK(FloatsOf(CallOnce(function, 2)) == Floats{-2});
  CallOnce(ToFunction("g", {x}, {unfed}), 2, Fails("'absent' needs a value"));
}

TEST_CASE_METHOD(TestGraph, "A call gains outputs when it is given a function with more results") {
  const TestGraph body;
  const TF_Output argument = body.Input("x");
  const TF_Output negated = body.Add("Neg", {argument});
  const TF_Output squared = body.Add("Square", {argument});
  TF_GraphCopyFunction(*this, body.ToFunction("f", {argument}, {negated}), nullptr, Ok());
  TF_GraphCopyFunction(*this, body.ToFunction("g", {argument}, {negated, squared}), nullptr, Ok());
  const TF_Output x = Input("x");
  const TF_Output call = Add("PartitionedCall", {}, [&](auto* node) {
    const TF_DataType result = TF_FLOAT;
    TF_AddInputList(node, &x, 1);
    TF_SetAttrTypeList(node, "Tout", &result, 1);
    TF_SetAttrFuncName(node, "f", "f", 1);
  });
  const auto set = [&](const char* name, const char* text, TF_Status* status) {
    proto::AttrValue value;
    ParseTextMessage(text, value);
    const std::string bytes = Serialize(value);
    TF_Buffer buffer = {bytes.data(), bytes.size(), nullptr};
    TF_SetAttr(*this, call.oper, name, &buffer, status);
  };
  set("f", "func { name: 'g' }", Ok());
  set("Tout", "list { type: [DT_FLOAT, DT_FLOAT] }", Ok());
  const TF_Output sum = Add("AddV2", {call, {call.oper, 1}});
  CHECK(Run({sum}, {{x, FloatScalar(3)}}) == Floats{6});
  set("f", "func { name: 'f' }", Fails(TF_UNIMPLEMENTED, "number"));
}

TEST_CASE_METHOD(TestGraph, "Any name will do for a node, until its graph is imported") {
  const TF_Output x = Input("dense_1/bias:");
  const TF_Output y = Add("^b=Square", {Add("a:0=Neg", {x})});
  CHECK(Run({y}, {{x, FloatScalar(3)}}) == Floats{9});
  CHECK(FloatsOf(CallOnce(ToFunction("f", {x}, {y}), 3)) == Floats{9});
  TestGraph().Import(GraphDefOf("node { name: 'a b' op: 'NoOp' }"), Fails("not a valid name"));
}

TEST_CASE_METHOD(TestGraph, "An impossible cast fails only the runs that need it") {
  const TF_Output x = Constant(2);
  const TF_Output handle =
      Add("Cast", {x}, [](auto* node) { TF_SetAttrType(node, "DstT", TF_RESOURCE); });
  const TF_Output read =
      Add("ReadVariableOp", {handle}, [](auto* node) { TF_SetAttrType(node, "dtype", TF_FLOAT); });
  CHECK(Run({x}) == Floats{2});
  Run({read}, {}, Fails(TF_UNIMPLEMENTED, "cannot cast float32[] to resource"));
}

TEST_CASE_METHOD(TestGraph, "The unread output of an op that we lack takes a feed of any dtype") {
  Import(GraphDefOf(R"(
      node { name: 'a' op: 'InfeedDequeue' attr { key: 'dtype' value { type: DT_INT64 } } }
      node { name: 'b' op: 'TPUOrdinalSelector' })"));
  CHECK(TF_OperationOutputType(Named("a")) == TF_INT64);
  const TF_Output b = Named("b");
  const HostTensor fed = IntScalar(7);
  TF_Tensor* value = fed;
  TF_Tensor* result = nullptr;
  TF_SessionRun(session.get(), nullptr, &b, &value, 1, &b, &result, 1, nullptr, 0, nullptr, Ok());
  const HostTensor fetched = result;
  REQUIRE(TF_TensorType(fetched) == TF_INT32);
  CHECK(*static_cast<const int*>(TF_TensorData(fetched)) == 7);
  Run({Add("Neg", {b})}, {{b, fed}}, Fails("must be float32"));
}

TEST_CASE("A reset that fails names the op, then and afterwards") {
  const EagerContext context = TFE_NewContext(nullptr, Ok());
  TFE_OpReset(nullptr, "NoSuchOp", nullptr, Fails(TF_NOT_FOUND, "'NoSuchOp'"));
  const EagerOp op = TFE_NewOp(context, "Neg", Ok());
  TFE_OpReset(op, "NoSuchOp", nullptr, Fails(TF_NOT_FOUND, "'NoSuchOp'"));
  Run(op, {HandleOf(FloatScalar(2))}, Fails(TF_NOT_FOUND, "'NoSuchOp'"));
  TFE_OpReset(op, "Neg", nullptr, Ok());
  CHECK(FloatsOf(Run(op, {HandleOf(FloatScalar(2))}, Ok())) == Floats{-2});
}

TEST_CASE_METHOD(TestGraph, "A short float32 row is summed in order") {
  // The first 1 is lost beside 1e8, and none of the others.
  const TF_Output row = Constant(FloatVector({1e8F, 1, -1e8F, 1, 1, 1, 1}));
  CHECK(Run({Add("Sum", {row, Constant(IntScalar(0))})}) == Floats{4});
}

TEST_CASE("Sinh and Cosh of float64 are the C library's") {
  const EagerContext context = TFE_NewContext(nullptr, Ok());
  const auto of = [&](const char* name, double x) {
    const Handle y = Run(EagerOp(TFE_NewOp(context, name, Ok())),
                         {HandleOf(HostTensorOf<double>(TF_DOUBLE, {x}, {}))}, Ok());
    return *static_cast<const double*>(TF_TensorData(HostTensor(TFE_TensorHandleResolve(y, Ok()))));
  };
  for (int eighths = -24; eighths <= 24; ++eighths) {
    CHECK(of("Sinh", eighths / 8.0) == std::sinh(eighths / 8.0));
    CHECK(of("Cosh", eighths / 8.0) == std::cosh(eighths / 8.0));
  }
}

}  // namespace
}  // namespace capstan::testing
