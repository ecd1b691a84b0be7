// The dataset ops that run a function on the elements.

#include <algorithm>

#include "ops/data/dataset_op.h"
#include "ops/lists/elements.h"
#include "runtime/call.h"

namespace capstan::data {
namespace {

// To a consumer kOutOfRange means the end, so an old function may end its dataset by raising it.
Mapping EndableMapping(const Arguments& a, ElementSpec spec) {
  const bool may_end = !a.Flag("preserve_cardinality");
  const auto run = [may_end, function = a.Function("f")](const Pull& pull, TensorSpan arguments) {
    try {
      return function(pull, arguments);
    } catch (const Error& error) {
      if (error.code() != Code::kOutOfRange) throw;
      Check(may_end, "a function ran out of range before its dataset ended: {}", error.what());
      return Tensors();
    }
  };
  return {run, std::move(spec), may_end};
}

// 0 for an op that has no such input.
int64_t CallsOf(const Arguments& a) {
  if (!a.Has("num_parallel_calls")) return 0;
  const int64_t calls = a.Int("num_parallel_calls");
  Check(calls != 0, "num_parallel_calls must be positive or AUTOTUNE, got 0");
  return calls;
}

DatasetRef Mapped(const Arguments& a) {
  return Map(a.input(), EndableMapping(a, a.spec()), CallsOf(a));
}

DatasetRef MappedAndBatched(const Arguments& a) {
  ElementSpec spec = a.spec();
  for (TensorType& type : spec)
    type.shape = type.shape.rank() > 0 ? type.shape.Slice(1) : Shape::Unknown();
  return Batch(Map(a.input(), EndableMapping(a, spec), CallsOf(a)),
               {.size = a.Int("batch_size"), .drop_remainder = a.Flag("drop_remainder")});
}

DatasetRef Interleaved(const Arguments& a) {
  Interleaving how{a.Int("cycle_length", 1), a.Int("block_length", 1), CallsOf(a),
                   a.Int("buffer_output_elements", kAutotune),
                   a.Int("prefetch_input_elements", kAutotune)};
  Check(how.cycle_length <= 0 || how.parallel_calls <= how.cycle_length,
        "num_parallel_calls is {}, which is more than the cycle_length of {}", how.parallel_calls,
        how.cycle_length);
  if (how.parallel_calls == 0 && a.Has("buffer_output_elements")) {
    how.parallel_calls = std::max(how.cycle_length, kAutotune);
  }
  return Interleave(a.input(), {a.Function("f"), a.spec()}, how);
}

DatasetRef Scanned(const Arguments& a) {
  const TensorSpan state = a.List("initial_state");
  return Scan(a.input(), {state.begin(), state.end()}, EndableMapping(a, a.spec()));
}

ElementFn Part(const Arguments& a, const std::string& name) {
  return a.Function(AttrName(name), name + "_other_arguments");
}

DatasetRef GroupedByWindow(const Arguments& a) {
  return Interleave(WindowsByKey(a.input(), Part(a, "key_func"), Part(a, "window_size_func")),
                    {Part(a, "reduce_func"), a.spec()});
}

DatasetRef GroupedByReducer(const Arguments& a) {
  return ReduceByKey(a.input(), Part(a, "key_func"), Part(a, "init_func"), Part(a, "reduce_func"),
                     {Part(a, "finalize_func"), a.spec()});
}

// Runs ParseExampleV2, and gives the features in the order of their keys.
class ExampleParser {
 public:
  explicit ExampleParser(const Arguments& a) {
    const Op& op = a.context().op();
    const bool has_ragged = op.def().IndexOf("ragged_keys") >= 0;
    const auto& sparse = op.attr<Keys>("sparse_keys");
    const auto& dense = op.attr<Keys>("dense_keys");
    const Keys ragged = has_ragged ? op.attr<Keys>("ragged_keys") : Keys();
    const AttrValue none = AttrValue::EmptyList(AttrKind::kTypeList);
    parse_ = Prepare("ParseExampleV2",
                     {{"num_sparse", static_cast<int64_t>(sparse.size())},
                      {"sparse_types", op.attr("sparse_types")},
                      {"dense_shapes", op.attr("dense_shapes")},
                      {"ragged_value_types", has_ragged ? op.attr("ragged_value_types") : none},
                      {"ragged_split_types", has_ragged ? op.attr("ragged_split_types") : none}});
    inputs_ = {StringVector({}), StringVector({}), StringVector(sparse), StringVector(dense),
               StringVector(ragged)};
    for (const Tensor& value : a.List("dense_defaults")) inputs_.push_back(value.Clone());
    // Parsing no examples checks that the attrs agree.
    const FrameScope eager(EmptyFrame());
    CallAll(*parse_, inputs_);

    size_t output = 0;
    for (const std::string& key : sparse) features_.push_back({key, output++, 3, sparse.size()});
    output *= 3;
    for (const std::string& key : dense) features_.push_back({key, output++, 1, 0});
    for (const std::string& key : ragged) features_.push_back({key, output++, 2, ragged.size()});
    std::ranges::sort(features_, {}, &Feature::key);
    const auto twice = std::ranges::adjacent_find(features_, {}, &Feature::key);
    if (twice != features_.end()) Fail(Code::kInvalidArgument, "'{}' is a key twice", twice->key);
  }

  Tensors operator()(const Pull& pull, TensorSpan serialized) const {
    Tensors flat;
    for (const Tensor& component : serialized) {
      Check(component.dtype() == DType::kString, "examples must be strings, got {}", component);
      flat.push_back(component.Reshaped({component.size()}));
    }
    Tensors inputs = inputs_;
    inputs[0] = flat.size() == 1 ? flat[0] : ConcatRows(DType::kString, Shape(), flat)[0];
    const FrameScope scope(pull.frame);
    const Tensors parsed = CallAll(*parse_, inputs);
    Tensors element;
    for (const Feature& feature : features_) {
      const auto part = [&](int i) { return parsed[feature.first + i * feature.stride]; };
      if (feature.parts == 3) {
        element.push_back(
            Call<"SerializeSparse">({part(0), part(1), part(2)}, {{"out_type", DType::kVariant}}));
      } else if (feature.parts == 2) {
        element.push_back(
            Call<"RaggedTensorToVariant">({part(1), part(0)}, {{"batched_input", false}}));
      } else {
        element.push_back(part(0));
      }
    }
    return element;
  }

 private:
  using Keys = std::vector<std::string>;

  // Which of the parser's outputs are its: one if it is dense, two if ragged, three if sparse.
  struct Feature {
    std::string key;
    size_t first = 0;
    int parts = 1;
    size_t stride = 0;
  };

  Ref<const Op> parse_;
  Tensors inputs_;
  std::vector<Feature> features_;
};

DatasetRef ParsedExamples(const Arguments& a) {
  return Map(a.input(), {ExampleParser(a), a.spec()}, CallsOf(a));
}

// Adds an op whose function `attr` takes other_arguments. `inputs` and `attrs` are those that
// follow.
void AddWithFunction(OpTable& ops, std::string_view names, std::string_view inputs,
                     std::string_view attrs, DatasetMaker make, std::string_view attr = "f: func") {
  AddTransformation(ops, names, fmt::format("other_arguments: Targuments{}", inputs),
                    fmt::format("{}, Targuments: list(type) >= 0, $E{}", attr, attrs), make);
}

void AddMaps(OpTable& ops) {
  const std::string inter_op = ", use_inter_op_parallelism: bool = true";
  const std::string preserving = ", preserve_cardinality: bool = false";
  const std::string map = inter_op + preserving + ", force_synchronous: bool = false";
  AddWithFunction(ops, "MapDataset", "", map + ", $M", Mapped);
  AddWithFunction(ops, "ExperimentalMapDataset", "", map, Mapped);
  AddWithFunction(ops, "ParallelMapDataset", ", num_parallel_calls: int32",
                  inter_op + ", sloppy: bool = false" + preserving + ", $M", Mapped);
  AddWithFunction(ops, "ParallelMapDatasetV2", ", num_parallel_calls: int64",
                  inter_op + ", deterministic: string = 'default'" + preserving +
                      ", use_unbounded_threadpool: bool = false, $M",
                  Mapped);
  const char* const batching =
      ", batch_size: int64, num_parallel_calls: int64, drop_remainder: bool";
  AddWithFunction(ops, "MapAndBatchDataset", batching, preserving + ", $M", MappedAndBatched);
  AddWithFunction(ops, "ExperimentalMapAndBatchDataset", batching, preserving, MappedAndBatched);

  const char* const scan_inputs = "initial_state: Tstate, other_arguments: Targuments";
  const std::string scan =
      "f: func, Tstate: list(type) >= 1, Targuments: list(type) >= 0, $E" + preserving;
  AddTransformation(ops, "ScanDataset", scan_inputs, scan + ", use_default_device: bool = true, $M",
                    Scanned);
  AddTransformation(ops, "ExperimentalScanDataset", scan_inputs, scan, Scanned);

  AddWithFunction(
      ops, "FilterDataset", "", ", $M",
      [](const Arguments& a) { return Filter(a.input(), a.Function("predicate")); },
      "predicate: func");
  const DatasetMaker take_while = [](const Arguments& a) {
    return TakeWhile(a.input(), a.Function("predicate"));
  };
  AddWithFunction(ops, "TakeWhileDataset", "", ", $M", take_while, "predicate: func");
  AddWithFunction(ops, "ExperimentalTakeWhileDataset", "", "", take_while, "predicate: func");
}

void AddInterleaves(OpTable& ops) {
  const std::string cycle = ", cycle_length: int64, block_length: int64";
  const std::string buffers = ", buffer_output_elements: int64, prefetch_input_elements: int64";
  const std::string calls = ", num_parallel_calls: int64";
  const std::string sloppy = cycle + ", sloppy: bool" + buffers;
  const char* const ordered = "f: func, deterministic: string = 'default'";
  AddWithFunction(ops, "FlatMapDataset", "", ", $M", Interleaved);
  AddWithFunction(ops, "InterleaveDataset", cycle, ", $M", Interleaved);
  AddWithFunction(ops, "ParallelInterleaveDataset", sloppy, ", $M", Interleaved);
  AddWithFunction(ops, "ExperimentalParallelInterleaveDataset", sloppy, "", Interleaved);
  AddWithFunction(ops, "LegacyParallelInterleaveDatasetV2", cycle + buffers, ", $M", Interleaved,
                  ordered);
  AddWithFunction(ops, "ParallelInterleaveDatasetV2", cycle + calls, ", sloppy: bool = false, $M",
                  Interleaved);
  AddWithFunction(ops, "ParallelInterleaveDatasetV3", cycle + calls, ", $M", Interleaved, ordered);
  AddWithFunction(ops, "ParallelInterleaveDatasetV4", cycle + buffers + calls, ", $M", Interleaved,
                  ordered);
}

// Adds an op with several functions, each with its own captures.
void AddGrouping(OpTable& ops, DataOp op, std::initializer_list<const char*> functions,
                 const char* more_attrs, DatasetMaker make) {
  std::string attrs;
  std::string types;
  op.signature = "input_dataset: variant";
  for (const char* function : functions) {
    op.signature += fmt::format(", {0}_func_other_arguments: T{0}_func_other_arguments", function);
    attrs += fmt::format("{}_func: func, ", function);
    types += fmt::format("T{}_func_other_arguments: list(type) >= 0, ", function);
  }
  AddDatasetOps(ops, op, attrs + types + "$E" + more_attrs, make);
}

void AddParsers(OpTable& ops) {
  const char* const inputs = "num_parallel_calls: int64, dense_defaults: Tdense";
  const std::string attrs =
      "sparse_keys: list(string) >= 0, dense_keys: list(string) >= 0,"
      " sparse_types: list(float32|int64|string) >= 0, Tdense: list(float32|int64|string) >= 0,"
      " dense_shapes: list(shape) >= 0, $E, ";
  const std::string sloppy = attrs + "sloppy: bool = false";
  const char* const ragged =
      ", ragged_keys: list(string) >= 0 = [],"
      " ragged_value_types: list(float32|int64|string) >= 0 = [],"
      " ragged_split_types: list(index) >= 0 = []";
  AddTransformation(ops, "ExperimentalParseExampleDataset", inputs, sloppy, ParsedExamples);
  AddTransformation(ops, "ParseExampleDataset", inputs, sloppy + ragged, ParsedExamples);
  AddTransformation(ops, "ParseExampleDatasetV2", inputs,
                    attrs + "deterministic: string = 'default'" + ragged, ParsedExamples);
}

}  // namespace

CAPSTAN_OP_FAMILY(FunctionDatasets) {
  AddMaps(ops);
  AddInterleaves(ops);
  AddParsers(ops);
  AddGrouping(ops, {"GroupByWindowDataset"}, {"key", "reduce", "window_size"}, ", $M",
              GroupedByWindow);
  AddGrouping(ops, {"ExperimentalGroupByWindowDataset"}, {"key", "reduce", "window_size"}, "",
              GroupedByWindow);
  AddGrouping(ops, {"GroupByReducerDataset ExperimentalGroupByReducerDataset", "", true},
              {"key", "init", "reduce", "finalize"}, "", GroupedByReducer);
}

}  // namespace capstan::data
