#pragma once

#include <google/protobuf/message_lite.h>

#include <string>
#include <string_view>

// Reading and writing messages. These check first whatever protobuf would log to stderr.

namespace capstan {

// Protobuf's own limit on a message.
inline constexpr size_t kMaxMessageBytes = 0x7fffffff;

bool TryParseMessage(std::string_view bytes, google::protobuf::MessageLite& message);
// Fails with kInvalidArgument, naming the message's type.
void ParseMessage(std::string_view bytes, google::protobuf::MessageLite& message);
// The same for the text format. Returns false if it dropped fields that our messages lack.
bool ParseTextMessage(std::string_view text, google::protobuf::MessageLite& message);
std::string Serialize(const google::protobuf::MessageLite& message);

// The value under `key` in a map field, or null. As in a real map, the last duplicate wins.
template <typename Entries, typename Key>
auto FindEntry(const Entries& entries, const Key& key) -> decltype(&entries.begin()->value()) {
  for (int i = entries.size() - 1; i >= 0; --i) {
    if (entries[i].key() == key) return &entries[i].value();
  }
  return nullptr;
}

template <typename Entries, typename Key>
void EraseEntry(Entries* entries, const Key& key) {
  for (int i = entries->size() - 1; i >= 0; --i) {
    if ((*entries)[i].key() == key) entries->DeleteSubrange(i, 1);
  }
}

// Appends `key` to a map field, and returns its value to fill in.
template <typename Entries, typename Key>
auto& AddEntry(Entries* entries, const Key& key) {
  auto* entry = entries->Add();
  entry->set_key(key);
  return *entry->mutable_value();
}

}  // namespace capstan
