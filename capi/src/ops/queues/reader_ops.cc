// TensorFlow 1's readers, which take the names of files from a queue and give their records.

#include <atomic>

#include "formats/records/record_readers.h"
#include "ops/data/dataset_op.h"
#include "ops/data/engine/stacking.h"
#include "ops/queues/queue.h"
#include "platform/memory.h"
#include "runtime/waiting.h"

namespace capstan::data {
namespace {

class Reader final : public NamedResource {
 public:
  static constexpr std::string_view kKind = "reader";

  // Gives the key and the value of a file's next record.
  using Records = std::function<bool(std::string& key, std::string& value)>;
  using Opener = std::function<Records(const std::string& name)>;

  explicit Reader(Opener open) : open_(std::move(open)) {}

  // Keys and values, all of one file. There is at least one.
  std::vector<Element> Read(const Frame& frame, Queue& names, int64_t count) {
    RequireFit({{DType::kString, Shape()}}, names.options().spec, false);
    const Use use(*this, frame);
    std::vector<Element> records;
    for (std::string key, value; std::ssize(records) < count && (records.empty() || file_);) {
      if (!file_) file_ = open_(std::string(names.Dequeue(frame, 1)[0][0].ToStringView()));
      // After an error, the next file follows.
      Records file = std::exchange(file_, nullptr);
      if (file(key, value)) {
        file_ = std::move(file);
        records.push_back({Tensor::OfString(key), Tensor::OfString(value)});
      } else {
        ++files_completed;
      }
    }
    records_produced += std::ssize(records);
    return records;
  }

  void Reset(const Frame& frame) {
    const Use use(*this, frame);
    file_ = nullptr;
    records_produced = files_completed = 0;
  }

  void Destroy() override { is_destroyed_ = true; }

  std::atomic<int64_t> records_produced = 0;
  std::atomic<int64_t> files_completed = 0;

 private:
  // A lock whose wait can be stopped, since its holder may be waiting for a name.
  class Use {
   public:
    Use(Reader& reader, const Frame& frame) : reader_(reader) {
      if (reader.is_destroyed_) Fail(Code::kNotFound, "the reader was destroyed");
      std::unique_lock lock(reader.mutex_);
      Await(reader.is_free_, lock, frame, [&] { return !reader.is_in_use_; });
      reader.is_in_use_ = true;
    }
    Use(const Use&) = delete;
    ~Use() {
      const std::lock_guard lock(reader_.mutex_);
      reader_.is_in_use_ = false;
      reader_.is_free_.notify_one();
    }

   private:
    Reader& reader_;
  };

  const Opener open_;
  Records file_;
  std::atomic<bool> is_destroyed_ = false;
  std::mutex mutex_;
  std::condition_variable is_free_;
  bool is_in_use_ = false;
};

// For files that are one record each.
Reader::Opener Whole(std::string (*contents_of)(const std::string&)) {
  return [=](const std::string& name) {
    return [=, is_done = false](std::string& key, std::string& value) mutable {
      if (std::exchange(is_done, true)) return false;
      key = name;
      value = contents_of(name);
      return true;
    };
  };
}

Reader::Opener InParts(const std::string& compression_type, int64_t skipped,
                       const std::function<std::unique_ptr<RecordReader>(ByteStream)>& read) {
  return [=, compression = ParseCompression(compression_type)](const std::string& name) {
    const std::shared_ptr<RecordReader> reader = read({File::Open(LocalPath(name)), compression});
    std::string header;
    for (int64_t left = skipped; left > 0 && reader->Next(header);) --left;
    return [=](std::string& key, std::string& value) {
      if (!reader->Next(value)) return false;
      key = fmt::format("{}:{}", name, reader->place());
      return true;
    };
  };
}

Reader::Opener FixedRecordOpener(const Op& op) {
  FixedLayout layout{op.attr<int64_t>("header_bytes"), op.attr<int64_t>("record_bytes"),
                     op.attr<int64_t>("footer_bytes")};
  if (op.attr<int64_t>("hop_bytes") != 0) layout.hop_bytes = op.attr<int64_t>("hop_bytes");
  layout.allows_remainder = true;
  layout.Validate();
  return InParts(op.attr<std::string>("encoding"), 0,
                 [=](ByteStream stream) { return ReadFixedRecords(std::move(stream), layout); });
}

KernelFn NewReader(Reader::Opener (*opener_for)(const Op&)) {
  return [=](KernelContext& c) {
    c.SetOutput(0, NamedResource::Shared(c, New<Reader>(opener_for(c.op())))->NewHandle());
  };
}

Reader& ReaderOf(const KernelContext& c) { return NamedResource::Of<Reader>(c.input(0)); }

void ReadRecords(KernelContext& c) {
  const bool is_batch = c.num_inputs() > 2;
  const int64_t count = is_batch ? c.input(2).ToInt() : 1;
  Check(count > 0, "num_records must be positive, got {}", count);
  const std::vector<Element> records =
      ReaderOf(c).Read(c.frame(), NamedResource::Of<Queue>(c.input(1)), count);
  const Element out = is_batch ? Stack(records) : records[0];
  for (const int i : {0, 1}) c.SetOutput(i, out[i]);
}

}  // namespace

CAPSTAN_OP_FAMILY(Readers) {
  const std::string maker = "() -> (reader_handle: $H) [";
  AddHandleOps(ops, "IdentityReader", maker + "$C]", ScalarOutputs, NewReader([](const Op&) {
                 return Whole([](const std::string& name) { return name; });
               }));
  AddHandleOps(ops, "WholeFileReader", maker + "$C]", ScalarOutputs, NewReader([](const Op&) {
                 return Whole([](const std::string& name) {
                   return File::Open(LocalPath(name)).ReadAll(MemoryLimit() / 4);
                 });
               }));
  AddHandleOps(ops, "TextLineReader", maker + "skip_header_lines: int = 0, $C]", ScalarOutputs,
               NewReader([](const Op& op) {
                 const auto skipped = op.attr<int64_t>("skip_header_lines");
                 Check(skipped >= 0, "skip_header_lines must not be negative, got {}", skipped);
                 return InParts("", skipped, ReadTextLines);
               }));
  AddHandleOps(ops, "TFRecordReader", maker + "$C, compression_type: string = '']", ScalarOutputs,
               NewReader([](const Op& op) {
                 return InParts(op.attr<std::string>("compression_type"), 0, ReadTfRecords);
               }));
  AddHandleOps(ops, "FixedLengthRecordReader",
               maker +
                   "header_bytes: int = 0, record_bytes: int, footer_bytes: int = 0,"
                   " hop_bytes: int = 0, $C]",
               ScalarOutputs, NewReader(FixedRecordOpener), ", encoding: string = ''");

  AddHandleOps(ops, "ReaderRead",
               "(reader_handle: $H, queue_handle: $H) -> (key: string, value: string)",
               ScalarOutputs, ReadRecords);
  AddHandleOps(
      ops, "ReaderReadUpTo",
      "(reader_handle: $H, queue_handle: $H, num_records: int64) -> (keys: string, values: string)",
      [](ShapeContext& c) {
        for (const int i : {0, 1}) c.SetShape(i, Shape::OfRank(1));
      },
      ReadRecords);
  AddHandleOps(ops, "ReaderReset", "(reader_handle: $H) -> ()", ScalarOutputs,
               [](KernelContext& c) { ReaderOf(c).Reset(c.frame()); });
  AddHandleOps(ops, "ReaderNumRecordsProduced", "(reader_handle: $H) -> (records_produced: int64)",
               ScalarOutputs, [](KernelContext& c) {
                 c.SetOutput(0, Tensor::Of(ReaderOf(c).records_produced.load()));
               });
  AddHandleOps(
      ops, "ReaderNumWorkUnitsCompleted", "(reader_handle: $H) -> (units_completed: int64)",
      ScalarOutputs,
      [](KernelContext& c) { c.SetOutput(0, Tensor::Of(ReaderOf(c).files_completed.load())); });
}

}  // namespace capstan::data
