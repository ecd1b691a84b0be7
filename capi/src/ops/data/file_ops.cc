// Datasets that read files, and the op that writes one.

#include <algorithm>

#include "core/dispatch.h"
#include "formats/files/glob.h"
#include "formats/files/transaction.h"
#include "formats/records/record_readers.h"
#include "formats/records/record_writer.h"
#include "ops/data/dataset_op.h"
#include "ops/data/engine/pipeline.h"
#include "ops/string/string_op.h"

namespace capstan::data {
namespace {

// The buffer's size is ours to choose. Python asks for the usual one with -1.
Compression CompressionOf(const Arguments& a) {
  const int64_t buffer_size = a.Int("buffer_size");
  Check(buffer_size >= -1, "buffer_size must be at least -1, got {}", buffer_size);
  return ParseCompression(a.Text("compression_type"));
}

DatasetRef Records(const Arguments& a,
                   const std::function<std::unique_ptr<RecordReader>(ByteStream, int64_t)>& read) {
  return FromFiles({{DType::kString, Shape()}}, a["filenames"],
                   [read, compression = CompressionOf(a)](const File& file, int64_t number) {
                     return NewStage([reader = read({file, compression}, number),
                                      record = std::string()](const Pull&, Element& out) mutable {
                       if (!reader->Next(record)) return false;
                       out = {Tensor::OfString(record)};
                       return true;
                     });
                   });
}

DatasetRef TextLines(const Arguments& a) {
  return Records(a, [](ByteStream stream, int64_t) { return ReadTextLines(std::move(stream)); });
}

DatasetRef FixedRecords(const Arguments& a) {
  const FixedLayout layout{a.Int("header_bytes"), a.Int("record_bytes"), a.Int("footer_bytes")};
  layout.Validate();
  return Records(
      a, [=](ByteStream stream, int64_t) { return ReadFixedRecords(std::move(stream), layout); });
}

DatasetRef TfRecords(const Arguments& a) {
  const Dims offsets = a.Has("byte_offsets") ? a["byte_offsets"].ToInts() : Dims();
  Check(offsets.empty() ||
            (std::ssize(offsets) == a["filenames"].size() && std::ranges::min(offsets) >= 0),
        "byte_offsets must have an offset for each of {} files, got {}", a["filenames"].size(),
        offsets);
  return Records(a, [=](ByteStream stream, int64_t file) {
    if (!offsets.empty() && !stream.Skip(offsets[file])) {
      Fail(Code::kDataLoss, "'{}' ends before byte {}", stream.path(), offsets[file]);
    }
    return ReadTfRecords(std::move(stream));
  });
}

// How the fields of a CSV record become an element.
class CsvColumns {
 public:
  explicit CsvColumns(const Arguments& a)
      : selected_(Increasing(a["select_cols"], "select_cols")),
        excluded_(a.Has("exclude_cols") ? Increasing(a["exclude_cols"], "exclude_cols") : Dims()),
        missing_(a.Text("na_value")) {
    for (const Tensor& value : a.List("record_defaults")) {
      Check(value.rank() <= 1 && value.size() <= 1,
            "a column's default must have at most one element, got {}", value);
      spec_.push_back({value.dtype(), Shape()});
      defaults_.push_back(value.size() == 1 ? value.Clone().Reshaped(Shape()) : Tensor());
    }
    Check(selected_.empty() || excluded_.empty(), "give select_cols or exclude_cols, not both");
    Check(selected_.empty() || selected_.size() == spec_.size(),
          "there are {} select_cols but {} defaults", selected_.size(), spec_.size());
  }

  const ElementSpec& spec() const { return spec_; }

  Element Convert(const CsvReader& reader, const std::vector<std::string>& fields) const {
    Dims columns;
    for (int64_t i = 0; i < std::ssize(fields); ++i) {
      const bool is_wanted = selected_.empty() ? !std::ranges::binary_search(excluded_, i)
                                               : std::ranges::binary_search(selected_, i);
      if (is_wanted) columns.push_back(i);
    }
    if (columns.size() != spec_.size()) {
      const bool is_blank = fields.size() == 1 && fields[0].empty();
      reader.FailOnRecord(fmt::format("expected {} fields, got {}", spec_.size(),
                                      is_blank ? "a blank line" : std::to_string(columns.size())));
    }
    Element element;
    for (const int64_t column : columns) {
      const size_t i = element.size();
      const std::string& field = fields[column];
      const bool is_missing = field.empty() || field == missing_;
      if (element.emplace_back(is_missing ? defaults_[i] : Parse(field, spec_[i].dtype))) continue;
      reader.FailOnRecord(is_missing
                              ? fmt::format("field {} is missing, and has no default", column)
                              : fmt::format("field {} is not a valid {}: {}", column,
                                            spec_[i].dtype, Quoted(field)));
    }
    return element;
  }

 private:
  static Dims Increasing(const Tensor& tensor, const char* name) {
    Dims values = tensor.ToInts();
    Check(tensor.rank() == 1 && (values.empty() || values[0] >= 0) &&
              std::ranges::adjacent_find(values, std::greater_equal()) == values.end(),
          "{} must be a vector of increasing columns, got {}", name, values);
    return values;
  }

  // Absent if it is not a number of that dtype.
  static Tensor Parse(const std::string& field, DType dtype) {
    if (dtype == DType::kString) return Tensor::OfString(field);
    Tensor parsed;
    Dispatch<float, double, int32_t, int64_t>(dtype, [&]<typename T>() {
      if (const std::optional<T> number = ParseNumber<T>(field)) parsed = Tensor::Of(*number);
    });
    return parsed;
  }

  Dims selected_;
  Dims excluded_;
  std::string missing_;
  ElementSpec spec_;
  Tensors defaults_;  // Absent for a required column.
};

DatasetRef Csv(const Arguments& a) {
  const auto columns = std::make_shared<const CsvColumns>(a);
  const std::string delimiter = a.Text("field_delim");
  Check(delimiter.size() == 1, "field_delim must be one byte, got {}", Quoted(delimiter));
  const auto open = [=, compression = CompressionOf(a), has_header = a.Flag("header"),
                     has_quotes = a.Flag("use_quote_delim")](const File& file, int64_t) {
    CsvReader opened({file, compression}, delimiter[0], has_quotes);
    std::vector<std::string> header;
    Check(!has_header || opened.Next(header), "'{}' is empty, so it has no header", file.path());
    return NewStage([columns, reader = std::move(opened), fields = std::move(header)](
                        const Pull&, Element& out) mutable {
      if (!reader.Next(fields)) return false;
      out = columns->Convert(reader, fields);
      return true;
    });
  };
  return FromFiles(columns->spec(), a["filenames"], open);
}

// The folders are read anew for each pass.
DatasetRef FilesMatching(const Arguments& a) {
  const ElementSpec spec = {{DType::kString, Shape()}};
  const auto match = [=](const Pull&, TensorSpan pattern) {
    std::vector<Element> paths;
    for (const std::string& path : MatchingPaths(pattern[0].ToStringView())) {
      if (!IsDirectory(path)) paths.push_back({Tensor::OfString(path)});
    }
    return Tensors{FromElements(spec, std::move(paths))->NewHandle()};
  };
  const Tensor& patterns = a["patterns"];
  const DatasetRef paths =
      Interleave(Slices({patterns.Clone().Reshaped({patterns.size()})}), {match, spec});
  return NewDataset(spec, kUnknownCount, [=] {
    return NewStage(
        [it = Iterator(paths), is_first = true](const Pull& pull, Element& out) mutable {
          const bool found = it.Next(pull, out);
          if (std::exchange(is_first, false) && !found) Fail(Code::kNotFound, "no file matches");
          return found;
        });
  });
}

// The file appears whole or not at all.
void WriteTfRecords(KernelContext& c) {
  const Arguments a(c);
  const Compression compression = ParseCompression(a.Text("compression_type"));
  RequireFit({{DType::kString, Shape()}}, a.input()->spec(), true);
  const std::string path = LocalPath(a.Text("filename"));
  Transaction transaction(DirectoryOf(path));
  TfRecordWriter writer(transaction.Stage(BaseNameOf(path)), compression);
  ForEach(a.input(), c.frame(), c.context(),
          [&](const Pull&, Element& element) { writer.Write(element[0].ToStringView()); });
  writer.Close();
  transaction.Commit();
}

}  // namespace

CAPSTAN_OP_FAMILY(FileDatasets) {
  const std::string files = "filenames: string, compression_type: string, buffer_size: int64";
  AddSource(ops, "TextLineDataset", files, "$M", TextLines, "filenames");
  AddSource(ops, "TFRecordDataset", files, "$M", TfRecords, "filenames");
  AddSource(ops, "TFRecordDatasetV2", files + ", byte_offsets: int64", "$M", TfRecords,
            "filenames byte_offsets");

  const std::string fixed =
      "filenames: string, header_bytes: int64, record_bytes: int64, footer_bytes: int64,"
      " buffer_size: int64";
  AddSource(ops, "FixedLengthRecordDataset", fixed, "$M", FixedRecords, "filenames");
  AddSource(ops, "FixedLengthRecordDatasetV2", fixed + ", compression_type: string", "$M",
            FixedRecords, "filenames");

  const std::string csv = files +
                          ", header: bool, field_delim: string, use_quote_delim: bool,"
                          " na_value: string, select_cols: int64, record_defaults: output_types";
  const char* const columns =
      "output_types: list(float32|float64|int32|int64|string) >= 1,"
      " output_shapes: list(shape) >= 1";
  AddSource(ops, "CSVDataset ExperimentalCSVDataset", csv, columns, Csv, "filenames select_cols");
  AddSource(ops, "CSVDatasetV2", csv + ", exclude_cols: int64", columns, Csv,
            "filenames select_cols exclude_cols");

  AddSource(ops, "MatchingFilesDataset ExperimentalMatchingFilesDataset", "patterns: string", "",
            FilesMatching, "patterns");

  AddDataOps(ops,
             {"DatasetToTFRecord ExperimentalDatasetToTFRecord",
              "(input_dataset: variant, filename: string, compression_type: string) -> ()", true},
             ScalarOutputs, WriteTfRecords);
}

}  // namespace capstan::data
