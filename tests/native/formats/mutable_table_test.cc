#include <atomic>
#include <map>
#include <random>
#include <thread>

#include "formats/files.h"
#include "model/model_layer.h"
#include "model/saved_model/graph_loader.h"
#include "nn/checkpoint.h"
#include "runtime/call.h"

namespace capstan::testing {
namespace {

Tensor Longs(const Dims& values) { return Ints(values, DType::kInt64); }

Tensor NewMutableTable(bool is_dense) {
  const Attrs attrs = {{"key_dtype", DType::kInt64}, {"value_dtype", DType::kInt64}};
  if (!is_dense) return Call<"MutableHashTableV2">({}, attrs);
  return Call<"MutableDenseHashTableV2">({Int(-1, DType::kInt64), Int(-2, DType::kInt64)},
                                         {attrs[1], {"initial_num_buckets", 4}});
}

Tensor LookUp(const Tensor& table, const Tensor& keys) {
  return Call<"LookupTableFindV2">({table, keys, Int(0, DType::kInt64)});
}

// Its function adds one to the count of each key, and gives the counts.
Ref<Model> CounterOf(const Tensor& table) {
  const auto body = [table](const Tensors& x) {
    Call<"LookupTableInsertV2">({table, x[0], LookUp(table, x[0]) + 1});
    return Tensors{LookUp(table, x[0])};
  };
  const auto function = New<TracedFunction>(CallbackOf(body), "count", false);
  function->SetSignature({{DType::kInt64, {kUnknownDim}}});
  Ref<Model> model = Model::Empty();
  model->AddFunction("count", *function, {}, {});
  return model;
}

Numbers CountWith(const Model& model, const Dims& keys) {
  return Values(
      model.GetSignature("serving_default")->Call(EmptyFrame(), {}, Tensors{Longs(keys)})[0]);
}

TEST_CASE("a mutable table agrees with a map through many insertions and removals") {
  const Tensor table = NewMutableTable(GENERATE(false, true));
  std::map<int64_t, int64_t> expected;
  std::mt19937 random(1);
  Dims keys;
  for (int64_t i = 0; i < 300; ++i) keys.push_back(i * 8);
  for (int64_t step = 1; step <= 4000; ++step) {
    const int64_t key = keys[random() % keys.size()];
    if (random() % 2 == 0) {
      Call<"LookupTableInsertV2">({table, Longs({key}), Longs({expected[key] = step})});
    } else {
      Call<"LookupTableRemoveV2">({table, Longs({key})});
      expected.erase(key);
    }
  }
  CHECK(Call<"LookupTableSizeV2">({table}).ToInt() == std::ssize(expected));
  Numbers values;
  for (const int64_t key : keys) values.push_back(static_cast<double>(expected[key]));
  CHECK(Values(LookUp(table, Longs(keys))) == values);
}

TEST_CASE("threads see each insertion into a table whole or not at all") {
  const Tensor table = NewMutableTable(GENERATE(false, true));
  std::atomic<int> torn = 0;
  std::vector<std::thread> threads(4);
  for (int64_t t = 0; t < 4; ++t) {
    threads[t] = std::thread([&, t] {
      for (int64_t i = 1; i <= 300; ++i) {
        Call<"LookupTableInsertV2">({table, Longs({0, 4 * i + t, 1}), Longs({i, i, i})});
        const Dims pair = LookUp(table, Longs({0, 1})).ToInts();
        if (pair[0] != pair[1]) ++torn;
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(torn == 0);
  CHECK(Call<"LookupTableSizeV2">({table}).ToInt() == 1202);
}

TEST_CASE("a refused change leaves a table as it was") {
  const Tensor table = NewMutableTable(true);
  CHECK_THROWS_WITH(Call<"LookupTableInsertV2">({table, Longs({1, -1}), Longs({5, 5})}),
                    ContainsSubstring("key number 1 is the table's empty_key"));
  CHECK_THROWS_WITH(Call<"LookupTableInsertV2">({table, Longs({1, 2}), Longs({5})}),
                    ContainsSubstring("must have the shape [2]"));
  CHECK_THROWS_WITH(Call<"LookupTableImportV2">({table, Longs({1}), Longs({5})}),
                    ContainsSubstring("takes the buckets"));
  CHECK(Values(LookUp(table, Longs({1}))) == Numbers{0});
}

TEST_CASE("a table in a loop leaves the gradient to the loop's other values") {
  const Tensor table = NewMutableTable(false);
  Call<"LookupTableInsertV2">({table, Longs({7}), Longs({3})});
  const Unary f = [&](const Tensor& x) {
    return Repeat(Int(2), x, [&](const Tensor& y) {
      return y * Cast(LookUp(table, Int(7, DType::kInt64)), y.dtype());
    });
  };
  CHECK(Value(TracedUnary(Derivative(f))(Make(1))) == 9);
}

TEST_CASE("each save of a model has its mutable table's present entries") {
  const TemporaryDirectory directory;
  const Ref<Model> first = CounterOf(NewMutableTable(GENERATE(false, true)));
  CountWith(*first, {1, 2});
  first->Save(directory / "a");
  const Ref<Model> second = Model::Load(directory / "a");
  CHECK(CountWith(*second, {2, 3, 4, 5}) == Numbers{2, 1, 1, 1});
  second->Save(directory / "b");
  CHECK(CountWith(*Model::Load(directory / "b"), {1, 2, 6}) == Numbers{2, 3, 1});

  const auto graph = New<DefGraph>();
  const auto session = New<Session>(graph);
  LoadSession(ModelFiles(directory / "b", Names{"serve"}), *graph, *session);
  const RunSpec spec = {{graph->OutputNamed("serving_default_input_0")},
                        {graph->OutputNamed("StatefulPartitionedCall")}};
  for (const double runs : {1, 2}) {
    CHECK(Values(session->Run(spec, Tensors{Longs({2, 6})})[0]) == Numbers{2 + runs, runs});
  }
}

TEST_CASE("a checkpoint of a model holds its mutable tables") {
  const TemporaryDirectory directory;
  CounterOf(NewMutableTable(false))->Save(directory / "model");
  const auto checkpoint_of = [](const Ref<Model>& model) {
    nn::Checkpoint checkpoint;
    checkpoint.Add("model", *New<ModelLayer>(model));
    return checkpoint;
  };
  const Ref<Model> model = Model::Load(directory / "model");
  CountWith(*model, {1});
  checkpoint_of(model).Save(directory / "step");
  CountWith(*model, {1, 2});
  checkpoint_of(model).Restore(directory / "step");
  CHECK(CountWith(*model, {1, 2}) == Numbers{2, 1});
  CHECK_THROWS_WITH(checkpoint_of(CounterOf(NewMutableTable(true))).Restore(directory / "step"),
                    ContainsSubstring("'model/mutable_table' in the checkpoint"));
}

TEST_CASE("a session runs the tables that TensorFlow 1 passed by reference") {
  const TemporaryDirectory directory;
  SetContents(directory / "saved_model.pbtxt", R"(meta_graphs {
    graph_def {
      node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_INT64 } } }
      node { name: 'table' op: 'MutableHashTable' attr { key: 'key_dtype' value { type: DT_INT64 } }
             attr { key: 'value_dtype' value { type: DT_INT64 } } }
      node { name: 'insert' op: 'LookupTableInsert' input: ['table', 'x', 'x'] }
      node { name: 'size' op: 'LookupTableSize' input: ['table', '^insert'] }
    }
    signature_def { key: 'serving_default' value {
      inputs { key: 'x' value { name: 'x:0' dtype: DT_INT64 tensor_shape { unknown_rank: true } } }
      outputs { key: 'y' value { name: 'size:0' } } } } })");
  const Ref<Model> model = Model::Load(directory.path());
  CHECK(CountWith(*model, {1, 2}) == Numbers{2});
  CHECK(CountWith(*model, {2, 3}) == Numbers{3});
}

}  // namespace
}  // namespace capstan::testing
