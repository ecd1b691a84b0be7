#include <cstdio>
#include <memory>

#include "core/log.h"
#include "formats/files/file.h"
#include "ops/op_family.h"

namespace capstan {
namespace {

constexpr std::string_view kFilePrefix = "file://";

bool Write(const std::string& text, std::FILE* file) {
  return std::fwrite(text.data(), 1, text.size(), file) == text.size() && std::fflush(file) == 0;
}

void Print(KernelContext& c) {
  const auto& stream = c.attr<std::string>("output_stream");
  const std::string text(c.input(0).ToStringView());
  const std::string line = text + c.attr<std::string>("end");
  if (stream == "stdout" || stream == "stderr") {
    Write(line, stream == "stdout" ? stdout : stderr);
  } else if (stream == "log(info)" || stream == "log(warning)" || stream == "log(error)") {
    Log(stream == "log(info)" ? LogLevel::kInfo : LogLevel::kWarning, text);
  } else {
    Check(stream.starts_with(kFilePrefix),
          "output_stream must be stdout, stderr, log(info), log(warning), log(error) or "
          "file://PATH, got {}",
          stream);
    const std::string path = stream.substr(kFilePrefix.size());
    Confinement::Require(path, Confinement::Access::kReadAndWrite);
    const auto close = [](std::FILE* opened) { std::fclose(opened); };
    const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "ae"), close);
    if (!file || !Write(line, file.get())) Fail(Code::kNotFound, "cannot append to {}", path);
  }
}

}  // namespace

CAPSTAN_OP_FAMILY(Print) {
  ops.Add("PrintV2(input: string) -> () [output_stream: string = 'stderr', end: string = '\n']")
      .Shape([](ShapeContext& c) { c.WithRank(0, 0); })
      .Kernel(Print)
      .Stateful();
}

}  // namespace capstan
