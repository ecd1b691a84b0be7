#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "core/ref.h"

namespace capstan {

// What it takes to read and write one field of a message.
struct MessageField {
  // The values are FieldDescriptorProto.Type's.
  enum class Type : uint8_t {
    kDouble = 1,
    kFloat,
    kInt64,
    kUInt64,
    kInt32,
    kFixed64,
    kFixed32,
    kBool,
    kString,
    kGroup,
    kMessage,
    kBytes,
    kUInt32,
    kEnum,
    kSFixed32,
    kSFixed64,
    kSInt32,
    kSInt64,
  };

  uint32_t number = 0;
  Type type = Type::kBytes;
  std::string type_name;
  bool is_repeated = false;
  bool is_packed = false;
  uint64_t default_bits = 0;  // A float's or a double's own, or else the integer.
  std::string default_text;
};

// Message types that are known only when the program runs. Safe on any thread.
class MessageTypes final : public Object {
 public:
  // Example, SequenceExample and their parts, the TensorFlow messages that we read and write, and
  // protobuf's well-known ones.
  static Ref<MessageTypes> BuiltIn();
  // From a serialized FileDescriptorSet.
  static Ref<MessageTypes> Parse(std::string_view descriptors);
  ~MessageTypes() override;

  // An extension goes by its full name.
  MessageField FieldOf(const std::string& type, const std::string& name) const;

  // Each gives the binary form. The first merges what a concatenation of messages repeats.
  std::string Normalized(const std::string& type, std::string_view bytes) const;
  std::string FromText(const std::string& type, std::string_view text) const;
  std::string FromJson(const std::string& type, std::string_view json) const;

 private:
  struct State;

  explicit MessageTypes(bool is_built_in);

  std::unique_ptr<State> state_;
};

}  // namespace capstan
