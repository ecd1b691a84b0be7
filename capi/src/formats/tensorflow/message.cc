#include "formats/tensorflow/message.h"

#include <google/protobuf/any.pb.h>
#include <google/protobuf/descriptor.h>
#include <google/protobuf/descriptor.pb.h>
#include <google/protobuf/dynamic_message.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>

#include <memory>
#include <optional>
#include <tuple>

#include "core/error.h"
#include "formats/tensorflow/schema.h"

namespace capstan {
namespace {

namespace pb = google::protobuf;

// The binary parser's limit. The text parser has none by default.
constexpr int kMaxNesting = 100;

constexpr unsigned char kSchema[] = {
#include "proto/schema.inc"
};

std::string ShortTypeName(const pb::MessageLite& message) {
  const std::string name(message.GetTypeName());
  return name.substr(name.rfind('.') + 1);
}

// Without a collector, the text parser logs its errors and warnings.
class FirstError : public pb::io::ErrorCollector {
 public:
#if GOOGLE_PROTOBUF_VERSION >= 4022000
  void RecordError(int line, int /*column*/, absl::string_view message) override {
#else
  void AddError(int line, int /*column*/, const std::string& message) override {
#endif
    if (text.empty()) text = fmt::format("line {}: {}", line + 1, std::string(message));
  }

  std::string text;
};

// The text parser expands only protobuf's own Any.
void UseStandardAny(pb::DescriptorProto& message) {
  for (pb::FieldDescriptorProto& field : *message.mutable_field()) {
    if (field.type_name() == ".capstan.proto.Any") field.set_type_name(".google.protobuf.Any");
  }
  for (pb::DescriptorProto& nested : *message.mutable_nested_type()) UseStandardAny(nested);
}

void BuildSchema(pb::DescriptorPool& pool) {
  pb::FileDescriptorProto any;
  pb::Any::descriptor()->file()->CopyTo(&any);
  // Otherwise protobuf would log each type_url that is not UTF-8.
  any.set_syntax("proto2");
  pool.BuildFile(any);
  pb::FileDescriptorSet files;
  ParseMessage(OwnSchema(), files);
  for (pb::FileDescriptorProto& file : *files.mutable_file()) {
    file.add_dependency(any.name());
    for (pb::DescriptorProto& message : *file.mutable_message_type()) UseStandardAny(message);
    pool.BuildFile(file);
  }
}

// Takes our message for TensorFlow's of the same name, and one with no fields for any other.
class OwnTypes : public pb::TextFormat::Finder {
 public:
  const pb::Descriptor* FindAnyType(const pb::Message& message, const std::string& /*prefix*/,
                                    const std::string& name) const override {
    constexpr std::string_view kPackage = "tensorflow.";
    const pb::DescriptorPool& pool = *message.GetDescriptor()->file()->pool();
    const pb::Descriptor* own =
        name.starts_with(kPackage)
            ? pool.FindMessageTypeByName("capstan.proto." + name.substr(kPackage.size()))
            : nullptr;
    return own != nullptr ? own : pool.FindMessageTypeByName("capstan.proto.StructuredValue.None");
  }
};

// Returns the first error, or nothing.
std::optional<std::string> RunTextParser(pb::TextFormat::Parser& parser, std::string_view text,
                                         pb::Message& message) {
  Check(text.size() <= kMaxMessageBytes, "{} bytes of text are above the limit of 2 GiB",
        text.size());
  FirstError error;
  parser.RecordErrorsTo(&error);
  parser.SetRecursionLimit(kMaxNesting);
  pb::io::ArrayInputStream stream(text.data(), static_cast<int>(text.size()));
  return parser.Parse(&stream, &message) ? std::nullopt : std::optional(error.text);
}

}  // namespace

std::string_view OwnSchema() { return {reinterpret_cast<const char*>(kSchema), sizeof(kSchema)}; }

void ParseReflectedText(std::string_view text, pb::Message& message) {
  pb::TextFormat::Parser parser;
  if (const std::optional<std::string> error = RunTextParser(parser, text, message)) {
    Fail(Code::kInvalidArgument, "the text is not a valid {}: {}", ShortTypeName(message), *error);
  }
}

bool TryParseMessage(std::string_view bytes, pb::MessageLite& message) {
  return bytes.size() <= kMaxMessageBytes &&
         message.ParsePartialFromArray(bytes.empty() ? "" : bytes.data(),
                                       static_cast<int>(bytes.size()));
}

void ParseMessage(std::string_view bytes, pb::MessageLite& message) {
  if (TryParseMessage(bytes, message)) return;
  Fail(Code::kInvalidArgument, "the {} bytes are not a valid {}", bytes.size(),
       ShortTypeName(message));
}

bool ParseTextMessage(std::string_view text, pb::MessageLite& message) {
  pb::DescriptorPool pool;
  BuildSchema(pool);
  pb::DynamicMessageFactory factory(&pool);
  const std::unique_ptr<pb::Message> parsed(
      factory.GetPrototype(pool.FindMessageTypeByName(message.GetTypeName()))->New());

  const OwnTypes types;
  std::optional<std::string> error;
  for (const bool is_whole : {true, false}) {
    pb::TextFormat::Parser parser;
    parser.SetFinder(&types);
    parser.AllowUnknownField(!is_whole);
    error = RunTextParser(parser, text, *parsed);
    if (error) continue;
    ParseMessage(Serialize(*parsed), message);
    return is_whole;
  }
  Fail(Code::kInvalidArgument, "the text is not a valid {}: {}", ShortTypeName(message), *error);
}

std::string Serialize(const pb::MessageLite& message) {
  const size_t size = message.ByteSizeLong();
  if (size > kMaxMessageBytes) {
    Fail(Code::kInvalidArgument, "a {} of {} bytes is above the limit of 2 GiB",
         ShortTypeName(message), size);
  }
  std::string bytes(size, '\0');
  std::ignore = message.SerializeWithCachedSizesToArray(reinterpret_cast<uint8_t*>(bytes.data()));
  return bytes;
}

}  // namespace capstan
