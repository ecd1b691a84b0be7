// Symbolic links and permissions.

#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "formats/files/crc32c.h"
#include "formats/models.h"

namespace capstan::testing {
namespace {

void Link(const std::string& target, const std::string& path) {
  MakeDirectories(DirectoryOf(path));
  RemoveFile(path);
  REQUIRE(symlink(target.c_str(), path.c_str()) == 0);
}

TEST_CASE("a model whose files are links into a store loads, and reads nothing else there") {
  const std::string layout = GENERATE(
      "repo/.git/annex/objects/{0}Q/z{0}/SHA256E-s1--{1}/SHA256E-s1--{1}",
      "repo/.dvc/cache/files/md5/{0}/{1}", "shared/cache/{0}/{1}", "hub/blobs/{1}", "mirror/{2}");
  CAPTURE(layout);
  const TemporaryDirectory directory;
  const std::string original = TestFile("saving/tf1_in_module");
  const std::string path = directory / "repo/model";
  int count = 0;
  for (const std::string& name : FilesUnder(original)) {
    const std::string hash = fmt::format("{0:08x}{0:08x}{0:08x}", Crc32c(name));
    const std::string stored = directory / fmt::format(fmt::runtime(layout), ++count, hash, name);
    SetContents(stored, Contents(JoinPath(original, name)));
    Link(stored, JoinPath(path, name));
  }
  const Tensors word = {Tensor::OfString("green")};
  CHECK(Value(RunInSession(path, word)) == 15);
  const Ref<Model> model = Model::Load(path);
  CHECK(Value(Serve(*model, word)) == 15);

  SECTION("a link to a file that is not in the store is refused") {
    for (const char* secret : {"secret", "repo/secret", "repo/.git/config", "shared/cache/secret",
                               "shared/other/1/secret", "hub/token", "mirror/private/secret"}) {
      SetContents(directory / secret, "private\n");
      Link(directory / secret, path + "/assets/words.txt");
      CHECK_THROWS_WITH(Model::Load(path), ContainsSubstring("outside the model's directory"));
    }
  }
  SECTION("contents that were not fetched are named") {
    RemoveFile(RealPath(path + "/variables/variables.index"));
    CHECK_THROWS_WITH(Model::Load(path), ContainsSubstring("git annex get"));
  }
  SECTION("saving over the links leaves the store alone") {
    const std::string stored = RealPath(path + "/variables/variables.index");
    const std::string before = Contents(stored);
    ModelOf([](const Tensors& x) { return x; }, {{DType::kFloat32, Shape()}})->Save(path);
    CHECK(Value(Serve(*Model::Load(path), {Make(4)})) == 4);
    CHECK(Contents(stored) == before);
  }
}

TEST_CASE("a model cannot make the folder that it was unpacked in its store") {
  const TemporaryDirectory directory;
  CopyModel(TestFile("saving/reads_asset"), directory / "model");
  SetContents(directory / "graph", Contents(directory / "model/saved_model.pb"));
  SetContents(directory / "secret", "private");
  Link("../graph", directory / "model/saved_model.pb");
  Link("../../secret", directory / "model/assets/words.txt");
  CHECK_THROWS_WITH(Model::Load(directory / "model"),
                    ContainsSubstring("outside the model's directory"));
}

TEST_CASE("a folder that may not be read gives the system's reason") {
  const TemporaryDirectory directory;
  const std::string closed = directory / GENERATE("", "model", "model/variables", "model/assets");
  CopyModel(TestFile("saving/tf1_in_module"), directory / "model");
  REQUIRE(chmod(directory.path().c_str(), 0755) == 0);
  REQUIRE(chmod(closed.c_str(), 0) == 0);
  const pid_t child = fork();
  if (child == 0) {
    constexpr uid_t kNobody = 65534;
    if (geteuid() == 0 && setuid(kNobody) != 0) _exit(2);
    try {
      Model::Load(directory / "model");
    } catch (const Error& error) {
      const bool says_why = std::string_view(error.what()).ends_with("Permission denied");
      if (says_why && error.code() == Code::kPermissionDenied) _exit(0);
    }
    _exit(1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  chmod(closed.c_str(), 0755);
  CHECK(status == 0);
}

}  // namespace
}  // namespace capstan::testing
