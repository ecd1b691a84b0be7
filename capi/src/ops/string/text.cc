// Ops that map each string to another, or to its length.

#include <algorithm>

#include "cpu/elementwise/elementwise.h"
#include "ops/string/string_op.h"
#include "ops/string/unicode/utf8.h"

namespace capstan {
namespace {

bool CountsCharacters(const ShapeContext& c) { return c.attr<std::string>("unit") != "BYTE"; }

bool StartsCharacter(char byte) { return (static_cast<uint8_t>(byte) & 0xC0) != 0x80; }

int64_t LengthOf(std::string_view text, bool in_characters) {
  return in_characters ? std::ranges::count_if(text, StartsCharacter) : std::ssize(text);
}

// The bytes in the first `count` units of `text`, or in all of it.
size_t BytesOf(std::string_view text, int64_t count, bool in_characters) {
  if (!in_characters) return std::min<size_t>(count, text.size());
  size_t bytes = 0;
  for (; bytes < text.size(); ++bytes) {
    if (StartsCharacter(text[bytes]) && count-- == 0) break;
  }
  return bytes;
}

void LengthKernel(KernelContext& c) {
  MapStrings<int32_t>(c, [in_characters = CountsCharacters(c)](std::string_view text) {
    const int64_t length = LengthOf(text, in_characters);
    Check(length <= INT32_MAX, "the length {} does not fit int32", length);
    return static_cast<int32_t>(length);
  });
}

// A negative position counts from the end, and a negative length takes all the rest.
template <bool kInCharacters>
void Substrings(const void* const* in, uint32_t repeated, void* out, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const auto index = [&](int k) { return (repeated >> k & 1) != 0 ? 0 : i; };
    std::string_view text = static_cast<const TString*>(in[0])[index(0)].view();
    const int64_t position = static_cast<const int64_t*>(in[1])[index(1)];
    const int64_t wanted = static_cast<const int64_t*>(in[2])[index(2)];
    const int64_t length = LengthOf(text, kInCharacters);
    if (position < -length || position > length) {
      Fail(Code::kInvalidArgument, "pos {} is out of range for {}", position, Quoted(text));
    }
    text.remove_prefix(BytesOf(text, position < 0 ? position + length : position, kInCharacters));
    static_cast<TString*>(out)[i] =
        text.substr(0, BytesOf(text, wanted < 0 ? length : wanted, kInCharacters));
  }
}

void SubstrShape(ShapeContext& c) {
  c.SameShape(1, 2);
  BroadcastInputs(c);
}

void SubstrKernel(KernelContext& c) {
  const Tensor inputs[] = {c.input(0), Converted(c.input(1), DType::kInt64),
                           Converted(c.input(2), DType::kInt64)};
  const cpu::LoopFn loop = CountsCharacters(c) ? Substrings<true> : Substrings<false>;
  cpu::RunLoop({loop, cpu::LoopCost::kLibraryCall}, inputs, c.Allocate(0));
}

void CaseShape(ShapeContext& c) {
  const auto& encoding = c.attr<std::string>("encoding");
  Check(encoding.empty() || encoding == "utf-8", "encoding must be '' or 'utf-8', got '{}'",
        encoding);
  SameAsInput(c);
}

template <bool kToUpper>
void CaseKernel(KernelContext& c) {
  if (c.attr<std::string>("encoding").empty()) {
    MapStrings<TString>(c, [](std::string_view text) {
      constexpr char kFrom = kToUpper ? 'a' : 'A';
      std::string result(text);
      for (char& byte : result) {
        if (byte >= kFrom && byte < kFrom + 26) byte ^= 'a' ^ 'A';
      }
      return result;
    });
  } else {
    MapStrings<TString>(c, kToUpper ? Uppercase : Lowercase);
  }
}

}  // namespace

CAPSTAN_OP_FAMILY(Text) {
  ops.Add("StringLength(input: string) -> (output: int32) [unit: BYTE|UTF8_CHAR = 'BYTE']")
      .Shape(SameAsInput)
      .Kernel(LengthKernel)
      .NotDifferentiable();
  ops.Add(
         "Substr(input: string, pos: T, len: T) -> (output: string) "
         "[T: index, unit: BYTE|UTF8_CHAR = 'BYTE']")
      .Shape(SubstrShape)
      .Kernel(SubstrKernel)
      .NotDifferentiable();
  ops.Add("StringStrip(input: string) -> (output: string)")
      .Shape(SameAsInput)
      .Kernel([](KernelContext& c) { MapStrings<TString>(c, Stripped); })
      .NotDifferentiable();
  ops.Add("StringLower(input: string) -> (output: string) [encoding: string = '']")
      .Shape(CaseShape)
      .Kernel(CaseKernel<false>)
      .NotDifferentiable();
  ops.Add("StringUpper(input: string) -> (output: string) [encoding: string = '']")
      .Shape(CaseShape)
      .Kernel(CaseKernel<true>)
      .NotDifferentiable();
}

}  // namespace capstan
