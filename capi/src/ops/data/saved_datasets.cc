// Dataset.save, load and snapshot. A saved dataset is a folder:
//   snapshot.metadata                       names the run that is current
//   RUN/SHARD.shard/PIECE.snapshot          TFRecord files, with a TensorProto for each component

#include <google/protobuf/unknown_field_set.h>

#include <algorithm>
#include <chrono>
#include <map>

#include "core/allocator.h"
#include "formats/files/transaction.h"
#include "formats/records/record_readers.h"
#include "formats/records/record_writer.h"
#include "ops/data/dataset_op.h"
#include "ops/data/engine/pipeline.h"
#include "platform/process.h"
#include "runtime/call.h"

namespace capstan::data {
namespace {

constexpr char kMetadataFile[] = "snapshot.metadata";
constexpr uint64_t kFormatVersion = 2;

// Of TensorFlow's SnapshotMetadataRecord.
enum MetadataField { kRunId = 2, kVersion = 4, kDType = 5, kNumElements = 6, kFinalized = 1000 };

std::string NewRunName() {
  const auto now = std::chrono::system_clock::now().time_since_epoch().count();
  return std::to_string(cpu::ScrambleSeeds(now, NewId() << 32 ^ ProcessId()).key);
}

void WriteElement(const Element& element, TfRecordWriter& writer) {
  const FrameScope eager(EmptyFrame());
  for (const Tensor& part : element) writer.Write(Call<"SerializeTensor">({part}).ToStringView());
}

Ref<Stage> ReadElements(const File& file, Compression compression, const ElementSpec& spec) {
  return NewStage([spec, path = file.path(), reader = ReadTfRecords({file, compression})](
                      const Pull&, Element& out) {
    const FrameScope eager(EmptyFrame());
    for (std::string record; out.size() < spec.size() && reader->Next(record);) {
      const Attrs type = {{"out_type", spec[out.size()].dtype}};
      out.push_back(Call<"ParseTensor">({Tensor::OfString(record)}, type));
    }
    if (out.empty() || out.size() == spec.size()) return !out.empty();
    Fail(Code::kDataLoss, "'{}' ends inside an element", path);
  });
}

void SaveDataset(KernelContext& c) {
  using google::protobuf::UnknownFieldSet;
  const Arguments a(c);
  const Compression compression = ParseCompression(c.attr<std::string>("compression"));
  const ElementFn shard_of =
      a.Flag("use_shard_func") ? a.Function("shard_func", "shard_func_other_args") : nullptr;
  const std::string run = NewRunName();
  Transaction transaction(LocalPath(a.Text("path")));
  std::map<int64_t, TfRecordWriter> shards;
  const auto open = [&](int64_t shard) -> TfRecordWriter& {
    if (const auto found = shards.find(shard); found != shards.end()) return found->second;
    const std::string name = fmt::format("{}/{:08}.shard/00000000.snapshot", run, shard);
    return shards.try_emplace(shard, transaction.Stage(name), compression).first->second;
  };
  uint64_t count = 0;
  ForEach(a.input(), c.frame(), c.context(), [&](const Pull& pull, Element& element) {
    TfRecordWriter& writer = open(
        shard_of ? OnlyScalar(shard_of(pull, element), DType::kInt64, "shard_func").ToInt() : 0);
    WriteElement(element, writer);
    ++count;
  });
  if (shards.empty()) open(0);
  for (auto& [shard, writer] : shards) writer.Close();

  UnknownFieldSet metadata;
  metadata.AddLengthDelimited(kRunId, run);
  metadata.AddVarint(kVersion, kFormatVersion);
  for (const TensorType& type : a.input()->spec()) {
    metadata.AddVarint(kDType, static_cast<uint64_t>(type.dtype));
  }
  metadata.AddVarint(kNumElements, count);
  metadata.AddVarint(kFinalized, 1);
  std::string bytes;
  metadata.SerializeToString(&bytes);
  WriteFile(transaction.Stage(kMetadataFile), bytes);
  transaction.Commit();
}

struct SavedRun {
  explicit SavedRun(const std::string& folder) {
    using google::protobuf::UnknownField;
    const std::string path = JoinPath(folder, kMetadataFile);
    google::protobuf::UnknownFieldSet metadata;
    std::map<int, uint64_t> numbers;
    std::string run;
    const bool is_message = metadata.ParseFromString(File::Open(path).ReadAll(1 << 20));
    for (int i = 0; is_message && i < metadata.field_count(); ++i) {
      const UnknownField& field = metadata.field(i);
      if (field.type() == UnknownField::TYPE_VARINT) numbers[field.number()] = field.varint();
      if (field.type() == UnknownField::TYPE_LENGTH_DELIMITED && field.number() == kRunId) {
        run = field.length_delimited();
      }
    }
    if (run.empty() || run.find_first_not_of("0123456789") != run.npos ||
        numbers[kVersion] != kFormatVersion || numbers[kFinalized] == 0) {
      Fail(Code::kDataLoss, "'{}' does not describe a finished save by Dataset.save", path);
    }
    directory = JoinPath(folder, run);
    count = static_cast<int64_t>(std::min<uint64_t>(numbers[kNumElements], INT64_MAX));
  }

  std::string directory;
  int64_t count = 0;
};

std::vector<std::string> PathsEndingIn(const std::string& directory, std::string_view suffix) {
  std::vector<std::string> paths;
  for (const std::string& name : NamesIn(directory)) {
    if (name.ends_with(suffix)) paths.push_back(JoinPath(directory, name));
  }
  std::ranges::sort(paths);
  return paths;
}

DatasetRef SavedShard(const std::string& folder, const ElementSpec& spec, Compression compression) {
  const std::vector<std::string> pieces = PathsEndingIn(folder, ".snapshot");
  return FromFiles(spec, StringVector(pieces), [=](const File& file, int64_t) {
    return ReadElements(file, compression, spec);
  });
}

DatasetRef LoadDataset(const Arguments& a) {
  const Compression compression = ParseCompression(a.context().attr<std::string>("compression"));
  const SavedRun run(LocalPath(a.Text("path")));
  std::vector<Element> shards;
  // TensorFlow makes no folder for a run with no elements.
  if (run.count > 0) {
    for (const std::string& folder : PathsEndingIn(run.directory, ".shard")) {
      shards.push_back({SavedShard(folder, a.spec(), compression)->NewHandle()});
    }
  }
  const ElementSpec nested = {{DType::kVariant, Shape()}};
  const DatasetRef loaded =
      Interleave(FromElements(nested, {{FromElements(nested, std::move(shards))->NewHandle()}}),
                 {a.Function("reader_func", "reader_func_other_args"), a.spec()});
  return NewDataset(a.spec(), run.count, [=] { return loaded->Open(); });
}

// Passes its input on, and keeps it in a file that has no name. Nothing here can tell that a later
// program's pipeline is the same, so the file lasts only as long as the dataset.
class SnapshotWriter final : public Stage {
 public:
  SnapshotWriter(const DatasetRef& input, std::string folder, Ref<ElementCache> cache)
      : spec_(input->spec()), it_(input), folder_(std::move(folder)), cache_(std::move(cache)) {}

  bool Next(const Pull& pull, Element& out) override {
    const bool found = it_.Next(pull, out);
    // It stays null if writing fails, and then this pass is not kept.
    const Ref<ElementCache> cache = std::move(cache_);
    if (!cache) return found;
    if (!writer_) {
      MakeDirectories(folder_);
      const std::string path = JoinPath(folder_, NewRunName());
      writer_.emplace(path, Compression::kNone);
      file_ = File::Open(path);
      RemoveFile(path);
    }
    WriteElement(out, *writer_);
    cache_ = cache;
    if (found) return true;
    writer_->Close();
    cache->SetIfEmpty(NewDataset(spec_, kUnknownCount, [file = file_, spec = spec_] {
      return ReadElements(file, Compression::kNone, spec);
    }));
    return false;
  }

 private:
  const ElementSpec spec_;
  Iterator it_;
  const std::string folder_;
  Ref<ElementCache> cache_;
  std::optional<TfRecordWriter> writer_;
  File file_;
};

DatasetRef Snapshotted(const Arguments& a) {
  const DatasetRef input = a.input();
  return NewDataset(input->spec(), input->cardinality(),
                    [input, folder = LocalPath(a.Text("path")), cache = New<ElementCache>()] {
                      if (const DatasetRef kept = cache->Get()) return kept->Open();
                      return Ref<Stage>(New<SnapshotWriter>(input, folder, cache));
                    });
}

}  // namespace

CAPSTAN_OP_FAMILY(SavedDatasets) {
  AddDataOps(
      ops,
      {"SaveDataset",
       "(input_dataset: variant, path: string, shard_func_other_args: Tshard_func_args) -> ()"
       " [compression: string = '', shard_func: func, use_shard_func: bool = true,"
       " Tshard_func_args: list(type) >= 0]",
       true},
      ScalarOutputs, SaveDataset);
  AddSource(ops, "LoadDataset", "path: string, reader_func_other_args: Treader_func_args",
            "$E, compression: string = '', reader_func: func, Treader_func_args: list(type) >= 0",
            LoadDataset);
  AddTransformation(
      ops, "SnapshotDatasetV2",
      "path: string, reader_func_other_args: Treader_func_args,"
      " shard_func_other_args: Tshard_func_args",
      "$E, compression: string = '', reader_prefix: string = '', writer_prefix: string = '',"
      " hash_valid: bool = false, hash: int = 0, reader_func: func, shard_func: func,"
      " Treader_func_args: list(type) >= 0, Tshard_func_args: list(type) >= 0, $M",
      Snapshotted);
}

}  // namespace capstan::data
