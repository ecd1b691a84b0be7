#include "formats/tensorflow/message_types.h"

#include <google/protobuf/any.pb.h>
#include <google/protobuf/descriptor.h>
#include <google/protobuf/descriptor.pb.h>
#include <google/protobuf/duration.pb.h>
#include <google/protobuf/dynamic_message.h>
#include <google/protobuf/timestamp.pb.h>
#include <google/protobuf/util/json_util.h>
#include <google/protobuf/util/type_resolver.h>
#include <google/protobuf/util/type_resolver_util.h>
#include <google/protobuf/wrappers.pb.h>

#include <bit>

#include "core/error.h"
#include "formats/tensorflow/message.h"
#include "formats/tensorflow/schema.h"

namespace capstan {
namespace {

namespace pb = google::protobuf;

constexpr char kTypeUrlPrefix[] = "type.googleapis.com";

constexpr std::string_view kExampleTypes = R"(
  name: 'example.proto' package: 'tensorflow' syntax: 'proto3'
  message_type { name: 'BytesList'
    field { name: 'value' number: 1 label: LABEL_REPEATED type: TYPE_BYTES } }
  message_type { name: 'FloatList'
    field { name: 'value' number: 1 label: LABEL_REPEATED type: TYPE_FLOAT } }
  message_type { name: 'Int64List'
    field { name: 'value' number: 1 label: LABEL_REPEATED type: TYPE_INT64 } }
  message_type { name: 'Feature' oneof_decl { name: 'kind' }
    field { name: 'bytes_list' number: 1 type_name: 'BytesList' oneof_index: 0 }
    field { name: 'float_list' number: 2 type_name: 'FloatList' oneof_index: 0 }
    field { name: 'int64_list' number: 3 type_name: 'Int64List' oneof_index: 0 } }
  message_type { name: 'Features'
    field { name: 'feature' number: 1 label: LABEL_REPEATED type_name: 'FeatureEntry' }
    nested_type { name: 'FeatureEntry' options { map_entry: true }
      field { name: 'key' number: 1 type: TYPE_STRING }
      field { name: 'value' number: 2 type_name: 'Feature' } } }
  message_type { name: 'FeatureList'
    field { name: 'feature' number: 1 label: LABEL_REPEATED type_name: 'Feature' } }
  message_type { name: 'FeatureLists'
    field { name: 'feature_list' number: 1 label: LABEL_REPEATED type_name: 'FeatureListEntry' }
    nested_type { name: 'FeatureListEntry' options { map_entry: true }
      field { name: 'key' number: 1 type: TYPE_STRING }
      field { name: 'value' number: 2 type_name: 'FeatureList' } } }
  message_type { name: 'Example' field { name: 'features' number: 1 type_name: 'Features' } }
  message_type { name: 'SequenceExample'
    field { name: 'context' number: 1 type_name: 'Features' }
    field { name: 'feature_lists' number: 2 type_name: 'FeatureLists' } })";

// Protobuf logs a string that is not UTF-8, and has no way to hand that over instead.
struct Silence {
#if GOOGLE_PROTOBUF_VERSION < 4022000
  pb::LogSilencer silencer;
#endif
};

class FirstBuildError : public pb::DescriptorPool::ErrorCollector {
 public:
#if GOOGLE_PROTOBUF_VERSION >= 4022000
  void RecordError(absl::string_view /*file*/, absl::string_view element,
                   const pb::Message* /*def*/, ErrorLocation /*location*/,
                   absl::string_view message) override {
#else
  void AddError(const std::string& /*file*/, const std::string& element, const pb::Message* /*def*/,
                ErrorLocation /*location*/, const std::string& message) override {
#endif
    if (text.empty()) text = std::string(element) + ": " + std::string(message);
  }

  std::string text;
};

uint64_t DefaultBitsOf(const pb::FieldDescriptor& field) {
  switch (field.cpp_type()) {
    case pb::FieldDescriptor::CPPTYPE_INT32:
      return field.default_value_int32();
    case pb::FieldDescriptor::CPPTYPE_INT64:
      return field.default_value_int64();
    case pb::FieldDescriptor::CPPTYPE_UINT32:
      return field.default_value_uint32();
    case pb::FieldDescriptor::CPPTYPE_UINT64:
      return field.default_value_uint64();
    case pb::FieldDescriptor::CPPTYPE_DOUBLE:
      return std::bit_cast<uint64_t>(field.default_value_double());
    case pb::FieldDescriptor::CPPTYPE_FLOAT:
      return std::bit_cast<uint32_t>(field.default_value_float());
    case pb::FieldDescriptor::CPPTYPE_BOOL:
      return field.default_value_bool() ? 1 : 0;
    case pb::FieldDescriptor::CPPTYPE_ENUM:
      return field.default_value_enum()->number();
    default:
      return 0;
  }
}

}  // namespace

struct MessageTypes::State {
  explicit State(bool built_in) : is_built_in(built_in) {}

  void Add(const pb::FileDescriptorProto& file) {
    FirstBuildError error;
    const bool is_built = pool.BuildFileCollectingErrors(file, &error) != nullptr;
    Check(is_built, "the descriptors of '{}' are invalid: {}", file.name(), error.text);
  }

  void AddAll(std::string_view descriptors) {
    [[maybe_unused]] const Silence silence;
    pb::FileDescriptorSet files;
    ParseMessage(descriptors, files);
    for (const pb::FileDescriptorProto& file : files.file()) Add(file);
  }

  const pb::Descriptor& Find(const std::string& type) const {
    constexpr std::string_view kPackage = "tensorflow.";
    const pb::Descriptor* found = pool.FindMessageTypeByName(type);
    if (found == nullptr && is_built_in && type.starts_with(kPackage)) {
      found = pool.FindMessageTypeByName("capstan.proto." + type.substr(kPackage.size()));
    }
    Check(found != nullptr, "there is no descriptor for the message type '{}'{}", type, Advice());
    return *found;
  }

  const char* Advice() const {
    return is_built_in ? " among the built-in ones: give descriptor_source" : "";
  }

  std::unique_ptr<pb::Message> NewMessage(const std::string& type) {
    return std::unique_ptr<pb::Message>(factory.GetPrototype(&Find(type))->New());
  }

  const bool is_built_in;
  pb::DescriptorPool pool;
  pb::DynamicMessageFactory factory{&pool};
  const std::unique_ptr<pb::util::TypeResolver> resolver{
      pb::util::NewTypeResolverForDescriptorPool(kTypeUrlPrefix, &pool)};
};

MessageTypes::MessageTypes(bool is_built_in) : state_(std::make_unique<State>(is_built_in)) {}

MessageTypes::~MessageTypes() = default;

Ref<MessageTypes> MessageTypes::BuiltIn() {
  // Never destroyed: another thread may be parsing while the process exits.
  static const auto* const shared = [] {
    const Ref<MessageTypes> types(new MessageTypes(true));
    pb::FileDescriptorProto file;
    ParseReflectedText(kExampleTypes, file);
    types->state_->Add(file);
    for (const pb::Descriptor* known : {pb::Any::descriptor(), pb::Duration::descriptor(),
                                        pb::Timestamp::descriptor(), pb::BoolValue::descriptor()}) {
      file.Clear();
      known->file()->CopyTo(&file);
      types->state_->Add(file);
    }
    types->state_->AddAll(OwnSchema());
    return new Ref<MessageTypes>(types);
  }();
  return *shared;
}

Ref<MessageTypes> MessageTypes::Parse(std::string_view descriptors) {
  Ref<MessageTypes> types(new MessageTypes(false));
  types->state_->AddAll(descriptors);
  return types;
}

MessageField MessageTypes::FieldOf(const std::string& type, const std::string& name) const {
  const pb::Descriptor& message = state_->Find(type);
  const pb::FieldDescriptor* field = message.FindFieldByName(name);
  if (field == nullptr) field = state_->pool.FindExtensionByName(name);
  Check(field != nullptr && field->containing_type() == &message,
        "there is no descriptor for the field '{}' of {}{}", name, type, state_->Advice());
  const bool is_text = field->cpp_type() == pb::FieldDescriptor::CPPTYPE_STRING;
  return {.number = static_cast<uint32_t>(field->number()),
          .type = static_cast<MessageField::Type>(field->type()),
          .type_name = std::string(field->type_name()),
          .is_repeated = field->is_repeated(),
          .is_packed = field->is_packed(),
          .default_bits = DefaultBitsOf(*field),
          .default_text = is_text ? std::string(field->default_value_string()) : ""};
}

std::string MessageTypes::Normalized(const std::string& type, std::string_view bytes) const {
  [[maybe_unused]] const Silence silence;
  const std::unique_ptr<pb::Message> message = state_->NewMessage(type);
  ParseMessage(bytes, *message);
  return Serialize(*message);
}

std::string MessageTypes::FromText(const std::string& type, std::string_view text) const {
  [[maybe_unused]] const Silence silence;
  const std::unique_ptr<pb::Message> message = state_->NewMessage(type);
  ParseReflectedText(text, *message);
  return Serialize(*message);
}

std::string MessageTypes::FromJson(const std::string& type, std::string_view json) const {
  Check(json.size() <= kMaxMessageBytes, "{} bytes of JSON are above the limit of 2 GiB",
        json.size());
  [[maybe_unused]] const Silence silence;
  std::string bytes;
  const auto status = pb::util::JsonToBinaryString(state_->resolver.get(),
                                                   fmt::format("{}/{}", kTypeUrlPrefix, type),
                                                   std::string(json), &bytes);
  Check(status.ok(), "the text is not the JSON of a {}: {}", type, std::string(status.message()));
  return bytes;
}

}  // namespace capstan
