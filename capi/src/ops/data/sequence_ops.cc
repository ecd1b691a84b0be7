// The dataset ops that take no function and read no file.

#include <algorithm>

#include "ops/data/dataset_op.h"

namespace capstan::data {
namespace {

Tensors AllOf(const Arguments& a, std::string_view name) {
  return {a.List(name).begin(), a.List(name).end()};
}

DatasetRef Listed(const Arguments& a) {
  const ElementSpec spec = a.spec();
  std::vector<Element> elements;
  for (TensorSpan rest = a.List("tensors"); !rest.empty(); rest = rest.subspan(spec.size())) {
    const TensorSpan element = rest.first(std::min(rest.size(), spec.size()));
    RequireFit(spec, element, false);
    elements.emplace_back(element.begin(), element.end());
  }
  return FromElements(spec, std::move(elements));
}

// The generator that the op was given, or else one of its own.
Ref<SeedGenerator> SeedsOf(const Arguments& a, bool varies) {
  if (a.Has("seed_generator")) {
    if (auto* const given = a["seed_generator"].As<SeedGenerator>()) return given;
  }
  return New<SeedGenerator>(StreamOfSeeds(a.Int("seed", 0), a.Int("seed2", 0)), varies);
}

DatasetRef Random(const Arguments& a) {
  return RandomIntegers(SeedsOf(a, a.Flag("rerandomize_each_iteration")));
}

DatasetRef Shuffled(const Arguments& a) {
  DatasetRef shuffled = Shuffle(a.input(), a.Int("buffer_size"),
                                SeedsOf(a, a.Flag("reshuffle_each_iteration", true)));
  if (!a.Has("count")) return shuffled;
  Check(a.Int("count") > 0 || a.Int("count") == -1, "count must be positive or -1, got {}",
        a.Int("count"));
  return Repeat(shuffled, a.Int("count"));
}

DatasetRef Cached(const Arguments& a) {
  const std::string prefix = a.Text("filename");
  if (!prefix.empty()) return CacheInFile(a.input(), prefix);
  const Ref<ElementCache> given = a.Has("cache") ? a["cache"].As<ElementCache>() : nullptr;
  return CacheInMemory(a.input(), given ? given : New<ElementCache>());
}

Windowing Batching(const Arguments& a) {
  return {.size = a.Int("batch_size"), .drop_remainder = a.Flag("drop_remainder")};
}

Shape PartialShapeIn(const Tensor& dims) {
  Check(dims.rank() == 1 && dims.size() < kMaxRank, "a shape must be a short vector, got {}", dims);
  const Dims values = dims.ToInts();
  Check(std::ranges::all_of(values, [](int64_t dim) { return dim >= kUnknownDim; }),
        "a dimension must be at least -1, got {}", values);
  return values;
}

DatasetRef Padded(const Arguments& a) {
  std::vector<Shape> shapes;
  for (const Tensor& dims : a.List("padded_shapes")) shapes.push_back(PartialShapeIn(dims));
  return PaddedBatch(a.input(), Batching(a), shapes, AllOf(a, "padding_values"));
}

// Copying a batch already uses several threads, so one thread is enough to work ahead.
DatasetRef BatchedAhead(const Arguments& a) {
  const int64_t calls = a.Int("num_parallel_calls");
  Check(calls > 0 || calls == kAutotune, "num_parallel_calls must be positive or AUTOTUNE, got {}",
        calls);
  return Prefetch(Batch(a.input(), Batching(a)), calls);
}

DatasetRef Sliding(const Arguments& a) {
  return Batch(a.input(), {a.Int("window_size"), a.Int("window_shift"), a.Int("window_stride"),
                           a.Flag("drop_remainder", true)});
}

DatasetRef Chosen(const Arguments& a) {
  return Choose(a.input(), a.Datasets("data_input_datasets"), a.Flag("stop_on_empty_dataset"));
}

DatasetRef Unchanged(const Arguments& a) { return a.input(); }

void AddSources(OpTable& ops) {
  AddSource(ops, "TensorDataset", "components: Toutput_types", "T$E, $M", [](const Arguments& a) {
    return FromElements(SpecOf(a.List("components")), {AllOf(a, "components")});
  });
  AddSource(ops, "TensorSliceDataset", "components: Toutput_types",
            "T$E, is_files: bool = false, $M, replicate_on_split: bool = false",
            [](const Arguments& a) { return Slices(AllOf(a, "components")); });
  AddSource(ops, "ListDataset", "tensors: Tinput_types", "Tinput_types: list(type) >= 1, $E, $M",
            Listed);
  AddSource(
      ops, "SparseTensorSliceDataset", "indices: int64, values: Tvalues, dense_shape: int64",
      "Tvalues: type",
      [](const Arguments& a) { return SparseSlices(a["indices"], a["values"], a["dense_shape"]); },
      "indices values dense_shape");
  AddSource(ops, "RangeDataset", "start: int64, stop: int64, step: int64",
            "$E, $M, replicate_on_split: bool = false", [](const Arguments& a) {
              return Range(a.Int("start"), a.Int("stop"), a.Int("step"), a.spec()[0].dtype);
            });
  AddSource(ops, "ExperimentalRandomDataset", "seed: int64, seed2: int64", "$E", Random);
  AddSource(ops, "RandomDataset", "seed: int64, seed2: int64", "$E, $M", Random);
  AddSource(ops, "RandomDatasetV2", "seed: int64, seed2: int64, seed_generator: resource",
            "rerandomize_each_iteration: bool = false, $E, $M", Random);
}

void AddSelections(OpTable& ops) {
  AddTransformation(ops, "TakeDataset", "count: int64", "$E, $M",
                    [](const Arguments& a) { return Take(a.input(), a.Int("count")); });
  AddTransformation(ops, "SkipDataset", "count: int64", "$E, $M",
                    [](const Arguments& a) { return Skip(a.input(), a.Int("count")); });
  AddTransformation(ops, "RepeatDataset", "count: int64", "$E, $M",
                    [](const Arguments& a) { return Repeat(a.input(), a.Int("count")); });
  AddTransformation(ops, "ShardDataset", "num_shards: int64, index: int64",
                    "require_non_empty: bool = false, $E, $M", [](const Arguments& a) {
                      return Shard(a.input(), a.Int("num_shards"), a.Int("index"),
                                   a.Flag("require_non_empty"));
                    });
  const DatasetMaker unique = [](const Arguments& a) { return Unique(a.input()); };
  AddTransformation(ops, "UniqueDataset", "", "$E, $M", unique);
  AddTransformation(ops, "ExperimentalUniqueDataset", "", "$E", unique);
  AddTransformation(
      ops, "ConcatenateDataset", "another_dataset: variant", "$E, $M",
      [](const Arguments& a) { return Concatenate(a.input(), Dataset::Of(a["another_dataset"])); });
  AddDatasetOps(ops, {"ZipDataset", "input_datasets: N*variant"}, "$E, N: int >= 1, $M",
                [](const Arguments& a) { return Zip(a.Datasets("input_datasets")); });
  const char* const choices = "selector_input_dataset: variant, data_input_datasets: N*variant";
  AddDatasetOps(ops, {"DirectedInterleaveDataset", choices},
                "$E, N: int >= 1, stop_on_empty_dataset: bool = false", Chosen);
  AddDatasetOps(ops, {"ExperimentalDirectedInterleaveDataset", choices}, "$E, N: int >= 1", Chosen);
  AddTransformation(ops, "IgnoreErrorsDataset ExperimentalIgnoreErrorsDataset", "",
                    "$E, log_warning: bool = false", [](const Arguments& a) {
                      return IgnoreErrors(a.input(), a.Flag("log_warning"));
                    });
  AddTransformation(
      ops, "AssertCardinalityDataset", "cardinality: int64", "$E",
      [](const Arguments& a) { return AssertCardinality(a.input(), a.Int("cardinality")); });
}

void AddBuffers(OpTable& ops) {
  const std::string seeded = "buffer_size: int64, seed: int64, seed2: int64";
  const char* const reshuffling = "reshuffle_each_iteration: bool = true, $E, $M";
  AddTransformation(ops, "ShuffleDataset", seeded, reshuffling, Shuffled);
  AddTransformation(ops, "ShuffleDatasetV2", "buffer_size: int64, seed_generator: resource",
                    "$E, $M", Shuffled);
  AddTransformation(ops, "ShuffleDatasetV3", seeded + ", seed_generator: resource", reshuffling,
                    Shuffled);
  AddTransformation(ops, "ShuffleAndRepeatDataset", seeded + ", count: int64",
                    "$E, reshuffle_each_iteration: bool = true, $M", Shuffled);
  AddTransformation(ops, "ShuffleAndRepeatDatasetV2",
                    seeded + ", count: int64, seed_generator: resource", reshuffling, Shuffled);
  AddTransformation(ops, "CacheDataset", "filename: string", "$E, $M", Cached);
  AddTransformation(ops, "CacheDatasetV2", "filename: string, cache: resource", "$E, $M", Cached);
  AddTransformation(
      ops, "PrefetchDataset", "buffer_size: int64",
      "$E, slack_period: int = 0, legacy_autotune: bool = true, buffer_size_min: int = 0, $M",
      [](const Arguments& a) { return Prefetch(a.input(), a.Int("buffer_size")); });

  // These resources last as long as their handles and datasets, so a deleter has nothing to do.
  AddDataOps(ops, {"DummySeedGenerator DummyMemoryCache", "() -> (handle: resource)", true},
             ScalarOutputs,
             [](KernelContext& c) { c.SetOutput(0, DummyHandle(DType::kResource)); });
  AddDataOps(ops,
             {"DeleteSeedGenerator DeleteRandomSeedGenerator DeleteMemoryCache",
              "(handle: resource, deleter: variant) -> ()", true},
             ScalarOutputs, [](KernelContext&) {});
  const KernelFn anonymous = [](KernelContext& c) {
    const Arguments a(c);
    Ref<HandleTarget> made = New<ElementCache>();
    if (a.Has("seed")) made = SeedsOf(a, a.Flag("reshuffle", true));
    c.SetOutput(0, Tensor::OfHandle(DType::kResource, made));
    c.SetOutput(1, DummyHandle(DType::kVariant));
  };
  for (const auto& [name, inputs] :
       {std::pair("AnonymousMemoryCache", ""),
        std::pair("AnonymousRandomSeedGenerator", "seed: int64, seed2: int64"),
        std::pair("AnonymousSeedGenerator", "seed: int64, seed2: int64, reshuffle: bool")}) {
    AddDataOps(ops,
               {name, fmt::format("({}) -> (handle: resource, deleter: variant)", inputs), true},
               ScalarOutputs, anonymous);
  }
}

void AddBatches(OpTable& ops) {
  const DatasetMaker batch = [](const Arguments& a) { return Batch(a.input(), Batching(a)); };
  AddTransformation(ops, "BatchDataset", "batch_size: int64", "$E, $M", batch);
  AddTransformation(ops, "BatchDatasetV2", "batch_size: int64, drop_remainder: bool",
                    "parallel_copy: bool = false, $E, $M", batch);
  AddTransformation(ops, "ParallelBatchDataset",
                    "batch_size: int64, num_parallel_calls: int64, drop_remainder: bool",
                    "parallel_copy: bool = false, $E, deterministic: string = 'default', $M",
                    BatchedAhead);
  const std::string padded =
      "batch_size: int64, padded_shapes: N*int64, padding_values: Toutput_types";
  AddTransformation(ops, "PaddedBatchDataset", padded, "T$E, N: int >= 1, $M", Padded);
  AddTransformation(ops, "PaddedBatchDatasetV2", padded + ", drop_remainder: bool",
                    "parallel_copy: bool = false, T$E, N: int >= 1, $M", Padded);
  AddTransformation(
      ops, "DenseToSparseBatchDataset ExperimentalDenseToSparseBatchDataset",
      "batch_size: int64, row_shape: int64", "$E",
      [](const Arguments& a) {
        return SparseBatch(a.input(), Batching(a), PartialShapeIn(a["row_shape"]));
      },
      "row_shape");
  const DatasetMaker unbatch = [](const Arguments& a) { return Unbatch(a.input()); };
  AddTransformation(ops, "UnbatchDataset", "", "$E, $M", unbatch);
  AddTransformation(ops, "ExperimentalUnbatchDataset", "", "$E", unbatch);
  AddTransformation(ops, "RebatchDataset ExperimentalRebatchDataset", "num_replicas: int64",
                    "$E, use_fallback: bool = true", [](const Arguments& a) {
                      return SplitBatches(a.input(), a.Int("num_replicas"));
                    });
  AddTransformation(
      ops, "RebatchDatasetV2", "batch_sizes: int64, drop_remainder: bool", "$E",
      [](const Arguments& a) {
        return Rebatch(a.input(), a["batch_sizes"].ToInts(), a.Flag("drop_remainder"));
      },
      "batch_sizes");
  AddTransformation(
      ops, "WindowDataset", "size: int64, shift: int64, stride: int64, drop_remainder: bool",
      "$E, $M", [](const Arguments& a) {
        return Window(a.input(),
                      {a.Int("size"), a.Int("shift"), a.Int("stride"), a.Flag("drop_remainder")});
      });
  const char* const sliding = "window_size: int64, window_shift: int64, window_stride: int64";
  AddTransformation(ops, "SlidingWindowDataset", sliding, "drop_remainder: bool = true, $E",
                    Sliding);
  AddTransformation(ops, "ExperimentalSlidingWindowDataset", sliding, "$E", Sliding);
}

// These tune TensorFlow's own engine, and change no element.
void AddSettings(OpTable& ops) {
  const char* const configs = "$E, optimization_configs: list(string) = []";
  AddTransformation(ops, "OptimizeDataset", "optimizations: string", configs, Unchanged,
                    "optimizations");
  AddTransformation(ops, "OptimizeDatasetV2",
                    "optimizations_enabled: string, optimizations_disabled: string,"
                    " optimizations_default: string",
                    configs, Unchanged,
                    "optimizations_enabled optimizations_disabled optimizations_default");
  AddTransformation(ops, "ModelDataset", "",
                    "algorithm: int = 0, cpu_budget: int = 0, ram_budget: int = 0, $E", Unchanged);
  AddTransformation(ops, "OptionsDataset", "", "serialized_options: string, $E, $M", Unchanged);
  AddTransformation(ops, "FinalizeDataset", "", "has_captured_ref: bool = false, $E", Unchanged);
  AddTransformation(ops, "RewriteDataset", "rewrite_name: string", "$E", Unchanged);
  AddTransformation(ops, "NonSerializableDataset ExperimentalNonSerializableDataset", "", "$E",
                    Unchanged);
  AddTransformation(ops, "MaxIntraOpParallelismDataset ExperimentalMaxIntraOpParallelismDataset",
                    "max_intra_op_parallelism: int64", "$E", Unchanged);
  AddTransformation(ops, "PrivateThreadPoolDataset ExperimentalPrivateThreadPoolDataset",
                    "num_threads: int64", "$E", Unchanged);
  AddDataOps(ops,
             {"WrapDatasetVariant UnwrapDatasetVariant",
              "(input_handle: variant) -> (output_handle: variant)"},
             ScalarOutputs,
             [](KernelContext& c) { c.SetOutput(0, Arguments(c).input()->NewHandle()); });
}

}  // namespace

CAPSTAN_OP_FAMILY(SequenceDatasets) {
  AddSources(ops);
  AddSelections(ops);
  AddBuffers(ops);
  AddBatches(ops);
  AddSettings(ops);
}

}  // namespace capstan::data
