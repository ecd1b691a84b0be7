#include <random>

#include "autodiff/custom_gradient.h"
#include "core/allocator.h"
#include "formats/models.h"
#include "formats/tensorflow/checkpoint/checkpoint.h"
#include "formats/tensorflow/message.h"
#include "formats/tensorflow/summary/summary.h"
#include "model/saved_model/graph_loader.h"
#include "runtime/call.h"
#include "runtime/variable.h"

namespace capstan::testing {
namespace {

std::string Corpus(const std::string& name) { return TestFile("models/saved/" + name); }

std::string WithoutSuffix(const std::string& key) {
  return key.substr(0, key.find("/.ATTRIBUTES"));
}

Ref<Model> ModelOfUnary(const Unary& f) {
  return ModelOf([f](const Tensors& x) { return Tensors{f(x[0])}; }, {{DType::kFloat32, Shape()}},
                 Names{"x"});
}

// A TensorFlow 1 model that reads an asset, or runs `init`, whose nodes are given as text.
void WriteTextModel(const std::string& directory, const std::string& asset,
                    const std::string& init = "node { name: 'init' op: 'NoOp' }") {
  SetContents(directory + "/assets/words.txt", "hello");
  SetContents(directory + "/saved_model.pbtxt", R"(meta_graphs {
    meta_info_def { tags: 'serve' a_field_from_the_future: 1 }
    graph_def {
      node { name: 'path' op: 'Placeholder' attr { key: 'dtype' value { type: DT_STRING } } }
      node { name: 'read' op: 'ReadFile' input: 'path' }
      node { name: 'words' op: 'VariableV2' attr { key: 'dtype' value { type: DT_STRING } }
             attr { key: 'shape' value { shape {} } } }
      node { name: 'fill' op: 'Assign' input: ['words', 'read']
             attr { key: 'T' value { type: DT_STRING } } }
      node { name: 'table' op: 'TPUOrdinalSelector' }
      node { name: 'size' op: 'BoostedTreesCenterBias' input: 'table' }
      node { name: 'main' op: 'NoOp' input: ['^fill', '^size', '^init'] })" +
                                                    init + R"(
    }
    collection_def { key: 'saved_model_main_op' value { node_list { value: 'main' } } }
    signature_def { key: 'serving_default' value { outputs { key: 'y' value { name: 'words:0' } } } }
    signature_def { key: 'size' value { outputs { key: 'y' value { name: 'size:0' } } } }
    asset_file_def { tensor_info { name: 'path:0' } filename: ')" +
                                                    asset + "' } }");
}

TEST_CASE("the corpus's models give TensorFlow's outputs and gradients through the object API") {
  const Names names = NamesIn(Corpus(""));
  REQUIRE(names.size() >= 12);
  const std::string name = GENERATE_COPY(from_range(names));
  const bool in_trace = GENERATE(false, true);
  CAPTURE(name, in_trace);
  const Json expected = ReadJson(Corpus(name + "/expected.json"));
  const Ref<Model> model = Model::Load(Corpus(name));
  const auto call = [&](const Json& spec, const std::string& output) {
    Names input_names;
    Tensors inputs;
    for (const Json& feed : Items(At(spec, "feeds"))) {
      input_names.push_back(At(feed, "name").string_value());
      inputs.push_back(TensorOf(At(feed, "value")));
    }
    const auto function = model->GetSignature(At(spec, "signature").string_value());
    const Names& outputs = function->first().output_names;
    return function->Call(CurrentFrame(), input_names,
                          inputs)[std::ranges::find(outputs, output) - outputs.begin()];
  };

  Tensors variables;
  Tensors wanted;
  const Json& gradients = At(expected, "gradients");
  for (const auto& [key, entry] : At(gradients, "by_checkpoint_key").struct_value().fields()) {
    const bool has_objects = entry.struct_value().fields().count("object_graph_key") > 0;
    variables.push_back(model->GetVariable(
        WithoutSuffix(has_objects ? At(entry, "object_graph_key").string_value() : key)));
    CHECK(Variable::Of(variables.back()).trainable());
    wanted.push_back(At(entry, "value").has_null_value() ? Tensor() : TensorOf(At(entry, "value")));
  }
  const Program differentiate = [&](const Tensors&) {
    Tensors found = GradientsOf(
        [&](const Tensors&) {
          const Tensor y =
              call(Items(At(expected, "calls"))[0], At(gradients, "output").string_value());
          return Tensors{y * y};
        },
        variables);
    for (size_t i = 0; i < found.size(); ++i) {
      REQUIRE(static_cast<bool>(found[i]) == static_cast<bool>(wanted[i]));
      if (!found[i]) found[i] = wanted[i] = Make(0);
    }
    return found;
  };
  const Tensors found = (in_trace ? Traced(differentiate) : differentiate)({});
  REQUIRE_FALSE(found.empty());
  for (size_t i = 0; i < found.size(); ++i) CHECK(Difference(found[i], wanted[i]) < 2e-4);

  for (const Json& spec : Items(At(expected, "calls"))) {
    const Json& fetch = Items(At(spec, "fetches"))[0];
    CHECK(Difference(call(spec, At(fetch, "name").string_value()), TensorOf(At(fetch, "value"))) <
          1e-4);
  }
}

TEST_CASE("after fine-tuning and saving, every entry point uses the new weights") {
  const auto [name, width] = GENERATE(
      table<std::string, int>({{"keras_mlp", 6}, {"tf1_ref_variables", 4}, {"module_linear", 3}}));
  const TemporaryDirectory directory;
  const Tensors x = {Random({2, width}, 1)};
  const Ref<Model> model = Model::Load(Corpus(name));
  const Tensor before = Serve(*model, x);
  for (const Tensor& variable : model->contents().variables) {
    if (Variable::Of(variable).trainable()) Variable::Of(variable).Assign(Read(variable) * 0.5);
  }
  const Tensor after = Serve(*model, x);
  REQUIRE(Difference(after, before) > 0.01);

  model->Save(directory.path());
  Model::Load(directory.path())->Save(directory.path());
  const Ref<Model> loaded = Model::Load(directory.path());
  CHECK(Difference(Serve(*loaded, x), after) < 1e-6);
  CHECK(Difference(RunInSession(directory.path(), x), after) < 1e-6);
  for (const auto& [path, function] : loaded->contents().functions) {
    CHECK(Difference(function->Call(EmptyFrame(), {}, x)[0], after) < 1e-6);
  }
  if (name == "keras_mlp") CHECK(loaded->contents().variables.size() == 7);
}

TEST_CASE("a saved function keeps its branches, loops and gradients") {
  const TemporaryDirectory directory;
  const std::string path = directory / "mödel_模型_😀";
  const Tensor w = NewVariable(Make(2));
  const Ref<Model> model = ModelOfUnary([&](const Tensor& x) {
    WriteHistogram(CurrentFrame(), {.tag = "x", .value = x}, 3);
    return Cond(
        Call<"Greater">({x, ScalarLike(0, x)}),
        [&] { return Repeat(Int(2), x, [&](const Tensor& y) { return y * Read(w); }); },
        [&] { return Read(w) * x; });
  });
  model->AddVariable("layer/w", w);
  model->Save(path);

  for (const std::string& form :
       {path, path + "/", path + "/saved_model.pb", TestFile("data/saved_model")}) {
    const Ref<Model> loaded = Model::Load(form);
    const Program f = [&](const Tensors& x) { return Tensors{Serve(*loaded, {x[0]})}; };
    const Tensor variable = loaded->GetVariable("layer/w");
    CHECK(Value(f({Make(3)})[0]) == 12);
    CHECK(Value(GradientsOf(f, {Make(3), variable})[1]) == 12);
    CHECK(Value(GradientsOf(f, {Make(-3), variable})[1]) == -3);
    CHECK(Value(RunInSession(form, {Make(-3)})) == -6);
  }
}

TEST_CASE("a custom gradient is saved with the values that it uses") {
  const TemporaryDirectory directory;
  const Tensor scale = Make(10);
  const auto forward = NewCallback([](Invocation& call) {
    call.saved = {call.inputs[0] + 1};
    call.results = {call.inputs[0] * 2};
  });
  const auto backward = NewCallback(
      [&](Invocation& call) { call.results = {call.inputs[0] * call.saved[0] * scale}; });
  ModelOfUnary([&](const Tensor& x) {
    return CallWithCustomGradient(CurrentFrame(), *forward, backward, {&x, 1})[0];
  })->Save(directory.path());

  const Ref<Model> loaded = Model::Load(directory.path());
  const Unary derivative = Derivative([&](const Tensor& x) { return Serve(*loaded, {x}); });
  CHECK(Value(derivative(Make(3))) == 40);
  CHECK(Value(TracedUnary(derivative)(Make(3))) == 40);
}

TEST_CASE("a function outlives its model, and frees the variables when it goes") {
  const int64_t before = GetMemoryStats().live_handles;
  {
    const auto function = Model::Load(Corpus("module_linear"))->GetSignature("serving_default");
    CHECK(function->Call(EmptyFrame(), {}, Tensors{Random({1, 3}, 1)})[0].shape() == Shape{1, 2});
  }
  CHECK(GetMemoryStats().live_handles == before);
}

TEST_CASE("mistakes in using a model are errors that say what it has") {
  const Ref<Model> model = Model::Load(Corpus("module_linear"));
  CHECK_THROWS_WITH(model->GetSignature("serve"), ContainsSubstring("(serving_default)"));
  CHECK_THROWS_WITH(model->GetVariable("kernel"), ContainsSubstring("layer/w"));
  CHECK_THROWS_WITH(Serve(*model, {Make({1, 2}, {1, 2})}), ContainsSubstring("x: float32[?,3]"));
  CHECK_THROWS_WITH(Model::Load(Corpus("module_linear"), Names{"train"}),
                    ContainsSubstring("it has {serve}"));
  CHECK(CodeOf([] { Model::Load(Corpus("absent")); }) == Code::kNotFound);
  CHECK_THROWS_WITH(
      ModelOfUnary([](const Tensor& x) { return x; })->AddVariable("f/w", model->GetVariable("w")),
      ContainsSubstring("clashes"));
}

TEST_CASE("a truncated file of a model is an error that names it") {
  const TemporaryDirectory directory;
  const std::string name = GENERATE("saved_model.pb", "variables/variables.index",
                                    "variables/variables.data-00000-of-00001");
  Model::Load(Corpus("module_linear"))->Save(directory.path());
  SetContents(directory / name, Contents(directory / name).substr(0, 30));
  CHECK_THROWS_WITH(Model::Load(directory.path()), ContainsSubstring(name));
  CHECK_THROWS_WITH(RunInSession(directory.path(), {}), ContainsSubstring(name));
}

TEST_CASE("a model with changed bytes loads and runs, or gives an error") {
  const auto [name, width] =
      GENERATE(table<std::string, int>({{"module_linear", 3}, {"tf1_ref_variables", 4}}));
  const TemporaryDirectory directory;
  Model::Load(Corpus(name))->Save(directory.path());
  const std::string original = Contents(directory / "saved_model.pb");
  const Tensors x = {Random({2, width}, 1)};
  std::mt19937 random(1);
  std::map<bool, int> count_by_success;
  for (int i = 0; i < 600; ++i) {
    std::string changed = original;
    changed[random() % changed.size()] ^= static_cast<char>(1 << random() % 8);
    SetContents(directory / "saved_model.pb", changed);
    const Code code = CodeOf([&] {
      i % 2 == 0 ? Serve(*Model::Load(directory.path()), x) : RunInSession(directory.path(), x);
    });
    ++count_by_success[code == Code::kOk];
  }
  CHECK(count_by_success[true] > 0);
  CHECK(count_by_success[false] > 0);
}

TEST_CASE("a text model runs its init op, keeps its assets, and fails only calls that lack ops") {
  const TemporaryDirectory directory;
  WriteTextModel(directory / "a", "words.txt");
  Model::Load(directory / "a/saved_model.pbtxt")->Save(directory / "b");
  RemoveTree(directory / "a");
  const Ref<Model> model = Model::Load(directory / "b");
  CHECK(Serve(*model, {}).ToStringView() == "hello");
  CHECK_THROWS_WITH(
      model->GetSignature("size")->Call(EmptyFrame(), {}, {}),
      ContainsSubstring("TPUOrdinalSelector") && ContainsSubstring("BoostedTreesCenterBias"));
}

TEST_CASE("a call has the result names of the trace that it fits, and sets no flag by itself") {
  const auto trace = [](int64_t size, const Names& outputs, const std::string& training) {
    return ModelFunction::Overload{
        {"x"},   {{DType::kFloat32, {size}}}, outputs,
        nullptr, {{"training", training}},    training == "True" ? 1 : 0};
  };
  const auto function =
      New<ModelFunction>("f", std::vector{trace(1, {"a"}, "False"), trace(2, {"a", "b"}, "False"),
                                          trace(3, {"c"}, "True")});
  CHECK(function->For({}, Tensors{Random({2}, 1)}).output_names == Names{"a", "b"});
  const Tensors three = {Random({3}, 1)};
  CHECK_THROWS_WITH(function->For({}, three), ContainsSubstring("only with training=True"));
  CHECK(function->WithFlag("training", true)->For({}, three).output_names == Names{"c"});
}

TEST_CASE("names that TensorFlow could not read back are refused") {
  const auto function =
      New<TracedFunction>(CallbackOf([](const Tensors& x) { return x; }), "f", false);
  function->SetSignature({{DType::kFloat32, Shape()}});
  CHECK_THROWS_WITH(Model::Empty()->AddFunction("f", *function, Names{"self"}, {}),
                    ContainsSubstring("'self'"));
  CHECK_THROWS_WITH(Model::Empty()->AddFunction(kInitSignature, *function, {}, {}),
                    ContainsSubstring("clashes"));
}

TEST_CASE("loading a model reaches no file outside its directory") {
  const TemporaryDirectory directory;
  const std::string path = directory / "model";
  const std::string outside = directory / "outside.txt";
  SetContents(outside, "private");
  const std::string constant = fmt::format(
      "node {{ name: 'c' op: 'Const' attr {{ key: 'dtype' value {{ type: DT_STRING }} }} attr {{ "
      "key: 'value' value {{ tensor {{ dtype: DT_STRING string_val: '{}' }} }} }} }}",
      outside);
  std::string reason = "outside the";
  SECTION("by a relative name") { WriteTextModel(path, "../../outside.txt"); }
  SECTION("by an absolute name") { WriteTextModel(path, outside); }
#ifdef _WIN32
  SECTION("by a name with backslashes") { WriteTextModel(path, R"(..\\..\\outside.txt)"); }
#else
  SECTION("by a link") {
    WriteTextModel(path, "link");
    REQUIRE(!os::MakeSymbolicLink(outside, path + "/assets/link"));
  }
#endif
  SECTION("by an init op that reads") {
    WriteTextModel(path, "words.txt", constant + "node { name: 'init' op: 'ReadFile' input: 'c' }");
  }
  SECTION("by an init op that writes") {
    WriteTextModel(path, "words.txt",
                   constant + "node { name: 'init' op: 'WriteFile' input: ['c', 'c'] }");
    reason = "may not write";
  }
  CHECK_THROWS_WITH(Model::Load(path), ContainsSubstring(reason));
  CHECK_THROWS_WITH(RunInSession(path, {}), ContainsSubstring(reason));
  CHECK(Contents(outside) == "private");
}

}  // namespace
}  // namespace capstan::testing
