#include "formats/files.h"
#include "formats/files/compression.h"
#include "formats/files/glob.h"
#include "formats/tensorflow/wire.h"
#include "runtime/call.h"

namespace capstan::testing {
namespace {

using Words = std::vector<std::string>;

std::string Delimited(uint32_t number, std::string_view bytes) {
  std::string field;
  AppendField({number, WireType::kBytes, 0, bytes}, field);
  return field;
}

std::string Numbered(uint32_t number, uint64_t value) {
  std::string field;
  AppendField({number, WireType::kVarint, value}, field);
  return field;
}

std::string Deflated(std::string_view bytes, Compression compression) {
  std::string out;
  Deflater deflater(compression);
  deflater.Deflate(bytes, out);
  deflater.Finish(out);
  return out;
}

TEST_CASE("a stream inflates from pieces of any size, and not beyond a limit or its end") {
  const Compression compression = GENERATE(Compression::kZlib, Compression::kGzip);
  std::string text;
  for (int i = 0; i < 40000; ++i) text += std::to_string(i * 7919);
  const std::string packed = Deflated(text, compression);
  Inflater inflater(compression);
  std::string inflated;
  for (size_t at = 0; at < packed.size(); at += 3) {
    std::string_view piece = std::string_view(packed).substr(at, 3);
    char out[5];
    while (const size_t size = inflater.Inflate(piece, out, sizeof out)) inflated.append(out, size);
  }
  CHECK(inflater.at_end());
  CHECK(inflated == text);
  CHECK(Inflated(packed, compression, text.size()) == text);
  CHECK(CodeOf([&] { Inflated(packed, compression, text.size() - 1); }) ==
        Code::kResourceExhausted);
  CHECK_THROWS_WITH(Inflated(packed.substr(0, packed.size() - 1), compression, text.size()),
                    ContainsSubstring("truncated"));
}

TEST_CASE("data that is too large to trust is measured, and then inflated or refused") {
  const std::string member = Deflated(std::string(size_t{1} << 20, 'x'), Compression::kGzip);
  std::string packed;
  for (int i = 0; i < 65; ++i) packed += member;
  const std::string text = Inflated(packed, Compression::kGzip, SIZE_MAX);
  CHECK(text.size() == size_t{65} << 20);
  CHECK(text.back() == 'x');
  for (int i = 0; i < 1000; ++i) packed += member;
  CHECK_THROWS_WITH(Inflated(packed, Compression::kGzip, SIZE_MAX), ContainsSubstring("256 MiB"));
}

TEST_CASE("a file pattern matches at each level, by characters") {
  CHECK(MatchesGlob("a*b*[0-9]", "abxb77"));
  CHECK(MatchesGlob("?[!a]\\*[", "éü*["));
  CHECK_FALSE(MatchesGlob("*a*a*a*a*a*a*a*a*a*b", std::string(200, 'a')));
  const TemporaryDirectory directory;
  for (const char* name : {"b/1.txt", "a/2.txt", "a/3.csv", "a/c/4.txt", "5.txt"}) {
    SetContents(directory / name, "");
  }
  const auto matches = [&](const Words& patterns) {
    return TextsOf(Call<"MatchingFiles">({Texts(patterns)}));
  };
  CHECK(matches({directory / "*/*.txt", directory / "5.txt"}) ==
        Words{directory / "5.txt", directory / "a/2.txt", directory / "b/1.txt"});
  CHECK(matches({directory / "none/*", directory / "none", ""}).empty());
}

TEST_CASE("an example's error names the example, the feature and the cause") {
  const std::string floats = Delimited(2, Delimited(1, std::string(4, '\0')));
  const std::string example =
      Delimited(1, Delimited(1, Delimited(1, "age") + Delimited(2, floats)));
  const auto parse = [&](const Words& names, DType dtype) {
    return CallAll<"ParseExampleV2">({Texts({example, ""}), Texts(names), Texts({}), Texts({"age"}),
                                      Texts({}), Make({0}, {}, dtype)},
                                     {{"num_sparse", 0},
                                      {"sparse_types", Dims()},
                                      {"ragged_value_types", Dims()},
                                      {"ragged_split_types", Dims()},
                                      {"dense_shapes", std::vector{Shape()}}});
  };
  CHECK_THROWS_WITH(parse({}, DType::kInt64),
                    ContainsSubstring("example 0: feature 'age': it holds float32, not int64"));
  CHECK_THROWS_WITH(parse({"a", "b"}, DType::kFloat32),
                    ContainsSubstring("example 'b': feature 'age': it is required"));
}

TEST_CASE("a line end or byte order mark left in a CSV record is named") {
  const auto parse = [](const char* record) { Call<"DecodeCSV">({Texts({record}), Int(0)}); };
  CHECK_THROWS_WITH(parse("1\r"), ContainsSubstring("line end"));
  CHECK_THROWS_WITH(parse("\uFEFF1"), ContainsSubstring("byte order mark"));
}

TEST_CASE("a serialized tensor that only claims to be huge is refused") {
  const std::string header =
      Numbered(1, 1) + Delimited(2, Delimited(2, Numbered(1, uint64_t{1} << 40)));
  for (const std::string& content : {std::string(), Delimited(4, "four")}) {
    CHECK_THROWS_AS(
        Call<"ParseTensor">({Tensor::OfString(header + content)}, {{"out_type", DType::kFloat32}}),
        Error);
  }
}

TEST_CASE("messages of a given descriptor are written and read, with its defaults") {
  const auto field = [](const char* name, int number, int label, int type,
                        const std::string& more) {
    return Delimited(2, Delimited(1, name) + Numbered(3, number) + Numbered(4, label) +
                            Numbered(5, type) + more);
  };
  // message M { repeated sint32 a = 2; optional sfixed32 b = 1 [default = -7]; }
  const std::string message =
      Delimited(1, "M") + field("a", 2, 3, 17, "") + field("b", 1, 1, 15, Delimited(7, "-7"));
  const Attrs attrs = {
      {"message_type", "M"},
      {"field_names", Words{"a", "b"}},
      {"descriptor_source", "bytes://" + Delimited(1, Delimited(1, "m") + Delimited(4, message))},
      {"output_types", std::vector{DType::kInt64, DType::kInt32}}};
  const Tensor bytes = Call<"EncodeProto">(
      {Make({2, 2}, {2, 0, 1, 1}, DType::kInt32), Make({2, 2}, {-1, 1, -2, 0}, DType::kInt32),
       Make({2, 1}, {0, -1}, DType::kInt64)},
      attrs);
  CHECK(TextsOf(bytes) == Words{"\x10\x01\x10\x02", "\x0d\xff\xff\xff\xff\x10\x03"});
  const Tensors fields = CallAll<"DecodeProtoV2">({bytes}, attrs);
  CHECK(Values(fields[0]) == Numbers{2, 0, 1, 1});
  CHECK(Values(fields[1]) == Numbers{-1, 1, -2, 0});
  CHECK(Values(fields[2]) == Numbers{-7, -1});
}

TEST_CASE("an encoding that is missing is named") {
  CHECK_THROWS_WITH(Call<"UnicodeDecode">({Texts({"a"})}, {{"input_encoding", "Shift_JIS"}}),
                    ContainsSubstring("'Shift_JIS' is not supported"));
}

}  // namespace
}  // namespace capstan::testing
