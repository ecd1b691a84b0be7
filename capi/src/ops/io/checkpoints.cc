#include <algorithm>

#include "core/tstring.h"
#include "formats/files/asset_files.h"
#include "formats/files/glob.h"
#include "formats/tensorflow/checkpoint/bundle.h"
#include "ops/op_family.h"
#include "platform/memory.h"

namespace capstan {
namespace {

// SaveV2 and RestoreV2 begin with the same inputs.
enum : uint8_t { kPrefix, kNames, kSlices, kFirstTensor };

std::string TextAt(const Tensor& strings, int64_t i = 0) {
  return std::string(strings.data<TString>()[i].view());
}

void ScalarsOnly(ShapeContext& c) {
  for (int i = 0; i < c.num_inputs(); ++i) c.WithRank(i, 0);
  ScalarOutputs(c);
}

void CheckNames(ShapeContext& c, int num_tensors) {
  Check(DimsAgree(c.input(kPrefix).size(), 1), "prefix must be one string, got {}",
        c.input(kPrefix));
  for (const int i : {kNames, kSlices}) {
    Check(DimsAgree(c.WithRank(i, 1)[0], num_tensors), "{} is {}, but there are {} tensors",
          c.input_name(i), c.input(i), num_tensors);
  }
}

void RestoreShapes(ShapeContext& c) {
  CheckNames(c, c.num_outputs());
  const Tensor* slices = c.input(kSlices).Known();
  for (int i = 0; slices != nullptr && i < c.num_outputs(); ++i) {
    const std::string slice = TextAt(*slices, i);
    if (!slice.empty()) c.SetShape(i, TensorSlice::Parse(slice).shape());
  }
}

void Save(KernelContext& c) {
  const BundlePlace place(TextAt(c.input(kPrefix)));
  Transaction transaction(place.directory);
  BundleWriter writer(transaction, place.name);
  for (int i = 0; kFirstTensor + i < c.num_inputs(); ++i) {
    const std::string key = TextAt(c.input(kNames), i);
    const std::string slice = TextAt(c.input(kSlices), i);
    const Tensor& tensor = c.input(kFirstTensor + i);
    slice.empty() ? writer.Add(key, tensor)
                  : writer.AddSlice(key, TensorSlice::Parse(slice), tensor);
  }
  writer.Finish();
  transaction.Commit();
}

void Restore(KernelContext& c) {
  const BundleReader reader(TextAt(c.input(kPrefix)));
  for (int i = 0; i < c.num_outputs(); ++i) {
    const std::string key = TextAt(c.input(kNames), i);
    const std::string slice = TextAt(c.input(kSlices), i);
    const DType saved = reader.TypeOf(key).dtype;
    Check(saved == c.output_dtype(i), "'{}' is {} in the checkpoint '{}', not {}", key, saved,
          reader.prefix(), c.output_dtype(i));
    c.SetOutput(i, slice.empty() ? reader.Read(key) : reader.Read(key, TensorSlice::Parse(slice)));
  }
}

void MergeCheckpoints(KernelContext& c) {
  std::vector<std::string> prefixes;
  for (int64_t i = 0; i < c.input(0).size(); ++i) {
    std::string prefix = LocalPath(TextAt(c.input(0), i));
    if (!c.attr<bool>("allow_missing_files") || Exists(IndexFileOf(prefix))) {
      prefixes.push_back(std::move(prefix));
    }
  }
  Check(!prefixes.empty(), "there is no checkpoint to merge");
  MergeBundles(prefixes, TextAt(c.input(1)));
  if (!c.attr<bool>("delete_old_dirs")) return;
  // Only an empty directory goes, so never the destination's.
  for (const std::string& prefix : prefixes) {
    Attempt([&] { RemoveEmptyDirectory(DirectoryOf(prefix)); });
  }
}

void MatchFiles(KernelContext& c) {
  std::vector<std::string> paths;
  for (const TString& pattern : c.input(0).elements<TString>()) {
    for (std::string& path : MatchingPaths(pattern.view())) paths.push_back(std::move(path));
  }
  std::ranges::sort(paths);
  std::ranges::copy(paths, c.Allocate(0, {std::ssize(paths)}).data<TString>());
}

}  // namespace

CAPSTAN_OP_FAMILY(Files) {
  ops.Add(
         "SaveV2(prefix: string, tensor_names: string, shape_and_slices: string, tensors: dtypes)"
         " -> () [dtypes: list(type) >= 1]")
      .Shape([](ShapeContext& c) { CheckNames(c, c.num_inputs() - kFirstTensor); })
      .Kernel(Save)
      .Stateful();

  ops.Add(
         "RestoreV2(prefix: string, tensor_names: string, shape_and_slices: string)"
         " -> (tensors: dtypes) [dtypes: list(type) >= 1]")
      .Shape(RestoreShapes)
      .Kernel(Restore)
      .Stateful()
      .NotDifferentiable();

  ops.Add(
         "MergeV2Checkpoints(checkpoint_prefixes: string, destination_prefix: string) -> ()"
         " [delete_old_dirs: bool = true, allow_missing_files: bool = false]")
      .Shape([](ShapeContext& c) {
        c.WithRank(0, 1);
        c.WithRank(1, 0);
      })
      .Kernel(MergeCheckpoints)
      .Stateful();

  ops.Add(
         "ShardedFilename(basename: string, shard: int32, num_shards: int32)"
         " -> (filename: string)")
      .Shape(ScalarsOnly)
      .Kernel([](KernelContext& c) {
        c.SetOutput(0, Tensor::OfString(fmt::format("{}-{:05}-of-{:05}", TextAt(c.input(0)),
                                                    c.input(1).ToInt(), c.input(2).ToInt())));
      });

  ops.Add("ShardedFilespec(basename: string, num_shards: int32) -> (filename: string)")
      .Shape(ScalarsOnly)
      .Kernel([](KernelContext& c) {
        c.SetOutput(0, Tensor::OfString(fmt::format("{}-{}-of-{:05}", TextAt(c.input(0)), "?????",
                                                    c.input(1).ToInt())));
      });

  // These two are stateful, unlike TensorFlow's, so that they are never folded or moved before a
  // write.
  ops.Add("MatchingFiles(pattern: string) -> (filenames: string)")
      .Shape([](ShapeContext& c) {
        c.WithRankAtMost(0, 1);
        c.SetShape(0, {kUnknownDim});
      })
      .Kernel(MatchFiles)
      .Stateful();

  ops.Add("ReadFile(filename: string) -> (contents: string)")
      .Shape(ScalarsOnly)
      .Kernel([](KernelContext& c) {
        c.SetOutput(0, Tensor::OfString(OpenNamedFile(c.input(0)).ReadAll(MemoryLimit() / 2)));
      })
      .Stateful();

  ops.Add("WriteFile(filename: string, contents: string) -> ()")
      .Shape(ScalarsOnly)
      .Kernel([](KernelContext& c) {
        const std::string path = LocalPath(TextAt(c.input(0)));
        MakeDirectories(DirectoryOf(path));
        File file = File::Create(path);
        file.Append(c.input(1).ToStringView());
        file.Close();
      })
      .Stateful();
}

}  // namespace capstan
