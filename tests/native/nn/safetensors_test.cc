#include "formats/files/crc32c.h"
#include "formats/safetensors/reader.h"
#include "formats/safetensors/writer.h"
#include "nn/layers/built_in.h"
#include "nn/tree/sequential.h"
#include "nn/weight_files.h"
#include "runtime/variable.h"
#include "support/catch.h"
#include "support/files.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

using safetensors::Reader;
using Strings = std::vector<std::string>;

std::string FileWith(const std::string& header, size_t data_bytes) {
  return std::string(BytesOfInteger(uint64_t{header.size()})) + header +
         std::string(data_bytes, '\1');
}

std::string Described(const char* name, const char* dtype, const char* shape, const char* offsets) {
  return fmt::format(R"("{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{}]}})", name, dtype,
                     shape, offsets);
}

Strings SortedNamesIn(const TemporaryDirectory& directory) {
  Strings names = NamesIn(directory.path());
  std::ranges::sort(names);
  return names;
}

}  // namespace

TEST_CASE("a safetensors save replaces the earlier one, in one file or in shards") {
  const TemporaryDirectory directory;
  const std::string path = directory / "model.safetensors";
  const Strings names = {"flag", "\"é\"\n", "none", "wide"};
  const Tensors values = {Make(1, DType::kBool), Make({3}, {1, 2, 3}, DType::kBFloat16),
                          Make({0, 2}, {}), Make({1, 2}, {-4, 5}, DType::kInt64)};
  for (const auto& [limit, files] : {std::pair(0, 1), {1, 4}, {8, 3}, {1000, 1}}) {
    safetensors::Write(path, names, values, {{"format", "pt"}}, limit);
    CHECK(std::ssize(SortedNamesIn(directory)) == files);
    for (const std::string& way : {path, directory.path()}) {
      const Reader reader(way);
      CHECK(reader.metadata() == safetensors::Metadata{{"format", "pt"}});
      CHECK(std::ranges::is_permutation(reader.Names(), names));
      for (size_t i = 0; i < names.size(); ++i) {
        CHECK(reader.Read(names[i]).type() == values[i].type());
        CHECK(Values(reader.Read(names[i])) == Values(values[i]));
      }
    }
  }
  // The second shard fails after the first is written.
  CHECK_THROWS_WITH(safetensors::Write(path, {"a", "b"}, Tensors{Make(1), Texts({"x"})}, {}, 1),
                    ContainsSubstring("'b' is string[1], a type that safetensors lacks"));
  CHECK_THROWS_WITH(safetensors::Write(path, {"\xff"}, Tensors{Make(1)}, {}, 0),
                    ContainsSubstring("not UTF-8"));
  CHECK(SortedNamesIn(directory) == Strings{"model.safetensors"});
  CHECK(Reader(path).Names().size() == 4);
}

TEST_CASE("a safetensors header that lies is refused") {
  const auto one = [](const char* dtype, const char* shape, const char* offsets, size_t bytes) {
    return FileWith("{" + Described("a", dtype, shape, offsets) + "}", bytes);
  };
  const auto two = [](const char* name, const char* offsets) {
    return FileWith(fmt::format("{{{},{}}}", Described("a", "U8", "2", "0,2"),
                                Described(name, "U8", "2", offsets)),
                    4);
  };
  const std::pair<std::string, const char*> cases[] = {
      {"", "does not start as"},
      {"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"},
      {std::string(BytesOfInteger(UINT64_MAX)) + "{}", "the format allows"},
      {std::string(BytesOfInteger(uint64_t{99'000'000})) + "{}", "the file has 10"},
      {FileWith(R"({"a":{"x":)" + std::string(100'000, '['), 0), "nested more than"},
      {FileWith("{} x", 0), "malformed"},
      {FileWith(R"({"a":{}})", 0), "lacks a dtype"},
      {FileWith(R"({"__metadata__":{"a":1}})", 0), "strings to strings"},
      {one("F33", "1", "0,4", 4), "unknown dtype 'F33'"},
      {one("F32", "-1", "0,4", 4), "not one list of sizes"},
      {one("F32", "2", "0,4", 4), "does not fit its bytes"},
      {one("F32", "4611686018427387904,4", "0,0", 0), "does not fit its bytes"},
      {one("U8", "1000000000000", "0,1000000000000", 4), "and it has 4"},
      {one("U8", "1", "0,1", 4), "and it has 4"},
      {one("F8_E4M3", "1", "0,1", 1), "F8_E4M3[1], a type that Capstan lacks"},
      {two("b", "1,3"), "overlap"},
      {two("b", "3,5"), "belong to no tensor"},
      {two("a", "2,4"), "two tensors named 'a'"}};
  for (const auto& [bytes, message] : cases) {
    CHECK_THROWS_WITH(Reader(File::InMemory("bad", bytes)).Read("a"), ContainsSubstring(message));
  }
}

TEST_CASE("an index names only shards beside it, and all that is in them") {
  const TemporaryDirectory directory;
  safetensors::Write(directory / "outer", {"a"}, Tensors{Make(1)}, {}, 0);
  safetensors::Write(directory / "m/s", {"a", "b"}, Tensors{Make(1), Make(2)}, {}, 0);
  const std::string index = directory / "m/model.safetensors.index.json";
  for (const auto& [map, message] : {std::pair(R"("a":"../outer")", "not beside the index"),
                                     {R"("a":"gone")", "gone"},
                                     {R"("a":"s")", "has 'b', and its index does not say so"},
                                     {R"("a":"s","b":"s","c":"s")", "puts 'c' in 's'"}}) {
    SetContents(index, fmt::format(R"({{"weight_map":{{{}}}}})", map));
    CHECK_THROWS_WITH(Reader(index), ContainsSubstring(message));
  }
}

TEST_CASE("weights load whole or not at all, and in part only by choice") {
  const TemporaryDirectory directory;
  const std::string path = directory / "w.safetensors";
  const Ref<nn::Layer> model =
      nn::NewSequential({nn::NewLayer("Dense", "units=2, initializer=ones"),
                         nn::NewLayer("Dense", "units=1, initializer=ones")});
  model->Build({{DType::kFloat32, {-1, 1}}});
  const auto value = [&](int i) { return Values(Variable::Of(model->Variables()[i]).Read()); };
  safetensors::Write(path, {"0.kernel", "0/bias", "1/kernel", "pooler"},
                     Tensors{Make({1, 2}, {0.5, 2}, DType::kFloat16),
                             Make({2}, {3, 4}, DType::kBFloat16), Random({2, 7}, 1), Make(0)},
                     {}, 0);
  CHECK_THROWS_WITH(nn::LoadWeights(*model, path, {}),
                    ContainsSubstring("missing from the file (1):\n  1/bias: float32[1]\n"
                                      "extra in the file (1):\n  pooler: float32[]\n"
                                      "of another shape or type (1):\n"
                                      "  1/kernel: float32[2,7] in the file, float32[2,1] in"));
  CHECK_THROWS_WITH(nn::LoadWeights(*model, path, {"1/*", "pooler", "head*"}),
                    ContainsSubstring("matches 'head*'"));
  CHECK(value(0) == Numbers{1, 1});
  nn::LoadWeights(*model, path, {"1/*", "pooler"});
  CHECK(value(0) == Numbers{0.5, 2});
  CHECK(value(1) == Numbers{3, 4});
  CHECK(value(2) == Numbers{1, 1});
}

}  // namespace capstan::testing
