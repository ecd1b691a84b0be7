#include "layers/models.h"

#include <sstream>

#include "model/storage.h"
#include "nn/layers/built_in.h"
#include "nn/layers/wrappers.h"
#include "nn/tree/sequential.h"
#include "runtime/subscript.h"
#include "runtime/variable.h"
#include "support/files.h"
#include "support/tensors.h"

namespace capstan::testing {

Ref<nn::Layer> LayerOf(const std::vector<std::string>& calls) {
  std::vector<Ref<nn::Layer>> layers;
  for (const std::string& call : calls) {
    const std::string kind = call.substr(0, call.find('('));
    const std::string arguments = call.substr(kind.size() + 1, call.size() - kind.size() - 2);
    if (kind == "Bidirectional") {
      layers.back() = nn::NewBidirectional(layers.back(), arguments);
    } else if (kind == "Residual") {
      layers.back() = nn::NewResidual(layers.back());
    } else if (kind == "Regularize") {
      nn::Regularizer regularizer;
      std::istringstream(arguments) >> regularizer.l1 >> regularizer.l2;
      layers.back()->SetRegularizer(regularizer);
    } else {
      layers.push_back(nn::NewLayer(kind, arguments));
    }
  }
  return layers.size() == 1 ? layers[0] : nn::NewSequential(layers);
}

Ref<nn::Layer> WithRandomWeights(Ref<nn::Layer> layer, const Tensors& inputs) {
  layer->Call(inputs, false);
  uint64_t seed = 100;
  for (const Tensor& handle : layer->Variables()) {
    Variable& variable = Variable::Of(handle);
    const double low = variable.trainable() ? -1 : 0.5;
    variable.Assign(Random(variable.declared_shape(), ++seed, variable.dtype(), low, 1));
  }
  return layer;
}

std::vector<TensorType> WithUnknownLengths(const Tensors& tensors, int count) {
  std::vector<TensorType> types;
  for (const Tensor& x : tensors) {
    const int lengths = std::min(count, x.rank() - (kFloating.Contains(x.dtype()) ? 1 : 0));
    types.push_back({x.dtype(), Shape::OfRank(lengths).Concat(x.shape().Slice(lengths))});
  }
  return types;
}

Program Reloaded(const Program& program, const std::vector<TensorType>& signature,
                 const nn::Layer& layer, const std::string& file) {
  const Ref<Model> model = Model::Empty();
  for (const auto& [path, variable] : layer.NamedVariables()) model->AddVariable(path, variable);
  const auto function = New<TracedFunction>(CallbackOf(program), "f", false);
  function->SetSignature(signature);
  model->AddFunction("f", *function, std::nullopt, std::nullopt);
  const TemporaryDirectory folder;
  SaveModel(*model, folder / file);
  return [loaded = Model::Load(folder / file)](const Tensors& inputs) {
    return loaded->GetSignature(kDefaultSignature)->Call(CurrentFrame(), std::nullopt, inputs);
  };
}

Tensor StepsOf(const Tensor& x, int64_t begin, int64_t end) {
  const Subscript subscripts[] = {{}, {.begin = begin, .end = end}};
  return ApplySubscripts(x, subscripts);
}

}  // namespace capstan::testing
