// Text to code points and back.

#include <algorithm>
#include <vector>

#include "ops/ragged/row_splits.h"
#include "ops/string/string_op.h"
#include "ops/string/unicode/encodings.h"
#include "ops/string/unicode/scripts.h"
#include "ops/string/unicode/utf8.h"

namespace capstan {
namespace {

constexpr char32_t kLastCodePoint = 0x10FFFF;

// What the attrs say to do about bad input.
struct ErrorPolicy {
  explicit ErrorPolicy(const ShapeContext& c)
      : is_strict(c.attr<std::string>("errors") == "strict"),
        ignores(c.attr<std::string>("errors") == "ignore") {
    const auto given = c.attr<int64_t>("replacement_char");
    Check(given >= 0 && given <= kLastCodePoint, "replacement_char is {}, which is no code point",
          given);
    replacement = static_cast<char32_t>(given);
  }

  bool is_strict;
  bool ignores;
  char32_t replacement;
};

// Decodes one string after another, as the attrs say.
class CharacterReader {
 public:
  explicit CharacterReader(const ShapeContext& c)
      : name_(c.attr<std::string>("input_encoding")),
        encoding_(name_),
        policy_(c),
        replaces_controls_(c.attr<bool>("replace_control_characters")) {}

  // Calls use(code, first byte) for each character.
  template <typename Use>
  void Read(std::string_view text, const Use& use) {
    encoding_.Decode(text, codes_, starts_);
    for (size_t i = 0; i < codes_.size(); ++i) {
      if (codes_[i] == kMalformed && policy_.is_strict) {
        Fail(Code::kInvalidArgument, "{} is not valid {} at byte {}", Quoted(text), name_,
             starts_[i]);
      }
      const bool is_bad = codes_[i] == kMalformed || (replaces_controls_ && codes_[i] < ' ');
      if (!is_bad || !policy_.ignores) use(is_bad ? policy_.replacement : codes_[i], starts_[i]);
    }
  }

 private:
  std::string_view name_;
  TextEncoding encoding_;
  ErrorPolicy policy_;
  bool replaces_controls_;
  std::u32string codes_;
  std::vector<int64_t> starts_;
};

void CodePointsShape(ShapeContext& c) {
  const CharacterReader checked(c);
  const int64_t count = c.input(0).size();
  c.SetShape(0, {count < 0 ? kUnknownDim : CheckedAdd(count, 1)});
  for (int i = 1; i < c.num_outputs(); ++i) c.SetShape(i, {kUnknownDim});
}

void ToCodePoints(KernelContext& c) {
  CharacterReader reader(c);
  const bool with_offsets = c.num_outputs() == 3;
  Dims splits = {0};
  std::vector<int32_t> codes;
  std::vector<int64_t> starts;
  for (const TString& text : c.input(0).elements<TString>()) {
    reader.Read(text.view(), [&](char32_t code, int64_t start) {
      codes.push_back(static_cast<int32_t>(code));
      if (with_offsets) starts.push_back(start);
    });
    splits.push_back(std::ssize(codes));
  }
  c.SetOutput(0, Tensor::OfInts(splits, c.output_dtype(0)));
  std::ranges::copy(codes, c.Allocate(1, {std::ssize(codes)}).data<int32_t>());
  if (with_offsets) std::ranges::copy(starts, c.Allocate(2, {std::ssize(starts)}).data<int64_t>());
}

void Transcode(KernelContext& c) {
  const TextEncoding encoding(c.attr<std::string>("output_encoding"));
  const Tensor& output = c.Allocate(0);
  cpu::ParallelFor(output.size(), CostPerString(c.input(0), 10), [&](int64_t begin, int64_t end) {
    CharacterReader reader(c);
    std::string text;
    for (int64_t i = begin; i < end; ++i) {
      text.clear();
      reader.Read(c.input(0).data<TString>()[i].view(),
                  [&](char32_t code, int64_t /*start*/) { encoding.Append(code, text); });
      output.data<TString>()[i] = text;
    }
  });
}

bool IsCharacter(char32_t code) {
  return IsScalarValue(code) && (code < 0xFDD0 || code > 0xFDEF) && (code & 0xFFFE) != 0xFFFE;
}

void FromCodePointsShape(ShapeContext& c) {
  const ErrorPolicy checked(c);
  c.WithRank(0, 1);
  const int64_t splits = c.WithRank(1, 1)[0];
  Check(splits != 0, "input_splits is empty");
  c.SetShape(0, {splits < 0 ? kUnknownDim : splits - 1});
}

void FromCodePoints(KernelContext& c) {
  const ErrorPolicy policy(c);
  const TextEncoding encoding(c.attr<std::string>("output_encoding"));
  const Dims splits = CheckedRowSplits(c.input(1), c.input(0).size(), "input_splits");
  const Tensor& output = c.Allocate(0);
  const int64_t cost = 50 + 10 * c.input(0).size() / std::ssize(splits);
  cpu::ParallelFor(output.size(), cost, [&](int64_t begin, int64_t end) {
    std::string text;
    for (int64_t row = begin; row < end; ++row) {
      text.clear();
      for (int64_t i = splits[row]; i < splits[row + 1]; ++i) {
        const int32_t value = c.input(0).data<int32_t>()[i];
        const auto code = static_cast<char32_t>(value);
        // As in TensorFlow, 'ignore' leaves out only what is no code point.
        if (policy.ignores ? code <= kLastCodePoint : IsCharacter(code)) {
          encoding.Append(code, text);
        } else if (!policy.ignores) {
          Check(!policy.is_strict, "input_values[{}] is {}, which is no Unicode character", i,
                value);
          encoding.Append(policy.replacement, text);
        }
      }
      output.data<TString>()[row] = text;
    }
  });
}

}  // namespace

CAPSTAN_OP_FAMILY(Unicode) {
  constexpr std::string_view kPolicy =
      "errors: strict|replace|ignore = 'replace', replacement_char: int = 65533, "
      "replace_control_characters: bool = false";
  constexpr std::string_view kOutputEncoding = "output_encoding: UTF-8|UTF-16-BE|UTF-32-BE";
  for (const bool with_offsets : {false, true}) {
    ops.Add(fmt::format("UnicodeDecode{}(input: string) -> (row_splits: Tsplits, char_values: "
                        "int32{}) [input_encoding: string, {}, Tsplits: index = int64]",
                        with_offsets ? "WithOffsets" : "",
                        with_offsets ? ", char_to_byte_starts: int64" : "", kPolicy))
        .Shape(CodePointsShape)
        .Kernel(ToCodePoints)
        .NotDifferentiable();
  }
  ops.Add(fmt::format("UnicodeTranscode(input: string) -> (output: string) "
                      "[input_encoding: string, {}, {}]",
                      kOutputEncoding, kPolicy))
      .Shape([](ShapeContext& c) {
        const CharacterReader checked(c);
        SameAsInput(c);
      })
      .Kernel(Transcode)
      .NotDifferentiable();
  ops.Add(fmt::format("UnicodeEncode(input_values: int32, input_splits: Tsplits) -> (output: "
                      "string) [errors: ignore|replace|strict = 'replace', {}, "
                      "replacement_char: int = 65533, Tsplits: index = int64]",
                      kOutputEncoding))
      .Shape(FromCodePointsShape)
      .Kernel(FromCodePoints)
      .NotDifferentiable();
  ops.Add("UnicodeScript(input: int32) -> (output: int32)")
      .Shape(SameAsInput)
      .Kernel([](KernelContext& c) {
        std::ranges::transform(c.input(0).elements<int32_t>(), c.Allocate(0).data<int32_t>(),
                               ScriptOf);
      })
      .NotDifferentiable();
}

}  // namespace capstan
