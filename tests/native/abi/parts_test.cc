#include <set>

#include "abi/client.h"

namespace capstan::testing {
namespace {

using TensorList = Owned<Capstan_TensorList, Capstan_DeleteTensorList>;

std::vector<Handle> ItemsOf(const TensorList& list) {
  std::vector<TFE_TensorHandle*> items(Capstan_TensorListSize(list));
  Capstan_TensorListGet(list, items.data(), static_cast<int>(items.size()));
  return {items.begin(), items.end()};
}

Handle Int64Handle(const std::vector<int64_t>& values, const std::vector<int64_t>& dims) {
  return HandleOf(HostTensorOf(TF_INT64, values, dims));
}

TEST_CASE("a signature takes a sparse tensor's parts under their names, and names its results'") {
  const Handle indices = Int64Handle({0, 3, 1, 0}, {2, 2});
  const Handle values = HandleOf(FloatVector({1, 2}));
  const Handle shape = Int64Handle({2, 5}, {2});
  TFE_TensorHandle* terms[] = {indices, values, shape};
  Capstan_CheckParts(-1, terms, 3, Ok());
  Capstan_CheckParts(1, terms, 3, Fails("layout 1 has 2 parts, not 3"));

  for (const char* path :
       {CAPSTAN_TESTS_DIR "/saving/tf1_sparse", CAPSTAN_TESTS_DIR "/saving/tf2_sparse"}) {
    const Owned<Capstan_Model, Capstan_DeleteModel> model = Capstan_LoadModel(path, nullptr, Ok());
    using Function = Owned<Capstan_ModelFunction, Capstan_DeleteModelFunction>;
    const Function sums = Capstan_ModelGetSignature(model, "sums", Ok());
    const Handle names = Capstan_PartNames("terms", -1, Ok());
    CHECK(FloatsOf(ItemsOf(Capstan_ModelFunctionCall(nullptr, sums, names, terms, 3, Ok()))[0]) ==
          Floats{1, 2});

    const Function serve = Capstan_ModelGetSignature(model, "serve", Ok());
    const Handle outputs = Capstan_ModelFunctionOutputNames(serve, Ok());
    const HostTensor layouts =
        TFE_TensorHandleResolve(ItemsOf(Capstan_ValuesNamedBy(outputs, Ok()))[1], Ok());
    const auto* layout = static_cast<const int32_t*>(TF_TensorData(layouts));
    CHECK(std::multiset(layout, layout + TF_TensorElementCount(layouts)) == std::multiset{-1, 1});
  }
}

}  // namespace
}  // namespace capstan::testing
