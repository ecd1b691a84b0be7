#include "formats/save_subjects.h"

#include "formats/tensorflow/checkpoint/checkpoint.h"
#include "model/model.h"
#include "runtime/call.h"
#include "runtime/variable.h"

namespace capstan::testing {
namespace {

// The versions differ in size, so one's index does not fit another's data.
Subject Checkpoint() {
  return {[](const std::string& directory, int version) {
            SaveCheckpoint(directory + "/model", {"w"},
                           Tensors{Make({version}, Numbers(version, 1))});
          },
          [](const std::string& directory) {
            return ReadCheckpoint(directory + "/model", "w").size();
          }};
}

// The graph and the variable each give the version, so a mixture gives a fraction.
Subject NewModel() {
  return {
      [](const std::string& directory, int version) {
        const Tensor w = NewVariable(Make(version));
        const auto function = New<TracedFunction>(
            CallbackOf([&](const Tensors&) { return Tensors{Read(w) * 0.25 + 0.75 * version}; }),
            "f", false);
        function->SetSignature({});
        const Ref<Model> model = Model::Empty();
        model->AddFunction("f", *function, {}, {});
        model->Save(directory);
      },
      [](const std::string& directory) {
        return Value(Model::Load(directory)->GetFunction("f")->Call(EmptyFrame(), {}, {})[0]);
      }};
}

// It has an asset, and is saved by its own ops into several shards.
Subject LoadedModel() {
  return {[model = Model::Load(TestFile("saving/tf1_two_graphs"))](const std::string& directory,
                                                                   int version) {
            Variable::Of(model->GetVariable("offset")).Assign(Make(version));
            model->Save(directory);
          },
          [](const std::string& directory) {
            return Value(ReadCheckpoint(directory + "/variables/variables", "offset"));
          }};
}

}  // namespace

Subject SubjectNumber(int number) {
  return number == 0 ? Checkpoint() : number == 1 ? NewModel() : LoadedModel();
}

std::set<std::string> Everything(const std::string& directory) {
  using Kind = os::FileStatus::Kind;
  std::set<std::string> paths;
  for (const std::string& name : NamesIn(directory)) {
    const std::string path = JoinPath(directory, name);
    paths.insert(path + (IsOfKind(path, Kind::kLink) ? " (link)" : ""));
    if (IsOfKind(path, Kind::kDirectory)) paths.merge(Everything(path));
  }
  return paths;
}

}  // namespace capstan::testing
