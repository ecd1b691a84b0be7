#include "core/allocator.h"
#include "formats/files.h"
#include "model/saved_model/graph_loader.h"
#include "runtime/call.h"

namespace capstan::testing {
namespace {

Tensor NewTable(const char* shared_name = "") {
  return Call<"HashTableV2">({}, {{"key_dtype", DType::kString},
                                  {"value_dtype", DType::kInt64},
                                  {"shared_name", shared_name}});
}

void Fill(const Tensor& table, const Names& words, const Dims& numbers) {
  Call<"LookupTableImportV2">({table, Texts(words), Ints(numbers, DType::kInt64)});
}

Tensor Find(const Tensor& table, const Tensor& words) {
  return Call<"LookupTableFindV2">({table, words, Int(-1, DType::kInt64)});
}

// Saves a model that looks words up in a table where "red" has this number.
void SaveColours(const std::string& directory, int64_t red) {
  const Tensor table = NewTable();
  Fill(table, {"red", "green"}, {red, 0});
  const auto function = New<TracedFunction>(
      CallbackOf([&](const Tensors& x) { return Tensors{Find(table, x[0])}; }), "find", false);
  function->SetSignature({{DType::kString, {kUnknownDim}}});
  const Ref<Model> model = Model::Empty();
  model->AddFunction("find", *function, {}, {});
  model->Save(directory);
}

TEST_CASE("a table is filled once, and gives the default for a key that it lacks") {
  const Tensor table = NewTable();
  CHECK_THROWS_WITH(Find(table, Texts({"a"})), ContainsSubstring("has not been initialised"));
  CHECK_THROWS_WITH(Fill(table, {"a", "a"}, {1, 2}), ContainsSubstring("\"a\" has two values"));
  Fill(table, {"a", "", "a"}, {1, 2, 1});
  Fill(table, {"", "a"}, {2, 1});
  CHECK_THROWS_WITH(Fill(table, {"a"}, {1}), ContainsSubstring("already initialised"));
  CHECK(Values(Find(table, Texts({"", "b", "a"}))) == Numbers{2, -1, 1});
  CHECK(Value(Call<"LookupTableSizeV2">({table})) == 2);
  const Tensors entries = CallAll<"LookupTableExportV2">(
      {table}, {{"Tkeys", DType::kString}, {"Tvalues", DType::kInt64}});
  CHECK(TextsOf(entries[0]) == Names{"a", ""});
  CHECK(Values(entries[1]) == Numbers{1, 2});
  CHECK_THROWS_WITH(Find(table, Int(1)), ContainsSubstring("string to int64, not int32 to int64"));
  CHECK_THROWS_WITH(Find(NewVariable(Make(1)), Int(1)), ContainsSubstring("lookup table"));
}

TEST_CASE("a shared name gives the same table until it is destroyed") {
  Fill(NewTable("shared"), {"a"}, {1});
  CHECK(Value(Call<"LookupTableSizeV2">({NewTable("shared")})) == 1);
  Call<"DestroyResourceOp">({NewTable("shared")});
  CHECK(Value(Call<"LookupTableSizeV2">({NewTable("shared")})) == 0);
}

TEST_CASE("a vocabulary file gives lines, columns or line numbers") {
  const TemporaryDirectory directory;
  const auto read = [&](std::string_view text, const Attrs& attrs) {
    SetContents(directory / "words.txt", text);
    const Tensor table = NewTable();
    Call<"InitializeTableFromTextFileV2">({table, Tensor::OfString(directory / "words.txt")},
                                          attrs);
    return Values(Find(table, Texts({"a", "é"})));
  };
  const Attrs by_line = {{"key_index", -2}, {"value_index", -1}, {"offset", 5}};
  const Attrs by_column = {{"key_index", 1}, {"value_index", 0}};
  const auto first_lines = [](int count) {
    return Attrs{{"key_index", -2}, {"value_index", -1}, {"vocab_size", count}};
  };
  CHECK(read("é\r\na", by_line) == Numbers{6, 5});
  CHECK(read("7\ta\tmore\n-3\té\n", by_column) == Numbers{7, -3});
  CHECK(read("é\na\n", first_lines(1)) == Numbers{-1, 0});
  CHECK_THROWS_WITH(read("é\na\n", first_lines(3)), ContainsSubstring("there are 2 lines"));
  CHECK_THROWS_WITH(read("a\n\nb\n", by_line), ContainsSubstring("words.txt': line 2 is empty"));
  CHECK_THROWS_WITH(read("7\ta\n8\n", by_column), ContainsSubstring("line 2 has 1 column(s)"));
  CHECK_THROWS_WITH(read("x\ta\n", by_column), ContainsSubstring("cannot read 'x' as int64"));
}

TEST_CASE("saved models keep their tables apart, and free them") {
  const TemporaryDirectory directory;
  SaveColours(directory / "one", 1);
  SaveColours(directory / "two", 2);
  const auto look_up = [&](const char* name) {
    const Ref<Model> model = Model::Load(directory / name);
    return Values(
        model->GetFunction("find")->Call(EmptyFrame(), {}, Tensors{Texts({"red", ""})})[0]);
  };
  const int64_t before = GetMemoryStats().live_handles;
  CHECK(look_up("one") == Numbers{1, -1});
  CHECK(look_up("two") == Numbers{2, -1});
  CHECK(GetMemoryStats().live_handles == before);
}

TEST_CASE("a session fills a saved model's table when it loads") {
  const TemporaryDirectory directory;
  SaveColours(directory.path(), 3);
  const auto graph = New<DefGraph>();
  const auto session = New<Session>(graph);
  LoadSession(ModelFiles(directory.path(), Names{"serve"}), *graph, *session);
  const RunSpec spec = {{graph->OutputNamed("serving_default_input_0")},
                        {graph->OutputNamed("StatefulPartitionedCall")}};
  CHECK(Values(session->Run(spec, Tensors{Texts({"green", "red"})})[0]) == Numbers{0, 3});
}

}  // namespace
}  // namespace capstan::testing
