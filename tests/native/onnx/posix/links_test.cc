#include "formats/onnx/writer.h"
#include "model/model.h"
#include "onnx/small_model.h"
#include "support/catch.h"
#include "support/files.h"

namespace capstan::testing {
namespace {

TEST_CASE("external data may be a link into the model's store, and to nowhere else") {
  const TemporaryDirectory directory;
  onnx::WriteDocument(TwoProducts(), directory / "model/m.onnx", 1000);
  const auto move_to_store = [&](const std::string& name, const std::string& hash) {
    MakeDirectories(directory / "blobs");
    REQUIRE(RenameIfPresent(directory / ("model/" + name), directory / ("blobs/" + hash)));
    REQUIRE(!os::MakeSymbolicLink("../blobs/" + hash, directory / ("model/" + name)));
  };
  move_to_store("m.onnx.data", "0a1b");
  CHECK(CodeOf([&] { Model::Load(directory / "model/m.onnx"); }) == Code::kPermissionDenied);
  move_to_store("m.onnx", "2c3d");
  CHECK(Model::Load(directory / "model/m.onnx")->contents().keys.size() == 2);
}

}  // namespace
}  // namespace capstan::testing
