#pragma once

#include <string>
#include <string_view>

namespace google::protobuf {
class Message;
}

// What message.cc shares with the code that works on messages by reflection.

namespace capstan {

// The FileDescriptorSet of our own messages.
std::string_view OwnSchema();

// Fails with the line and the reason.
void ParseReflectedText(std::string_view text, google::protobuf::Message& message);

}  // namespace capstan
