#include "core/log.h"
#include "formats/files/file.h"
#include "ops/op_family.h"

namespace capstan {
namespace {

constexpr std::string_view kFilePrefix = "file://";

void Print(KernelContext& c) {
  const auto& stream = c.attr<std::string>("output_stream");
  const std::string text(c.input(0).ToStringView());
  const std::string line = text + c.attr<std::string>("end");
  if (stream == "stdout" || stream == "stderr") {
    os::PrintToConsole(line, stream == "stderr");
  } else if (stream == "log(info)" || stream == "log(warning)" || stream == "log(error)") {
    Log(stream == "log(info)" ? LogLevel::kInfo : LogLevel::kWarning, text);
  } else {
    Check(stream.starts_with(kFilePrefix),
          "output_stream must be stdout, stderr, log(info), log(warning), log(error) or "
          "file://PATH, got {}",
          stream);
    // TensorFlow takes a relative path here too.
    const std::string rest = stream.substr(kFilePrefix.size());
    File file =
        File::Create(LocalPath(rest.starts_with('/') ? stream : rest), os::OpenMode::kAppend);
    file.Append(line);
    file.Close();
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
