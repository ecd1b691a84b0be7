// Files of records, through the dataset ops and readers that read them.

#include "formats/files.h"
#include "formats/files/crc32c.h"
#include "formats/records/record_writer.h"
#include "graph/function.h"
#include "ops/data/engine/datasets.h"
#include "ops/data/engine/pipeline.h"
#include "runtime/call.h"

namespace capstan::testing {
namespace {

using Strings = std::vector<std::string>;

Tensor Long(int64_t value) { return Tensor::Of(value); }
Tensor Word(std::string_view text) { return Tensor::OfString(text); }

// Each element with its components joined by |, and each error as ! and its message.
Strings Drain(const data::DatasetRef& dataset) {
  data::Pipeline pipeline(dataset, New<Context>());
  Strings seen;
  for (data::Element element; seen.size() < 1000;) {
    try {
      if (!pipeline.Next(EmptyFrame(), element)) break;
      std::string& text = seen.emplace_back();
      for (const Tensor& part : element) {
        if (&part != element.begin()) text += '|';
        text += part.dtype() == DType::kString ? std::string(part.ToStringView())
                                               : fmt::format("{}", Value(part));
      }
    } catch (const Error& error) {
      seen.push_back(fmt::format("!{}", error.what()));
    }
  }
  return seen;
}

Strings Drain(const Tensor& handle) { return Drain(data::Dataset::Of(handle)); }

void CheckOnlyError(const Strings& seen, const std::string& cause) {
  REQUIRE(seen.size() == 1);
  CHECK_THAT(seen[0], ContainsSubstring(cause));
}

std::string Compressed(std::string_view bytes, const std::string& type) {
  if (type.empty()) return std::string(bytes);
  std::string out;
  Deflater deflater(ParseCompression(type));
  deflater.Deflate(bytes, out);
  deflater.Finish(out);
  return out;
}

// For pairs of int64, with function attrs that all have this body.
Attrs PairAttrs(const std::vector<TensorType>& arguments, const Program& body) {
  const auto traced = New<TracedFunction>(CallbackOf(body), "body", false);
  const FunctionRef function = RefTo(traced->ClosureFor(EmptyFrame(), arguments).function);
  return {{"output_types", std::vector(2, DType::kInt64)},
          {"output_shapes", std::vector<Shape>(2)},
          {"f", function},
          {"shard_func", function},
          {"reader_func", function},
          {"Treader_func_args", std::vector<DType>()},
          {"compression", "GZIP"}};
}

struct RecordFiles {
  Tensor Holding(std::string_view bytes, const std::string& type = "") const {
    SetContents(path, Compressed(bytes, type));
    return Word(path);
  }
  static Strings Records(const Tensor& paths, const std::string& type = "") {
    return Drain(Call<"TFRecordDataset">({paths, Word(type), Long(-1)}));
  }
  Strings Lines(std::string_view bytes, const std::string& type = "") const {
    return Drain(Call<"TextLineDataset">({Holding(bytes, type), Word(type), Long(0)}));
  }
  // With a header, a required int32 and a string.
  Strings Csv(std::string_view bytes, const Dims& excluded = {}) const {
    const Tensor none = Tensor::OfInts({}, DType::kInt64);
    return Drain(Call<"CSVDatasetV2">(
        {Holding(bytes), Word(""), Long(1), Tensor::Of(true), Word(","), Tensor::Of(true),
         Word("NA"), none, Tensor::OfInts({}), Word("?"), Tensor::OfInts(excluded, DType::kInt64)},
        {{"output_shapes", std::vector<Shape>(2)}}));
  }

  TemporaryDirectory directory;
  std::string path = directory / "file";
};

TEST_CASE("The TFRecord files that TensorFlow wrote are read, plain and compressed") {
  const std::string type = GENERATE("", "ZLIB", "GZIP");
  const std::string path = TestFile("models/records/" + (type.empty() ? "plain" : type));
  CHECK(RecordFiles::Records(Word(path), type) == Strings{"first", "", std::string(300, 'x')});
  CheckOnlyError(RecordFiles::Records(Word(path), type.empty() ? "GZIP" : ""), path);
}

TEST_CASE_METHOD(RecordFiles, "Records that are larger than the buffers come back as written") {
  const std::string type = GENERATE("", "ZLIB", "GZIP");
  const Tensor noise = Random({100000}, 1);
  const Strings records = {"a", std::string(noise.data<char>(), noise.bytes()), "", "b"};
  Call<"DatasetToTFRecord">({data::Slices({Texts(records)})->NewHandle(), Word(path), Word(type)});
  CHECK((Records(Word(path), type) == records));
  const Tensor offsets = Tensor::OfInts({17 + 400016}, DType::kInt64);
  CHECK(Drain(Call<"TFRecordDatasetV2">({Word(path), Word(type), Long(0), offsets})) ==
        Strings{"", "b"});
}

TEST_CASE_METHOD(RecordFiles,
                 "Any cut or changed byte of a record is an error, and the next file follows") {
  const std::string type = GENERATE("", "GZIP");
  std::string record;
  AppendTfRecord("payload", record);
  const std::string whole = Compressed(record, type);
  SetContents(directory / "next", whole);
  const auto check_damaged = [&](const std::string& bytes) {
    Holding(bytes);
    const Strings seen = Records(Texts({path, directory / "next"}), type);
    REQUIRE(seen.size() >= 2);
    CHECK_THAT(seen[seen.size() - 2], ContainsSubstring("!'" + path));
    CHECK(seen.back() == "payload");
  };
  for (size_t size = 1; size < whole.size(); ++size) check_damaged(whole.substr(0, size));
  for (size_t at = 0; at < record.size(); ++at) {
    std::string changed = record;
    changed[at] ^= 1;
    check_damaged(Compressed(changed, type));
  }
}

TEST_CASE_METHOD(RecordFiles, "A record's length is not believed, even with a good checksum") {
  const std::string type = GENERATE("", "ZLIB");
  const uint64_t length = GENERATE(uint64_t{1} << 27, uint64_t{1} << 40, UINT64_MAX);
  const uint32_t crc = MaskCrc(Crc32c(BytesOfInteger(length)));
  const std::string lie =
      std::string(BytesOfInteger(length)).append(BytesOfInteger(crc)) + "abcdef";
  CheckOnlyError(Records(Holding(lie, type), type),
                 type.empty() || length < INT32_MAX ? "truncated" : "limit");
}

TEST_CASE_METHOD(RecordFiles,
                 "Text gives the same lines however it was saved, or says what is wrong") {
  for (const char* text : {"a\n\nb\n", "a\n\nb", "a\r\n\r\nb\r\n",
                           "\xef\xbb\xbf"
                           "a\n\nb\n"}) {
    CHECK(Lines(text) == Strings{"a", "", "b"});
    CHECK(Lines(text, "GZIP") == Strings{"a", "", "b"});
  }
  CHECK(Lines("").empty());
  CheckOnlyError(Lines("a\rb\r"), "carriage return");
  CheckOnlyError(Lines("\xff\xfe"
                       "a"),
                 "UTF-16");
  CheckOnlyError(Lines(Compressed("a\n", "GZIP")), "GZIP");
}

TEST_CASE_METHOD(RecordFiles,
                 "Fixed records lie between a header and a footer, and must be whole") {
  const std::string type = GENERATE("", "GZIP");
  const auto read = [&](const char* bytes) {
    return Drain(Call<"FixedLengthRecordDatasetV2">(
        {Holding(bytes, type), Long(1), Long(2), Long(3), Long(0), Word(type)}));
  };
  CHECK(read("haabbfff") == Strings{"aa", "bb"});
  CHECK(read("hfff").empty());
  CheckOnlyError(read("hafff"), "whole records");
  CheckOnlyError(read("hf"), "whole records");
}

TEST_CASE_METHOD(RecordFiles,
                 "CSV has quotes, defaults and any line end, and a bad record names its line") {
  CHECK(Csv("\xef\xbb\xbf\"n\",s\r\n1,\"a,\"\"b\"\"\nc\"\r 2 ,NA\n\"3\",") ==
        Strings{"1|a,\"b\"\nc", "2|?", "3|?"});
  CHECK(Csv("n,x,s\n1,x,a\n", {1}) == Strings{"1|a"});
  const auto [record, cause] =
      GENERATE(table<std::string, std::string>({{"x,a", "not a valid int32"},
                                                {",a", "has no default"},
                                                {"1,a,b", "got 3"},
                                                {"", "a blank line"},
                                                {"1,a\"b", "not in quotes"},
                                                {"1,\"a\"b\"", "doubled"}}));
  const Strings seen = Csv("n,s\n" + record + "\n4,d\n");
  REQUIRE(seen.size() == 2);
  CHECK_THAT(seen[0], ContainsSubstring("line 2") && ContainsSubstring(cause));
  CHECK(seen[1] == "4|d");
  CheckOnlyError(Csv("n,s\n1,\"a\n"), "never closed");
}

TEST_CASE_METHOD(RecordFiles,
                 "A pattern gives its files in order, and one that matches none fails") {
  for (const char* name : {"b.txt", "a.txt", "c.bin"}) SetContents(directory / name, "");
  CHECK(Drain(Call<"MatchingFilesDataset">({Word(directory / "*.txt")})) ==
        Strings{directory / "a.txt", directory / "b.txt"});
  CheckOnlyError(Drain(Call<"MatchingFilesDataset">({Word(directory / "*.png")})), "no file");
}

TEST_CASE_METHOD(RecordFiles,
                 "A cache's file appears when a pass ends, and then stands for the input") {
  const data::DatasetRef cached = data::CacheInFile(data::Range(0, 3, 1), path);
  CHECK(Drain(data::Take(cached, 2)) == Strings{"0", "1"});
  CHECK(NamesIn(directory.path()).empty());
  CHECK(Drain(cached) == Strings{"0", "1", "2"});
  const data::DatasetRef other = data::Range(7, 9, 1);
  CHECK(Drain(data::CacheInFile(other, path)) == Strings{"0", "1", "2"});
  CheckOnlyError(Drain(data::CacheInFile(data::Zip({other, other}), path)), "not a cache");
  CHECK(Drain(data::CacheInFile(other, TestFile("models/records/cache"))) == Strings{"10", "11"});
}

TEST_CASE_METHOD(RecordFiles, "A saved dataset loads shard by shard, whichever library saved it") {
  const TensorType number = {DType::kInt64, Shape()};
  const TensorType nested = {DType::kVariant, Shape()};
  const Tensor pairs = data::Zip({data::Range(10, 15, 1), data::Range(0, 5, 1)})->NewHandle();
  Call<"SaveDataset">({pairs, Word(path)}, PairAttrs({number, number}, [](const Tensors& in) {
                        return Tensors{Call<"FloorMod">({in[1], Int(2, DType::kInt64)})};
                      }));
  const Attrs each = PairAttrs({nested}, [](const Tensors& in) { return in; });
  const Attrs in_turn = PairAttrs(
      {nested}, [&](const Tensors& in) { return Tensors{Call<"FlatMapDataset">(in, each)}; });
  for (const std::string& folder : {path, TestFile("models/records/saved")}) {
    const Tensor loaded = Call<"LoadDataset">({Word(folder)}, in_turn);
    CHECK(data::Dataset::Of(loaded)->cardinality() == 5);
    CHECK(Drain(loaded) == Strings{"10|0", "12|2", "14|4", "11|1", "13|3"});
  }
  SetContents(path + "/snapshot.metadata", "\x12\x02..");
  CHECK(CodeOf([&] { Call<"LoadDataset">({Word(path)}, in_turn); }) == Code::kDataLoss);
}

TEST_CASE_METHOD(RecordFiles, "A snapshot repeats its first whole pass, and leaves no file") {
  const auto seeds = New<data::SeedGenerator>(data::StreamOfSeeds(1, 2), true);
  const Tensor shuffled = data::Shuffle(data::Range(0, 20, 1), 20, seeds)->NewHandle();
  const Tensor kept = Call<"SnapshotDatasetV2">(
      {shuffled, Word(path)}, PairAttrs({{DType::kInt64}}, [](const Tensors& in) { return in; }));
  CHECK(Drain(data::Take(data::Dataset::Of(kept), 2)).size() == 2);
  const Strings first = Drain(kept);
  CHECK(first.size() == 20);
  CHECK(Drain(kept) == first);
  CHECK(NamesIn(path).empty());
}

TEST_CASE_METHOD(RecordFiles, "A reader gives the records of a queue's files, with their places") {
  const Tensor names = Call<"FIFOQueueV2">({}, {{"component_types", std::vector{DType::kString}}});
  const auto read = [&](const Tensor& reader, const Tensor& file) {
    Call<"QueueEnqueueV2">({names, file});
    const Tensors records = CallAll<"ReaderReadUpToV2">({reader, names, Long(9)});
    CHECK(Call<"ReaderNumRecordsProducedV2">({reader}).ToInt() == records[0].size());
    CHECK(Call<"ReaderNumWorkUnitsCompletedV2">({reader}).ToInt() == 1);
    Strings seen = TextsOf(records[1]);
    seen.push_back(TextsOf(records[0]).back().substr(file.ToStringView().size()));
    return seen;
  };
  CHECK(read(Call<"TextLineReaderV2">({}, {{"skip_header_lines", 1}}), Holding("h\na\nb\n")) ==
        Strings{"a", "b", ":3"});
  CHECK(read(Call<"FixedLengthRecordReaderV2">({}, {{"record_bytes", 3}, {"hop_bytes", 2}}),
             Holding("abcdef")) == Strings{"abc", "cde", ":1"});
  CHECK(read(Call<"WholeFileReaderV2">({}), Holding("a\nb")) == Strings{"a\nb", ""});
  CHECK(read(Call<"TFRecordReaderV2">({}), Word(TestFile("models/records/plain"))).back() == ":37");
}

}  // namespace
}  // namespace capstan::testing
