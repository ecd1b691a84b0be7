#include "formats/models.h"
#include "formats/tensorflow/checkpoint/checkpoint.h"
#include "formats/tensorflow/summary/shared_directory.h"
#include "formats/tensorflow/summary/summary_writer.h"

namespace capstan::testing {
namespace {

using namespace std::string_literals;

TEST_CASE("a file URL is a path, and any other scheme is refused by name") {
  const TemporaryDirectory directory;
  const Ref<Model> model = Model::Load(TestFile("saving/module"));
  const auto text = [](const std::string& path) { return Tensor::OfString(path); };
  const std::vector<std::function<void(const std::string&)>> uses = {
      [&](const auto& at) { SaveCheckpoint(at + "/c", {"w"}, Tensors{Make(1)}); },
      [&](const auto& at) { ReadCheckpoint(at + "/c", "w"); },
      [&](const auto& at) {
        Call<"SaveV2">({text(at + "/part"), Texts({"w"}), Texts({""}), Make(1)});
      },
      [&](const auto& at) {
        Call<"MergeV2Checkpoints">({Texts({at + "/part"}), text(at + "/merged")});
      },
      [&](const auto& at) { model->Save(at + "/model"); },
      [&](const auto& at) { Model::Load(at + "/model"); },
      [&](const auto& at) { Call<"WriteFile">({text(at + "/file"), text("x")}); },
      [&](const auto& at) { Call<"ReadFile">({text(at + "/file")}); },
      [&](const auto& at) { New<SummaryWriter>()->Open(at + "/logs", ""); }};
  for (const auto& use : uses) {
    use("file://" + directory / "a%20b");
    CHECK_THROWS_WITH(use("gs://bucket"), ContainsSubstring("scheme 'gs'"));
    CHECK_THROWS_WITH(use("s3:/bucket"), ContainsSubstring("scheme 's3'"));
  }
  for (const char* name : {"c.index", "merged.index", "model/saved_model.pb", "file", "logs"}) {
    CHECK(Exists(directory / "a b/" + name));
  }
  CHECK(LocalPath("file:/x/100%") == "/x/100%");
  CHECK(LocalPath("FILE://localhost/x") == "/x");
  CHECK(LocalPath("C:/x") == "C:/x");
  CHECK(LocalPath("./gs:/12:30") == "./gs:/12:30");
  CHECK_THROWS_WITH(LocalPath("file://server/x"), ContainsSubstring("host 'server'"));
  CHECK_THROWS_WITH(LocalPath("file:///x%00y"), ContainsSubstring("NUL"));
}

TEST_CASE("a sound file of another format is named, with the way to a model that loads") {
  const TemporaryDirectory directory;
  const auto made = [&](const std::string& name, const std::string& contents) {
    SetContents(directory / name, contents);
    return directory / name;
  };
  const std::string frozen = TestFile("models/frozen/convnet/graph.pb");
  const std::vector<std::array<std::string, 3>> cases = {
      {TestFile("saving/foreign/model.keras"), "a Keras model", "model.export"},
      {TestFile("saving/foreign/model.h5"), "HDF5", "model.export"},
      {TestFile("saving/foreign/model.tflite"), "TensorFlow Lite",
       "SavedModel that it was converted"},
      {frozen, "frozen graph", "Session"},
      {made("graph.pbtxt", "node {\n name: 'x' op: 'NoOp' }"), "frozen graph", "Session"},
      {made("a.pt", "PK\x03\x04"s + std::string(26, '\0') + "a/data.pkl"), "PyTorch", "Convert"},
      {made("a.zip", "PK\x03\x04"s + std::string(26, '\0') + "saved_model.pb"), "zip archive",
       "truncated"},
      {made("a.tgz", "\x1f\x8b\x08"), "gzip archive", "Unpack"},
      {made("a.tar", std::string(257, '\0') + "ustar"), "tar archive", "Unpack"}};
  for (const auto& [path, what, cure] : cases) {
    CHECK_THROWS_WITH(Model::Load(path), ContainsSubstring(what) && ContainsSubstring(cure));
    CHECK_THROWS_WITH(ReadCheckpoint(path, "w"), ContainsSubstring(what));
  }
  made("renamed/saved_model.pb", Contents(frozen));
  CHECK_THROWS_WITH(Model::Load(directory / "renamed"), ContainsSubstring("frozen graph"));
}

TEST_CASE("a Git LFS pointer in the place of any of a model's files is named") {
  const TemporaryDirectory directory;
  const std::string name = GENERATE("saved_model.pb", "variables/variables.index",
                                    "variables/variables.data-00000-of-00001", "assets/words.txt");
  CopyModel(TestFile("saving/tf1_in_module"), directory.path());
  SetContents(directory / name,
              "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n");
  CHECK_THROWS_WITH(Model::Load(directory.path()),
                    ContainsSubstring(name) && ContainsSubstring("git lfs pull"));
  if (name.starts_with("variables")) {
    CHECK_THROWS_WITH(ReadCheckpoint(directory / "variables/variables", kObjectGraphKey),
                      ContainsSubstring("git lfs pull"));
  }
}

TEST_CASE("ranks that share a directory of summaries become separate runs, whichever comes first") {
  const TemporaryDirectory directory;
  const auto name_of = [](int rank) { return "events.out.tfevents.1" + RankTag(rank) + ".v2"; };
  for (const int rank : GENERATE(std::vector{0, 1, 10}, std::vector{10, 1, 0})) {
    SetContents(directory / name_of(rank), "");
    SeparateRanks(directory.path());
  }
  CHECK(FilesUnder(directory.path()) ==
        Names{name_of(0), "rank_1/" + name_of(1), "rank_10/" + name_of(10)});
  CHECK(PresentPlace(directory / name_of(1), 1) == directory / "rank_1/" + name_of(1));
}

}  // namespace
}  // namespace capstan::testing
