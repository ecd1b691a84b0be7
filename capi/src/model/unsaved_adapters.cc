#include "model/unsaved_adapters.h"

#include <algorithm>

#include "nn/adapters/replay.h"
#include "runtime/variable.h"

namespace capstan {

void RequireAdaptersSaved(const Model& model) {
  const Model::Contents contents = model.contents();
  Model::Functions functions = contents.functions;
  functions.insert(contents.signatures.begin(), contents.signatures.end());
  // One that runs in place of a trace is traced anew, or its weights are written merged.
  const auto is_fixed = [](const auto& entry) { return !entry.second->first().run; };
  if (!functions.empty() && std::ranges::none_of(functions, is_fixed)) return;
  const auto adapted = std::ranges::find_if(
      contents.variables, [](const Tensor& variable) { return !!AdapterOf(variable); });
  if (adapted == contents.variables.end()) return;

  const auto lacks_them = [&](const auto& entry) {
    return is_fixed(entry) && nn::LacksAdapters(entry.second->first().bind().captures);
  };
  if (nn::LacksAdapters(contents.variables) || std::ranges::any_of(functions, lacks_them)) {
    Fail(Code::kFailedPrecondition,
         "the model was loaded or traced before its weights, such as '{}', got adapters, so the "
         "file would lack them: merge the adapters first, or remove them",
         contents.keys[adapted - contents.variables.begin()]);
  }
}

}  // namespace capstan
