#include "nn/datasets/files.h"

#include <algorithm>

#include "formats/files/glob.h"
#include "formats/records/record_readers.h"
#include "nn/datasets/recipe.h"
#include "ops/parsing/features.h"

namespace capstan::nn {
namespace {

std::vector<std::string> FilesOfPatterns(const std::vector<std::string>& patterns) {
  Check(!patterns.empty(), "there are no files to read");
  std::vector<std::string> paths;
  for (const std::string& given : patterns) {
    const std::string pattern = LocalPath(given);
    const size_t before = paths.size();
    const bool is_literal = Exists(pattern);
    Check(!is_literal || !IsDirectory(pattern), "'{}' is a folder. Give a pattern, such as '{}'",
          pattern, JoinPath(pattern, "*.tfrecord"));
    for (const std::string& path : is_literal ? std::vector{pattern} : MatchingPaths(pattern)) {
      // As in a shell, a wildcard passes over hidden files.
      const bool is_hidden =
          BaseNameOf(path).starts_with('.') && !BaseNameOf(pattern).starts_with('.');
      if (!is_hidden && !IsDirectory(path)) paths.push_back(RealPath(path));
    }
    if (paths.size() == before) Fail(Code::kNotFound, "no file matches '{}'", pattern);
  }
  return paths;
}

using SharedPaths = std::shared_ptr<const std::vector<std::string>>;

// With `places`, each record is followed by its file's number and its offset.
data::DatasetRef RecordsOfFiles(const SharedPaths& paths, std::optional<uint64_t> key,
                                bool places) {
  return InParts([=, next = int64_t{0}]() mutable -> data::DatasetRef {
    if (next == std::ssize(*paths)) return nullptr;
    const int64_t number = key ? Permuted(next, std::ssize(*paths), *key) : next;
    ++next;
    return Opened([=] {
      const File file = File::Open((*paths)[number]);
      return data::NewStage([=, reader = ReadTfRecords({file, CompressionOfTfRecords(file)}),
                             record = std::string()](const data::Pull&, Tensors& out) mutable {
        if (!reader->Next(record)) return false;
        out = {Tensor::OfString(record)};
        if (places) out.push_back(Tensor::OfInts({number, reader->place()}, DType::kInt64));
        return true;
      });
    });
  });
}

class ExampleParser {
 public:
  ExampleParser(SharedPaths paths, std::vector<ExampleFeature> features)
      : paths_(std::move(paths)), features_(std::move(features)) {
    for (ExampleFeature& feature : features_) {
      try {
        Prepare(feature);
      } catch (Error& error) {
        error.Prefix(fmt::format("the feature '{}'", feature.name));
        throw;
      }
      wanted_.push_back({.key = feature.name,
                         .dtype = feature.dtype,
                         .shape = &feature.shape,
                         .fallback = &feature.fallback});
    }
  }
  ExampleParser(const ExampleParser&) = delete;

  bool decodes_images() const {
    return std::ranges::any_of(features_,
                               [](const ExampleFeature& f) { return f.photo.has_value(); });
  }

  Tensors Parse(TensorSpan record) const {
    try {
      Tensors element;
      for (const Tensors& parsed : ParseFeatures({.serialized = record[0]}, wanted_)) {
        const std::optional<PhotoOptions>& photo = features_[element.size()].photo;
        element.push_back(photo ? DecodePhoto(parsed[0].ToStringView(), *photo) : parsed[0]);
      }
      return element;
    } catch (Error& error) {
      const Dims place = record[1].ToInts();
      error.Prefix(fmt::format("'{}', the record at byte {}", (*paths_)[place[0]], place[1]));
      throw;
    }
  }

 private:
  // Gives it the fallback that ParseFeatures expects.
  static void Prepare(ExampleFeature& feature) {
    const DType dtype = feature.dtype;
    Check(dtype == DType::kFloat32 || dtype == DType::kInt64 || dtype == DType::kString,
          "an Example holds float32, int64 and string, not {}", dtype);
    Check(feature.shape.Slice(1).IsFullyKnown(), "only the first dimension of {} may be unknown",
          feature.shape);
    if (feature.photo) feature.photo->Validate();
    const Tensor value = feature.fallback;
    const bool is_fixed = feature.shape.IsFullyKnown();
    if (!value) {
      feature.fallback = Tensor::Zeros(dtype, is_fixed ? Shape{0} : Shape());
      return;
    }
    Check(is_fixed, "its length varies, so it is empty where it is missing, and takes no default");
    Check(value.has_data() && value.dtype() == dtype && value.rank() == 0,
          "its default must be a scalar of {}, got {}", dtype, value);
    feature.fallback = Tensor::Allocate(dtype, feature.shape);
    for (int64_t i = 0; i < feature.fallback.size(); ++i) {
      CopyElements(dtype, value.raw(), feature.fallback.data<char>() + i * SizeOf(dtype), 1);
    }
  }

  const SharedPaths paths_;
  std::vector<ExampleFeature> features_;
  std::vector<WantedFeature> wanted_;  // They point into the features.
};

Dataset ParsedBy(const std::shared_ptr<const ExampleParser>& parser, const Dataset& records) {
  // Parsing alone costs less than handing a record to another thread.
  Recipe recipe =
      Mapped(records, parser->decodes_images() ? -1 : 0, [=](const Opening&) -> PickedFn {
        return [=](const data::Pull&, const Pick&, TensorSpan record) {
          return parser->Parse(record);
        };
      });
  recipe.decodes = true;
  recipe.again = [=](const Dataset& other) { return ParsedBy(parser, other); };
  return Dataset(std::move(recipe));
}

}  // namespace

Dataset RowsOfArrays(const std::vector<numpy::Array>& arrays) {
  Check(!arrays.empty(), "there are no arrays to read");
  for (const numpy::Array& array : arrays) {
    Check(array.shape().rank() > 0, "'{}' is a scalar, which has no rows", array.path());
    Check(array.shape()[0] == arrays[0].shape()[0], "'{}' has {} rows, but '{}' has {}",
          arrays[0].path(), arrays[0].shape()[0], array.path(), array.shape()[0]);
  }
  return OfTable(arrays[0].shape()[0], [=](std::span<const int64_t> rows) {
    Tensors batch;
    for (const numpy::Array& array : arrays) batch.push_back(array.ReadRows(rows));
    return batch;
  });
}

Dataset TfRecords(const std::vector<std::string>& patterns, std::vector<ExampleFeature> features) {
  const SharedPaths paths =
      std::make_shared<const std::vector<std::string>>(FilesOfPatterns(patterns));
  const bool parses = !features.empty();
  Recipe recipe;
  recipe.open = [=](const Opening&, const Picks& picks) {
    return Picked(Unforgiving(RecordsOfFiles(paths, {}, parses)), picks);
  };
  recipe.open_shuffled = [=](uint64_t key) {
    return Unforgiving(RecordsOfFiles(paths, key, parses));
  };
  const Dataset records(std::move(recipe));
  return parses
             ? ParsedBy(std::make_shared<const ExampleParser>(paths, std::move(features)), records)
             : records;
}

}  // namespace capstan::nn
