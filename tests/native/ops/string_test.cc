#include "core/tstring.h"
#include "runtime/call.h"
#include "support/catch.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

using Words = std::vector<std::string>;

Tensor Strings(const Shape& shape, const Words& words) {
  Tensor tensor = Tensor::Allocate(DType::kString, shape);
  std::ranges::copy(words, tensor.data<TString>());
  return tensor;
}

Tensor Text(std::string_view text) { return Tensor::OfString(text); }

Words WordsOf(const Tensor& tensor) {
  Words words;
  for (const TString& word : tensor.elements<TString>()) words.emplace_back(word.view());
  return words;
}

}  // namespace

TEST_CASE("regular expressions match whole strings and replace parts") {
  const Tensor paths = Strings({2}, {"s3://a/a", "/s3://"});
  CHECK(Values(Call<"StaticRegexFullMatch">({paths}, {{"pattern", "s3://.*"}})) == Numbers{1, 0});
  CHECK(Values(Call<"RegexFullMatch">({paths, Text("/.*")})) == Numbers{0, 1});
  CHECK(WordsOf(Call<"StaticRegexReplace">({paths}, {{"pattern", "(a)"}, {"rewrite", "<\\1>"}})) ==
        Words{"s3://<a>/<a>", "/s3://"});
  CHECK(WordsOf(Call<"RegexReplace">({paths, Text("/"), Text("")}, {{"replace_global", false}})) ==
        Words{"s3:/a/a", "s3://"});
  CHECK_THROWS_WITH(Call<"RegexFullMatch">({paths, Text("(")}),
                    ContainsSubstring("bad pattern '('"));
  CHECK_THROWS_WITH(Call<"RegexReplace">({paths, Text("a"), Text("\\1")}),
                    ContainsSubstring("bad rewrite"));
}

TEST_CASE("string ops broadcast") {
  const Tensor column = Strings({2, 1}, {"héllo", std::string(30, 'x')});
  CHECK(WordsOf(Call<"Substr">({column, Ints({1, -2}), Ints({2, -1})}, {{"unit", "UTF8_CHAR"}})) ==
        Words{"él", "lo", "xx", "xx"});
  CHECK(WordsOf(Call<"Add">({Strings({2, 1}, {"a", "b"}), Strings({2}, {"c", ""})})) ==
        Words{"ac", "a", "bc", "b"});
  CHECK_THROWS_WITH(
      Call<"Substr">({Text("ab"), Int(INT64_MIN, DType::kInt64), Int(1, DType::kInt64)}),
      ContainsSubstring("out of range for 'ab'"));
}

TEST_CASE("the first axis given to ReduceJoin varies fastest") {
  const Tensor square = Strings({2, 2}, {"a", "b", "c", "d"});
  CHECK(WordsOf(Call<"ReduceJoin">({square, Ints({0, 1})})) == Words{"acbd"});
  CHECK(WordsOf(Call<"ReduceJoin">({square, Ints({-1, 0})})) == Words{"abcd"});
  CHECK(WordsOf(Call<"ReduceJoin">({Strings({0, 2}, {}), Int(0)})) == Words{"", ""});
  CHECK_THROWS_WITH(Call<"ReduceJoin">({square, Ints({0, -2})}), ContainsSubstring("twice"));
}

TEST_CASE("case mapping follows Unicode only when asked to") {
  const Attrs utf8 = {{"encoding", "utf-8"}};
  CHECK(WordsOf(Call<"StringUpper">({Text("straße é")}, utf8)) == Words{"STRASSE É"});
  CHECK(WordsOf(Call<"StringUpper">({Text("straße é")})) == Words{"STRAßE é"});
  CHECK(WordsOf(Call<"StringLower">({Text("ΣΑΣ A\xff")}, utf8)) == Words{"σας a\uFFFD"});
}

TEST_CASE("numbers are formatted as their attrs say") {
  CHECK(WordsOf(Call<"AsString">({Ints({3, -3})}, {{"width", 4}, {"fill", "+"}})) ==
        Words{"  +3", "  -3"});
  CHECK(WordsOf(Call<"AsString">({Make(1, DType::kComplex64)}, {{"precision", 1}})) ==
        Words{"(1.0,0.0)"});
  CHECK(WordsOf(Call<"AsString">({Make(-1.7e308, DType::kFloat64)}))[0].size() == 317);
  CHECK_THROWS_WITH(Call<"AsString">({Int(1)}, {{"fill", "n"}}), ContainsSubstring("got 'n'"));
  CHECK_THROWS_WITH(Call<"AsString">({Int(1)}, {{"width", INT32_MAX}}),
                    ContainsSubstring("at most"));
}

TEST_CASE("text that is not a number of the dtype is refused") {
  const Attrs to_int = {{"out_type", DType::kInt32}};
  CHECK(Values(Call<"StringToNumber">({Strings({2}, {"+1", " -2 "})}, to_int)) == Numbers{1, -2});
  for (const char* text : {"", "1.0", "+-1", "2147483648"}) {
    CHECK_THROWS_WITH(Call<"StringToNumber">({Text(text)}, to_int), ContainsSubstring("as int32"));
  }
}

TEST_CASE("a template shows the edges of tensors as tf.print does") {
  const auto shown = [](const Tensors& inputs, const char* text) {
    return WordsOf(Call<"StringFormat">(inputs, {{"template", text}, {"summarize", 1}}))[0];
  };
  CHECK(shown({Text("a\n"), Strings({1}, {"a\n"})}, "%s and %s") == "\"a\\n\" and [\"a\\n\"]");
  CHECK(shown({Make({3, 3}, {0.1, 2, 1.0 / 3, 4, 5, 6, 7, 8, 9})}, "%s") ==
        "[[0.1 ... 0.333333343]\n ...\n [7 ... 9]]");
  CHECK_THROWS_WITH(shown({Text("a")}, "%s %s"), ContainsSubstring("2 placeholder(s), for 1"));
}

TEST_CASE("n-grams are padded, and stay within their rows") {
  const auto ngrams = [](const Dims& splits, const Dims& widths, int pad) {
    return CallAll<"StringNGrams">({Strings({3}, {"a", "b", "c"}), Ints(splits)},
                                   {{"separator", "-"},
                                    {"ngram_widths", widths},
                                    {"left_pad", "<"},
                                    {"right_pad", ">"},
                                    {"pad_width", pad},
                                    {"preserve_short_sequences", true}});
  };
  const Tensors padded = ngrams({0, 2, 3}, {2}, -1);
  CHECK(WordsOf(padded[0]) == Words{"<-a", "a-b", "b->", "<-c", "c->"});
  CHECK(Values(padded[1]) == Numbers{0, 3, 5});
  CHECK(WordsOf(ngrams({0, 2, 2, 3}, {2}, 0)[0]) == Words{"a-b", "c"});
  CHECK_THROWS_WITH(ngrams({0, 4}, {2}, 0), ContainsSubstring("must go from 0 to 3"));
  CHECK_THROWS_WITH(ngrams({0, 9, 3}, {2}, 0), ContainsSubstring("element 2 of data_splits"));
  CHECK_THROWS_WITH(ngrams({0, 3}, {1000000}, -1), ContainsSubstring("from 1 to 256"));
}

}  // namespace capstan::testing
