#include "core/allocator.h"
#include "formats/models.h"
#include "formats/tensorflow/checkpoint/bundle.h"
#include "formats/tensorflow/checkpoint/checkpoint.h"
#include "runtime/context.h"
#include "runtime/variable.h"

namespace capstan::testing {
namespace {

const TensorType kScalar = {DType::kFloat32, Shape()};
const TensorType kWord = {DType::kString, Shape()};

Numbers Results(const ModelFunction& function, const Tensors& inputs) {
  Numbers numbers;
  for (const Tensor& result : function.Call(EmptyFrame(), {}, inputs))
    numbers.push_back(Value(result));
  return numbers;
}

void CheckOrder(const Model& model, const std::string& name, const Names& inputs,
                const Names& outputs, const Tensors& given, const Numbers& wanted) {
  CHECK(model.GetSignature(name)->first().input_names == inputs);
  CHECK(model.GetSignature(name)->first().output_names == outputs);
  CHECK(Results(*model.GetSignature(name), given) == wanted);
  CHECK(Results(*model.GetFunction(name), given) == wanted);
}

Names NumberedNames(const char* stem) {
  Names names(12);
  for (size_t i = 0; i < names.size(); ++i) names[i] = stem + std::to_string(i);
  return names;
}

const Numbers kUpToEleven = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};

TEST_CASE("inputs and outputs keep their order through saves") {
  const TemporaryDirectory directory;
  Names names = NumberedNames("output_");
  std::optional<Names> given;
  SECTION("with no names") {}
  SECTION("with names that are not in order") {
    std::ranges::reverse(names);
    given = names;
  }
  SECTION("with numbered names in the order of their text") {
    std::ranges::sort(names);
    given = names;
  }
  ModelOf([](const Tensors& x) { return x; }, std::vector(12, kScalar), given, given)
      ->Save(directory.path());
  Model::Load(directory.path())->Save(directory.path());
  Tensors inputs;
  for (const double x : kUpToEleven) inputs.push_back(Make(x));
  CheckOrder(*Model::Load(directory.path()), "f", given.value_or(NumberedNames("input_")), names,
             inputs, kUpToEleven);
}

TEST_CASE("the first release's files give their outputs in the order that they were added") {
  const Ref<Model> model = Model::Load(TestFile("data/ordered_model"));
  CheckOrder(*model, "named", {"x", "b"}, {"score", "embedding"}, {Make(5), Make(2)}, {7, 3});
  CheckOrder(*model, "many", {"input_0"}, NumberedNames("output_"), {Make(1)}, kUpToEleven);
}

TEST_CASE("TensorFlow's signatures have the order of the functions that they were made from") {
  const Ref<Model> model = Model::Load(TestFile("saving/module"));
  CheckOrder(*model, "named", {"x"}, {"score", "embedding"}, {Make(5)}, {6, 7});
  CheckOrder(*model, "many", {"x", "b"}, NumberedNames("output_"), {Make(1), Make(0)}, kUpToEleven);
}

TEST_CASE("a text model with several meta graphs is saved with every field and every key") {
  const TemporaryDirectory directory;
  const std::string original = TestFile("saving/tf1_two_graphs");
  CopyModel(original, directory / "a");
  const Ref<Model> model = Model::Load(directory / "a");
  RemoveTree(directory / "a");
  Variable::Of(model->GetVariable("head/kernel")).Assign(Make(10));
  model->Save(directory / "b");

  CHECK(BundleReader(directory / "b/variables/variables").Keys() ==
        BundleReader(original + "/variables/variables").Keys());
  const Ref<Model> training = Model::Load(directory / "b", Names{"train"});
  CHECK(Value(Read(training->GetVariable("beta1_power"))) == 0.9F);
  CHECK(Value(Read(training->GetVariable("head/kernel"))) == 10);
  CHECK(Value(RunInSession(directory / "b", {Tensor::OfString("green")})) == 30);

  // A field that was dropped would have kept it as text.
  CHECK_FALSE(Exists(directory / "b/saved_model.pbtxt"));
  const ModelFiles saved(directory / "b", {});
  CHECK(FindEntry(saved.meta().collection_def(), "numbers")->int64_list().value(0) == 7);
  CHECK(FindEntry(saved.meta().collection_def(), "saved_model_assets")
            ->any_list()
            .value(0)
            .type_url() == "type.googleapis.com/tensorflow.AssetFileDef");
  CHECK(saved.meta().saver_def().sharded());
}

TEST_CASE("a text model with fields from the future is saved as its text") {
  const TemporaryDirectory directory;
  CopyModel(TestFile("saving/tf1_two_graphs"), directory / "a");
  const std::string text = Contents(directory / "a/saved_model.pbtxt") +
                           GENERATE("later: 1",
                                    "meta_graphs { meta_info_def { any_info { "
                                    "[type.googleapis.com/some.Type] { x: 1 } } } }");
  SetContents(directory / "a/saved_model.pbtxt", text);
  const Ref<Model> model = Model::Load(directory / "a");
  ModelOf([](const Tensors& x) { return x; }, {kScalar})->Save(directory / "b");
  model->Save(directory / "b");
  CHECK(Contents(directory / "b/saved_model.pbtxt") == text);
  CHECK(Value(Serve(*Model::Load(directory / "b"), {Tensor::OfString("green")})) == 15);
  Variable::Of(model->GetVariable("head/kernel")).set_trainable(false);
  CHECK_THROWS_WITH(model->Save(directory / "b"), ContainsSubstring("only as it is"));
}

TEST_CASE(
    "a vocabulary with carriage returns and a byte order mark is read as TensorFlow reads it") {
  const Ref<Model> model = Model::Load(TestFile("saving/tf1_two_graphs"));
  CHECK(Value(Serve(*model, {Tensor::OfString("green")})) == 15);
  CHECK(Value(Serve(*model, {Tensor::OfString("\xef\xbb\xbfred")})) == 5);
}

TEST_CASE("a model as TFX writes it runs, is wrapped, and frees its tables") {
  const TemporaryDirectory directory;
  const Tensors word = {Tensor::OfString("green")};
  const int64_t handles = GetMemoryStats().live_handles;
  const size_t resources = Context::Default().resources.Names().size();
  {
    Ref<Model> inner = Model::Load(TestFile("saving/tf1_in_module"));
    CHECK(Value(Serve(*inner, word)) == 15);
    CHECK(Value(RunInSession(TestFile("saving/tf1_in_module"), word)) == 15);
    const Ref<Model> outer =
        ModelOf([&](const Tensors& x) { return Tensors{Serve(*inner, x) * 2}; }, {kWord});
    inner = nullptr;
    CHECK(Value(Serve(*outer, word)) == 30);
    outer->Save(directory.path());
  }
  CHECK(Value(Serve(*Model::Load(directory.path()), word)) == 30);
  CHECK(Value(RunInSession(directory.path(), word)) == 30);
  CHECK(Context::Default().resources.Names().size() == resources);
  CHECK(GetMemoryStats().live_handles == handles);
}

TEST_CASE("a new model carries the assets of the models that it calls, even from a branch") {
  const TemporaryDirectory directory;
  std::vector<Ref<Model>> inner;
  // The second is too large to be kept in memory.
  const Names texts = {"first", std::string(2 << 20, 'x')};
  for (const std::string& text : texts) {
    CopyModel(TestFile("saving/reads_asset"), directory / "original");
    SetContents(directory / "original/assets/words.txt", text);
    inner.push_back(Model::Load(directory / "original"));
    RemoveTree(directory / "original");
  }
  const Ref<Model> outer = ModelOf(
      [&](const Tensors& x) {
        return Tensors{Cond(
            Call<"Greater">({x[0], ScalarLike(0, x[0])}), [&] { return Serve(*inner[1], {}); },
            [&] { return Serve(*inner[0], {}); })};
      },
      {kScalar});
  outer->Save(directory / "a");
  Model::Load(directory / "a")->Save(directory / "b");
  RemoveTree(directory / "a");
  for (const int i : {0, 1}) {
    CHECK((Serve(*outer, {Make(i)}).ToStringView() == texts[i]));
    CHECK((Serve(*Model::Load(directory / "b"), {Make(i)}).ToStringView() == texts[i]));
    CHECK((RunInSession(directory / "b", {Make(i)}).ToStringView() == texts[i]));
  }
}

TEST_CASE("a model is saved with the assets that it was loaded with, or not at all") {
  const TemporaryDirectory directory;
  const std::string asset = directory / "a/assets/words.txt";
  CopyModel(TestFile("saving/reads_asset"), directory / "a");
  const std::string first = Contents(asset);
  const Ref<Model> small = Model::Load(directory / "a");
  SetContents(asset, std::string(2 << 20, 'x'));
  small->Save(directory / "b");
  CHECK(Contents(directory / "b/assets/words.txt") == first);

  const Ref<Model> large = Model::Load(directory / "a");
  SetContents(asset, "overwritten in place");
  CHECK_THROWS_WITH(large->Save(directory / "b"), ContainsSubstring("words.txt' has changed"));
  CHECK(Contents(directory / "b/assets/words.txt") == first);
}

}  // namespace
}  // namespace capstan::testing
