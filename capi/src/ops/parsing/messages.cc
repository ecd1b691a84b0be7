// Protocol buffers of any type to tensors of their fields, and back.

#include <algorithm>
#include <cstring>
#include <numeric>
#include <vector>

#include "formats/files/file.h"
#include "formats/tensorflow/message.h"
#include "formats/tensorflow/message_types.h"
#include "formats/tensorflow/wire.h"
#include "ops/string/string_op.h"
#include "runtime/context.h"

namespace capstan {
namespace {

using FieldType = MessageField::Type;

struct FieldTraits {
  WireType wire;
  DType dtype;  // Its own. One of 32 bits may also be given as its kin of 64.
};

FieldTraits TraitsOf(FieldType type) {
  using enum WireType;
  constexpr FieldTraits kTraits[] = {
      {kFixed64, DType::kFloat64}, {kFixed32, DType::kFloat32}, {kVarint, DType::kInt64},
      {kVarint, DType::kUInt64},   {kVarint, DType::kInt32},    {kFixed64, DType::kUInt64},
      {kFixed32, DType::kUInt32},  {kVarint, DType::kBool},     {kBytes, DType::kString},
      {kGroup, DType::kString},    {kBytes, DType::kString},    {kBytes, DType::kString},
      {kVarint, DType::kUInt32},   {kVarint, DType::kInt32},    {kFixed32, DType::kInt32},
      {kFixed64, DType::kInt64},   {kVarint, DType::kInt32},    {kVarint, DType::kInt64}};
  return kTraits[static_cast<int>(type) - 1];
}

bool IsZigZag(FieldType type) { return type == FieldType::kSInt32 || type == FieldType::kSInt64; }

void RequireFittingDType(const MessageField& field, const std::string& name, DType dtype) {
  const DType own = TraitsOf(field.type).dtype;
  const bool is_wider = (own == DType::kFloat32 && dtype == DType::kFloat64) ||
                        (own == DType::kUInt32 && dtype == DType::kUInt64) ||
                        (own == DType::kInt32 && dtype == DType::kInt64);
  Check(dtype == own || is_wider, "the field '{}' is of type {}, so its values cannot be {}", name,
        field.type_name, dtype);
}

Ref<MessageTypes> TypesFor(const KernelContext& c) {
  constexpr std::string_view kInline = "bytes://";
  const auto& source = c.attr<std::string>("descriptor_source");
  if (source.empty() || source == "local://") return MessageTypes::BuiltIn();
  std::string from_file;
  if (!source.starts_with(kInline)) {
    from_file = std::string(kInline) + File::Open(LocalPath(source)).ReadAll(kMaxMessageBytes);
  }
  const std::string_view key = from_file.empty() ? source : from_file;
  Ref<Object> types = c.context().caches.Find(key);
  if (!types)
    types = c.context().caches.Insert(key, MessageTypes::Parse(key.substr(kInline.size())));
  return static_cast<MessageTypes*>(types.get());
}

// The fields that the attrs name, each of which must take dtype_of(its index).
template <typename DTypeOf>
std::vector<MessageField> NamedFields(const KernelContext& c, const MessageTypes& types,
                                      const DTypeOf& dtype_of) {
  std::vector<MessageField> fields;
  for (const std::string& name : c.attr<std::vector<std::string>>("field_names")) {
    fields.push_back(types.FieldOf(c.attr<std::string>("message_type"), name));
    RequireFittingDType(fields.back(), name, dtype_of(static_cast<int>(fields.size()) - 1));
  }
  return fields;
}

// One field of a batch of messages.
class DecodedField {
 public:
  explicit DecodedField(const MessageField& field) : field_(field), traits_(TraitsOf(field.type)) {}

  // Protobuf skips a field of the wrong wire type too.
  void Add(WireField wire) {
    if (wire.type == traits_.wire) return AddValue(wire);
    if (wire.type != WireType::kBytes || traits_.dtype == DType::kString) return;
    while (!wire.bytes.empty()) AddValue({.bits = TakeBits(wire.bytes, traits_.wire)});
  }

  // Returns how many values the message has had.
  int32_t EndMessage() {
    const int64_t count = size() - splits_.back();
    Check(count <= INT32_MAX, "a field has {} values, which is too many for int32", count);
    splits_.push_back(size());
    widest_ = std::max(widest_, count);
    return static_cast<int32_t>(count);
  }

  Tensor ToTensor(const Shape& batch) const {
    Tensor values = Tensor::Allocate(traits_.dtype, batch.Concat({widest_}));
    const size_t bytes = SizeOf(traits_.dtype);
    for (int64_t i = 0; i < values.size(); ++i) {
      const int64_t at = splits_[i / widest_] + i % widest_;
      const bool is_given = at < splits_[i / widest_ + 1];
      if (traits_.dtype == DType::kString) {
        values.data<TString>()[i] = is_given ? texts_[at] : std::string_view(field_.default_text);
      } else {
        std::memcpy(values.data<char>() + i * bytes, is_given ? &bits_[at] : &field_.default_bits,
                    bytes);
      }
    }
    return values;
  }

 private:
  int64_t size() const { return std::ssize(texts_) + std::ssize(bits_); }

  void AddValue(const WireField& wire) {
    const bool replaces = !field_.is_repeated && size() > splits_.back();
    if (traits_.dtype == DType::kString) {
      (replaces ? texts_.back() : texts_.emplace_back()) = wire.bytes;
      return;
    }
    uint64_t bits = field_.type == FieldType::kSInt32 ? wire.bits & UINT32_MAX : wire.bits;
    if (IsZigZag(field_.type)) bits = bits >> 1 ^ (0 - (bits & 1));
    if (field_.type == FieldType::kBool) bits = bits != 0 ? 1 : 0;
    (replaces ? bits_.back() : bits_.emplace_back()) = bits;
  }

  const MessageField& field_;
  FieldTraits traits_;
  std::vector<uint64_t> bits_;
  std::vector<std::string_view> texts_;
  std::vector<int64_t> splits_ = {0};
  int64_t widest_ = 1;
};

void DecodeProtoShape(ShapeContext& c) {
  const int64_t count = c.op().attr("field_names").length();
  Check(count == c.num_outputs() - 1, "there are {} field_names, but {} output_types", count,
        c.num_outputs() - 1);
  const auto& format = c.attr<std::string>("message_format");
  Check(format == "binary" || format == "text",
        "message_format must be 'binary' or 'text', got '{}'", format);
  for (int i = 0; i <= count; ++i) c.SetShape(i, c.shape(0).Concat({i == 0 ? count : kUnknownDim}));
}

void DecodeProtoKernel(KernelContext& c) {
  const Ref<MessageTypes> types = TypesFor(c);
  const auto& type = c.attr<std::string>("message_type");
  const std::vector<MessageField> fields =
      NamedFields(c, *types, [&](int i) { return c.output_dtype(i + 1); });
  std::vector<DecodedField> decoded(fields.begin(), fields.end());
  const bool is_text = c.attr<std::string>("message_format") == "text";
  const bool converts = is_text || c.attr<bool>("sanitize");
  std::vector<std::string> converted(converts ? c.input(0).size() : 0);
  auto* sizes = c.Allocate(0).data<int32_t>();
  for (int64_t i = 0; i < c.input(0).size(); ++i) {
    try {
      std::string_view rest = c.input(0).data<TString>()[i].view();
      if (converts) {
        rest = converted[i] = is_text ? types->FromText(type, rest) : types->Normalized(type, rest);
      }
      while (!rest.empty()) {
        const WireField wire = TakeField(rest);
        for (size_t k = 0; k < fields.size(); ++k) {
          if (fields[k].number == wire.number) decoded[k].Add(wire);
        }
      }
    } catch (const Error& error) {
      Fail(Code::kDataLoss, "message {}: {}", i, error.what());
    }
    for (DecodedField& field : decoded) *sizes++ = field.EndMessage();
  }
  for (int k = 0; k < std::ssize(decoded); ++k) {
    c.SetOutput(k + 1, Converted(decoded[k].ToTensor(c.shape(0)), c.output_dtype(k + 1)));
  }
}

void EncodeProtoShape(ShapeContext& c) {
  const int64_t count = c.op().attr("field_names").length();
  Check(count == c.num_inputs() - 1 && DimsAgree(c.WithRankAtLeast(0, 1)[-1], count),
        "there are {} field_names, but {} values, and sizes is {}", count, c.num_inputs() - 1,
        c.input(0));
  Shape batch = Shape::Unknown();
  for (int i = 0; i <= count; ++i) {
    const std::optional<Shape> merged = Merge(batch, c.WithRankAtLeast(i, 1).Slice(0, -1));
    Check(merged.has_value(), "values[{}] is {}, but the batch is {}", i - 1, c.input(i), batch);
    batch = *merged;
  }
  c.SetShape(0, batch);
}

// `values` is of the field's own dtype.
uint64_t WireBitsOf(const Tensor& values, int64_t i, FieldType type) {
  uint64_t bits = 0;
  const size_t size = SizeOf(values.dtype());
  std::memcpy(&bits, values.data<char>() + i * size, size);
  if (values.dtype() == DType::kInt32) bits = static_cast<uint64_t>(values.data<int32_t>()[i]);
  return IsZigZag(type) ? bits << 1 ^ (0 - (bits >> 63)) : bits;
}

void AppendValues(const MessageField& field, const Tensor& values, int64_t first, int64_t count,
                  std::string& out) {
  const WireType wire = TraitsOf(field.type).wire;
  std::string packed;
  for (int64_t i = first; i < first + count; ++i) {
    if (values.dtype() == DType::kString) {
      AppendField({field.number, wire, 0, values.data<TString>()[i].view()}, out);
    } else if (field.is_packed) {
      AppendBits(WireBitsOf(values, i, field.type), wire, packed);
    } else {
      AppendField({field.number, wire, WireBitsOf(values, i, field.type)}, out);
    }
  }
  if (!packed.empty()) AppendField({field.number, WireType::kBytes, 0, packed}, out);
}

void EncodeProtoKernel(KernelContext& c) {
  const std::vector<MessageField> fields =
      NamedFields(c, *TypesFor(c), [&](int i) { return c.input(i + 1).dtype(); });
  std::vector<int> order(fields.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int k) { return std::pair(fields[k].number, k); });
  Tensors values;
  for (int k = 0; k < std::ssize(fields); ++k) {
    values.push_back(Converted(c.input(k + 1), TraitsOf(fields[k].type).dtype));
  }
  const Tensor& output = c.Allocate(0);
  std::string message;
  for (int64_t i = 0; i < output.size(); ++i) {
    message.clear();
    for (const int k : order) {
      const int64_t count = c.input(0).data<int32_t>()[i * fields.size() + k];
      const int64_t width = values[k].dim(-1);
      Check(count >= 0 && count <= width, "sizes asks for {} of the {} values of field {}", count,
            width, k);
      AppendValues(fields[k], values[k], i * width, count, message);
    }
    output.data<TString>()[i] = message;
  }
}

}  // namespace

CAPSTAN_OP_FAMILY(Messages) {
  ops.Add(
         "DecodeProtoV2(bytes: string) -> (sizes: int32, values: output_types) "
         "[message_type: string, field_names: list(string), output_types: list(type) >= 0, "
         "descriptor_source: string = 'local://', message_format: string = 'binary', "
         "sanitize: bool = false]")
      .Shape(DecodeProtoShape)
      .Kernel(DecodeProtoKernel)
      .NotDifferentiable();
  ops.Add(
         "EncodeProto(sizes: int32, values: Tinput_types) -> (bytes: string) "
         "[field_names: list(string), message_type: string, "
         "descriptor_source: string = 'local://', Tinput_types: list(type) >= 1]")
      .Shape(EncodeProtoShape)
      .Kernel(EncodeProtoKernel)
      .NotDifferentiable();
  ops.Add("DecodeJSONExample(json_examples: string) -> (binary_examples: string)")
      .Shape(SameAsInput)
      .Kernel([](KernelContext& c) {
        MapStrings<TString>(c, [types = MessageTypes::BuiltIn()](std::string_view json) {
          return types->FromJson("tensorflow.Example", json);
        });
      })
      .NotDifferentiable();
}

}  // namespace capstan
