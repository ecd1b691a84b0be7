#include "formats/tensorflow/message.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/descriptor.pb.h>
#include <google/protobuf/dynamic_message.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>

#include <memory>
#include <tuple>

#include "core/error.h"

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

}  // namespace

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

void ParseTextMessage(std::string_view text, pb::MessageLite& message) {
  Check(text.size() <= kMaxMessageBytes, "{} bytes of text are above the limit of 2 GiB",
        text.size());
  pb::FileDescriptorSet files;
  ParseMessage({reinterpret_cast<const char*>(kSchema), sizeof(kSchema)}, files);
  pb::DescriptorPool pool;
  for (const pb::FileDescriptorProto& file : files.file()) pool.BuildFile(file);
  pb::DynamicMessageFactory factory(&pool);
  const std::unique_ptr<pb::Message> parsed(
      factory.GetPrototype(pool.FindMessageTypeByName(message.GetTypeName()))->New());

  FirstError error;
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(kMaxNesting);
  pb::io::ArrayInputStream stream(text.data(), static_cast<int>(text.size()));
  if (!parser.Parse(&stream, parsed.get())) {
    Fail(Code::kInvalidArgument, "the text is not a valid {}: {}", ShortTypeName(message),
         error.text);
  }
  ParseMessage(Serialize(*parsed), message);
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
