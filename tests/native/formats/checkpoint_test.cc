#include "formats/tensorflow/checkpoint/checkpoint.h"

#include <cstring>
#include <thread>

#include "abi/tensors.h"
#include "formats/files.h"
#include "formats/files/crc32c.h"
#include "formats/tensorflow/attr_proto.h"
#include "formats/tensorflow/checkpoint/bundle.h"
#include "formats/tensorflow/checkpoint/table.h"
#include "formats/tensorflow/message.h"
#include "runtime/call.h"
#include "tensorflow/c/c_api_experimental.h"

namespace capstan::testing {
namespace {

using Keys = std::vector<std::string>;

bool SameBits(const Tensor& a, const Tensor& b) {
  if (a.type() != b.type()) return false;
  if (a.dtype() == DType::kString) return TextsOf(a) == TextsOf(b);
  return std::memcmp(a.raw(), b.raw(), a.bytes()) == 0;
}

Tensors OneOfEachKind() {
  Tensors tensors = {Texts({"", std::string("a\0b", 3), std::string(300, 'x')}), Texts({}),
                     Make({0, 3}, {}), Random({600, 1000}, 1)};
  for (const DType dtype : kPlain.Members()) {
    tensors.append(Tensors{Make({2, 2}, {1, 0, 3, 100}, dtype), Make(7, dtype)});
  }
  return tensors;
}

Tensor RestoreSlice(const std::string& prefix, const std::string& slice) {
  return Call<"RestoreV2">({Tensor::OfString(prefix), Texts({"m"}), Texts({slice})},
                           {{"dtypes", std::vector{DType::kFloat32}}});
}

void SaveSlice(const std::string& prefix, const std::string& slice, const Tensor& value) {
  Call<"SaveV2">({Tensor::OfString(prefix), Texts({"m"}), Texts({slice}), value});
}

TEST_CASE("CRC-32C gives the standard check value, in one piece or several") {
  CHECK(Crc32c("123456789") == 0xe3069283);
  CHECK(Crc32c("456789", Crc32c("123")) == 0xe3069283);
}

TEST_CASE("tensors of every dtype survive a message") {
  for (const Tensor& tensor : OneOfEachKind()) {
    proto::AttrValue attr;
    ToProto(AttrValue(tensor), &attr);
    FillBudget budget;
    CHECK(SameBits(FromProto(attr, budget).get<Tensor>(), tensor));
  }
}

TEST_CASE("a message's last element repeats, within a budget") {
  const auto parse = [](const std::string& fields, int64_t size) {
    proto::TensorProto message;
    ParseTextMessage(fmt::format("{} tensor_shape {{ dim {{ size: {} }} }}", fields, size),
                     message);
    FillBudget budget;
    return FromProto(message, budget);
  };
  CHECK(Values(parse("dtype: DT_INT8 int_val: [1, -2]", 5)) == Numbers{1, -2, -2, -2, -2});
  CHECK(CodeOf([&] { parse("dtype: DT_FLOAT float_val: 1", 1 << 30); }) ==
        Code::kResourceExhausted);
  CHECK(CodeOf([&] { parse("dtype: DT_STRING", 1 << 30); }) == Code::kResourceExhausted);
  CHECK(CodeOf([&] { parse("dtype: DT_FLOAT tensor_content: 'abcd'", 1 << 30); }) ==
        Code::kInvalidArgument);
  CHECK(parse("dtype: DT_FLOAT float_val: 0", 1 << 28).data<float>()[12345] == 0);
}

TEST_CASE("tensors of every dtype survive a checkpoint") {
  const TemporaryDirectory directory;
  const Tensors tensors = OneOfEachKind();
  Keys keys;
  for (const Tensor& tensor : tensors) keys.push_back("größe/" + ToString(tensor));
  SaveCheckpoint(directory / "new/模型", keys, tensors);

  CHECK(FilesUnder(directory.path()) == Keys{"new/模型.data-00000-of-00001", "new/模型.index"});
  for (size_t i = 0; i < keys.size(); ++i) {
    CHECK(SameBits(ReadCheckpoint(directory / "new/模型", keys[i]), tensors[i]));
  }
}

TEST_CASE("TensorFlow's object-based checkpoints restore by key") {
  const Tensor variable = NewVariable(Make(0, DType::kFloat64));
  RestoreCheckpoint(TestFile("models/checkpoints/object_based/model"), {"scalar"}, {&variable, 1});
  CHECK(Value(Read(variable)) == 1.0 / 3);
}

TEST_CASE("the first release's checkpoint still opens") {
  CHECK(Values(ReadCheckpoint(TestFile("data/checkpoint/model"), "dense/kernel")) ==
        Numbers{1, 2, 3, 4, 5, 6});
  CHECK(TextsOf(ReadCheckpoint(TestFile("data/checkpoint/model"), "words")) == Keys{"", "模型"});
}

TEST_CASE("a restore that fails changes no variable") {
  const int64_t staging_bytes = GENERATE(0, 1 << 20);
  const TemporaryDirectory directory;
  const std::string prefix = directory / "model";
  SaveCheckpoint(prefix, {"a", "b"}, Tensors{Make({2}, {1, 2}), Texts({"saved"})});
  const Tensors variables = {NewVariable(Make({2}, {0, 0})), NewVariable(Texts({"old"}))};
  const auto restore = [&](const Keys& keys) {
    RestoreCheckpoint(prefix, keys, variables, staging_bytes);
  };
  const auto is_unchanged = [&] { return Values(Read(variables[0])) == Numbers{0, 0}; };

  CHECK(CodeOf([&] { restore({"a", "c"}); }) == Code::kNotFound);
  CHECK_THROWS_WITH(restore({"a", "a"}), ContainsSubstring("the variable is string[1]"));
  for (const std::string& file : {IndexFileOf(prefix), DataFileOf(prefix, 0, 1)}) {
    const std::string whole = Contents(file);
    for (size_t i = 0; i < whole.size(); ++i) {
      SetContents(file, whole.substr(0, i));
      REQUIRE_THROWS_WITH(restore({"a", "b"}), ContainsSubstring(file));
    }
    // An index ends with an unused block and padding, where a changed bit does no harm.
    constexpr size_t kIndexTail = 80;
    for (size_t i = 0; i < whole.size() - (file.ends_with(".index") ? kIndexTail : 0); ++i) {
      std::string changed = whole;
      changed[i] ^= 4;
      SetContents(file, changed);
      REQUIRE_THROWS_WITH(restore({"a", "b"}), ContainsSubstring(file));
    }
    SetContents(file, whole);
  }
  CHECK(is_unchanged());

  const Tensor snapshot = Read(variables[1]);
  restore({"a", "b"});
  CHECK(Values(Read(variables[0])) == Numbers{1, 2});
  CHECK(TextsOf(Read(variables[1])) == Keys{"saved"});
  CHECK(TextsOf(snapshot) == Keys{"old"});
}

TEST_CASE("an index cannot ask for more memory than its data file holds") {
  const TemporaryDirectory directory;
  const std::string prefix = directory / "model";
  SaveCheckpoint(prefix, {"a"}, Tensors{Make({2}, {1, 2})});
  Table table = ReadTable(File::Open(IndexFileOf(prefix)));
  SECTION("by its size") {
    proto::BundleEntryProto entry = BundleReader(prefix).EntryOf("a");
    entry.mutable_shape()->mutable_dim(0)->set_size(int64_t{1} << 40);
    entry.set_size(int64_t{4} << 40);
    table["a"] = Serialize(entry);
  }
  SECTION("by entries that share their bytes") { table["b"] = table["a"]; }
  SetContents(IndexFileOf(prefix), EncodeTable(table));
  CHECK(CodeOf([&] { ReadCheckpoint(prefix, "a"); }) == Code::kDataLoss);
}

TEST_CASE("slices from several shards are merged, and read in any other slicing") {
  const TemporaryDirectory directory;
  const std::string prefix = directory / "model";
  const Keys parts = {directory / "parts/0", directory / "parts/1"};
  SaveSlice(parts[0], "2 3 -:0,1", Make({2, 1}, {1, 4}));
  SaveSlice(parts[1], "2 3 -:1,2", Make({2, 2}, {2, 3, 5, 6}));
  CHECK_THROWS_WITH(RestoreSlice(parts[0], ""), ContainsSubstring("2 of the 6 elements"));
  Call<"MergeV2Checkpoints">({Texts(parts), Tensor::OfString(prefix)});

  CHECK(Values(RestoreSlice(prefix, "")) == Numbers{1, 2, 3, 4, 5, 6});
  CHECK(Values(RestoreSlice(prefix, "2 3 1,1:0,2")) == Numbers{4, 5});
  CHECK(BundleReader(prefix).Keys() == Keys{"m"});
  CHECK_FALSE(Exists(directory / "parts"));
  for (const char* bad : {"2 3 -", "2 3 1,2:-", "3 3 -:-", "2 3 -1,1:-", "2 x -:-"}) {
    CHECK(CodeOf([&] { RestoreSlice(prefix, bad); }) == Code::kInvalidArgument);
  }

  SaveSlice(prefix, "", Make(1));
  CHECK(FilesUnder(directory.path()) == Keys{"model.data-00000-of-00001", "model.index"});
}

TEST_CASE("a reader sees whole checkpoints while other threads save over them") {
  const TemporaryDirectory directory;
  const auto save = [&](double value) {
    for (int i = 0; i < 5; ++i) {
      SaveCheckpoint(directory / "model", {"a", "b"}, Tensors{Make(value + i), Make(value + i)});
    }
  };
  save(0);
  const std::jthread first(save, 100);
  const std::jthread second(save, 200);
  for (int i = 0; i < 100; ++i) {
    const BundleReader reader(directory / "model");
    REQUIRE(Value(reader.Read("a")) == Value(reader.Read("b")));
  }
}

TEST_CASE("TF_CheckpointReader lists and reads a sharded checkpoint") {
  TF_Status status;
  TF_CheckpointReader* reader =
      TF_NewCheckpointReader(TestFile("models/checkpoints/sharded/model").c_str(), &status);
  REQUIRE(reader != nullptr);
  CHECK(TF_CheckpointReaderSize(reader) == 44);
  CHECK(TF_CheckpointReaderGetVariable(reader, 0) == std::string("embedding"));
  CHECK(TF_CheckpointReaderGetVariable(reader, 44) == nullptr);
  CHECK(TF_CheckpointReaderGetVariableDataType(reader, "global_step") == TF_INT64);
  CHECK(TF_CheckpointReaderGetVariableNumDims(reader, "embedding") == 2);
  Dims dims(2);
  TF_CheckpointReaderGetVariableShape(reader, "embedding", dims.data(), 2, &status);
  CHECK(dims == Dims{50, 40});
  TF_Tensor* step = TF_CheckpointReaderGetTensor(reader, "global_step", &status);
  CHECK(step->tensor.ToInt() == int64_t{1} << 40);
  TF_DeleteTensor(step);
  CHECK(TF_CheckpointReaderGetTensor(reader, "absent", &status) == nullptr);
  CHECK(status.code == Code::kNotFound);
  TF_DeleteCheckpointReader(reader);
}

TEST_CASE("WriteFile makes directories, and ReadFile reads the bytes back") {
  const TemporaryDirectory directory;
  const Tensor path = Tensor::OfString(directory / "a/b");
  const std::string contents("x\0y", 3);
  CHECK(CodeOf([&] { Call<"ReadFile">({path}); }) == Code::kNotFound);
  Call<"WriteFile">({path, Tensor::OfString(contents)});
  CHECK(Call<"ReadFile">({path}).ToStringView() == contents);
}

}  // namespace
}  // namespace capstan::testing
