// Strings that hold other bytes: raw numbers, base64, compressed data and serialized tensors.

#include <algorithm>
#include <array>
#include <cstring>

#include "formats/files/compression.h"
#include "formats/tensorflow/message.h"
#include "formats/tensorflow/tensor_proto.h"
#include "ops/string/string_op.h"
#include "platform/memory.h"

namespace capstan {
namespace {

// Each string becomes `width` bytes of the output, cut or padded with zeros.
void CopyAsNumbers(KernelContext& c, int64_t width) {
  const Tensor& input = c.input(0);
  const DType dtype = c.output_dtype(0);
  const auto size = static_cast<int64_t>(SizeOf(dtype));
  Check(width % size == 0, "{} bytes are not a whole number of {}, which has {}", width, dtype,
        size);
  const Tensor& output = c.Allocate(0, input.shape().Concat({width / size}));
  const size_t swapped = c.attr<bool>("little_endian") ? 1 : SizeOf(RealPartOf(dtype));
  cpu::ParallelFor(input.size(), 20 + width / 4, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      char* const row = output.data<char>() + i * width;
      std::fill(row + input.data<TString>()[i].view().copy(row, width), row + width, 0);
      for (char* at = row; swapped > 1 && at < row + width; at += swapped) {
        std::reverse(at, at + swapped);
      }
      if (dtype != DType::kBool) continue;
      for (char& byte : std::span(row, width)) byte = byte != 0 ? 1 : 0;
    }
  });
}

void RawKernel(KernelContext& c) {
  const std::span<const TString> strings = c.input(0).elements<TString>();
  const size_t width = strings.empty() ? 0 : strings[0].view().size();
  for (size_t i = 0; i < strings.size(); ++i) {
    Check(strings[i].view().size() == width,
          "the strings must have one length, but the first has {} bytes and number {} has {}",
          width, i, strings[i].view().size());
  }
  CopyAsNumbers(c, static_cast<int64_t>(width));
}

void PaddedRawShape(ShapeContext& c) {
  c.WithRank(1, 0);
  const std::optional<int64_t> length = c.KnownInt(1);
  Check(length.value_or(1) > 0, "fixed_length must be positive, got {}", length.value_or(1));
  const auto size = static_cast<int64_t>(SizeOf(c.output_dtype(0)));
  c.SetShape(0, c.shape(0).Concat({length ? *length / size : kUnknownDim}));
}

// The web-safe alphabet.
constexpr std::string_view kBase64Digits =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

std::string ToBase64(std::string_view bytes, bool pads) {
  std::string text((bytes.size() * 4 + 2) / 3, '\0');
  char* out = text.data();
  uint32_t bits = 0;
  int count = 0;
  for (const char byte : bytes) {
    bits = bits << 8 | static_cast<uint8_t>(byte);
    for (count += 8; count >= 6; count -= 6) *out++ = kBase64Digits[bits >> (count - 6) & 63];
  }
  if (count > 0) *out = kBase64Digits[bits << (6 - count) & 63];
  if (pads) text.append((4 - text.size() % 4) % 4, '=');
  return text;
}

std::string FromBase64(std::string_view text) {
  static constexpr auto kValues = [] {
    std::array<uint8_t, 256> values = {};
    values.fill(UINT8_MAX);
    for (uint8_t i = 0; i < 64; ++i) values[kBase64Digits[i]] = i;
    return values;
  }();
  if (text.size() % 4 == 0 && text.ends_with('=')) text.remove_suffix(text.ends_with("==") ? 2 : 1);
  std::string bytes(text.size() * 3 / 4, '\0');
  char* out = bytes.data();
  uint32_t bits = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const uint8_t value = kValues[static_cast<uint8_t>(text[i])];
    if (value == UINT8_MAX) {
      Fail(Code::kInvalidArgument,
           "byte {} is {}, which is no digit of web-safe base64: that has '-' and '_' for '+' and "
           "'/', and no line ends",
           i, Quoted(text.substr(i, 1)));
    }
    bits = bits << 6 | value;
    if (i % 4 != 0) *out++ = static_cast<char>(bits >> (6 - 2 * (i % 4)));
  }
  Check(text.size() % 4 != 1, "base64 of {} digits is cut short", text.size());
  return bytes;
}

void DecompressKernel(KernelContext& c) {
  const Compression compression = ParseCompression(c.attr<std::string>("compression_type"));
  if (compression == Compression::kNone) return c.SetOutput(0, c.input(0));
  // For all of the strings, or many small bombs would do what one large one cannot.
  size_t room = std::min(MemoryLimit() / 4, size_t{1} << 30);
  auto* out = c.Allocate(0).data<TString>();
  for (const TString& text : c.input(0).elements<TString>()) {
    if (!text.view().empty()) *out = Inflated(text.view(), compression, room);
    room -= out++->view().size();
  }
}

void ParseTensorKernel(KernelContext& c) {
  proto::TensorProto message;
  ParseMessage(c.input(0).ToStringView(), message);
  const DType dtype = FromProto(message.dtype());
  Check(dtype == c.output_dtype(0), "the serialized tensor is {}, but out_type is {}", dtype,
        c.output_dtype(0));
  FillBudget budget;
  const Tensor tensor = FromProto(message, budget);
  // Zeros are free to a constant, which maps them, but not to whatever reads this tensor.
  if (tensor.bytes() > FillBudget::kLimit &&
      tensor.size() > std::ssize(c.input(0).ToStringView())) {
    Fail(Code::kResourceExhausted, "{} bytes claim to hold {}, which is above the limit of {} MiB",
         c.input(0).ToStringView().size(), tensor, FillBudget::kLimit >> 20);
  }
  c.SetOutput(0, tensor);
}

// The same bytes as TensorFlow's, which never shortens a tensor of numbers.
void SerializeTensorKernel(KernelContext& c) {
  const Tensor& tensor = c.input(0);
  proto::TensorProto message;
  if (kPlain.Contains(tensor.dtype())) {
    message.set_dtype(ToProto(tensor.dtype()));
    ToProto(tensor.shape(), message.mutable_tensor_shape());
    if (tensor.size() > 0) message.set_tensor_content(tensor.data<char>(), tensor.bytes());
  } else {
    ToProto(tensor, &message);
  }
  c.SetOutput(0, Tensor::OfString(Serialize(message)));
}

}  // namespace

CAPSTAN_OP_FAMILY(EncodedBytes) {
  ops.Add(
         "DecodeRaw(bytes: string) -> (output: out_type) "
         "[out_type: inexact|signed|uint8|uint16|bool, little_endian: bool = true]")
      .Shape([](ShapeContext& c) { c.SetShape(0, c.shape(0).Concat({kUnknownDim})); })
      .Kernel(RawKernel)
      .NotDifferentiable();
  ops.Add(
         "DecodePaddedRaw(input_bytes: string, fixed_length: int32) -> (output: out_type) "
         "[out_type: floating|signed|uint8|uint16, little_endian: bool = true]")
      .Shape(PaddedRawShape)
      .Kernel([](KernelContext& c) { CopyAsNumbers(c, c.input(1).ToInt()); })
      .NotDifferentiable();
  ops.Add("EncodeBase64(input: string) -> (output: string) [pad: bool = false]")
      .Shape(SameAsInput)
      .Kernel([](KernelContext& c) {
        MapStrings<TString>(c, [pads = c.attr<bool>("pad")](std::string_view text) {
          return ToBase64(text, pads);
        });
      })
      .NotDifferentiable();
  ops.Add("DecodeBase64(input: string) -> (output: string)")
      .Shape(SameAsInput)
      .Kernel([](KernelContext& c) { MapStrings<TString>(c, FromBase64); })
      .NotDifferentiable();
  ops.Add("DecodeCompressed(bytes: string) -> (output: string) [compression_type: string = '']")
      .Shape(SameAsInput)
      .Kernel(DecompressKernel)
      .NotDifferentiable();
  ops.Add("ParseTensor(serialized: string) -> (output: out_type) [out_type: type]")
      .Shape([](ShapeContext& c) { c.WithRank(0, 0); })
      .Kernel(ParseTensorKernel)
      .NotDifferentiable();
  ops.Add("SerializeTensor(tensor: T) -> (serialized: string) [T: type]")
      .Shape(ScalarOutputs)
      .Kernel(SerializeTensorKernel)
      .NotDifferentiable();
}

}  // namespace capstan
