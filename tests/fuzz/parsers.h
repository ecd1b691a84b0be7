#pragma once

#include <string_view>

// The targets for the parsers of tf.io and tf.strings.

namespace capstan::fuzz {

void ParseExamples(std::string_view input);
void ParseJson(std::string_view input);
void ParseCsv(std::string_view input);
void ParseProto(std::string_view input);
void ParseEncoded(std::string_view input);

}  // namespace capstan::fuzz
