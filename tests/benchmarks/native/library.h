#pragma once

// Owning wrappers over Capstan's own C API. Ops run under the thread's frame.

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "capstan/capstan.h"
#include "eager.h"

namespace bench {

using Handles = std::vector<Handle>;
using Program = std::function<Handles(const Handles&)>;

struct LoadedModel {
  Program serve;
  std::vector<TF_DataType> input_types;
};

class Library : public Eager {
 public:
  explicit Library(int threads) : Eager(threads) { Capstan_SetThreadCount(threads, status); }

  Handle Op(const char* name, const Handles& inputs, const SetAttrs& attrs = nullptr) {
    return Own(Execute(name, inputs, attrs));
  }

  Handle Variable(const Handle& value) {
    return Own(Checked(Capstan_NewVariable(value.get(), nullptr, 1, status)));
  }

  std::shared_ptr<Capstan_Layer> NewLayer(const char* kind, const std::string& arguments = "") {
    return {Checked(Capstan_NewLayer(kind, arguments.c_str(), status)), Capstan_DeleteLayer};
  }

  std::shared_ptr<Capstan_Layer> Cnn() {
    const std::shared_ptr<Capstan_Layer> layers[] = {
        NewLayer("Conv2D", "filters=32, size=3, activation=relu"),
        NewLayer("MaxPool2D", "size=2"),
        NewLayer("Conv2D", "filters=64, size=3, activation=relu"),
        NewLayer("MaxPool2D", "size=2"),
        NewLayer("Flatten"),
        NewLayer("Dense", "units=128, activation=relu"),
        NewLayer("Dense", "units=10")};
    std::vector<Capstan_Layer*> raw;
    for (const auto& layer : layers) raw.push_back(layer.get());
    return {Checked(Capstan_NewSequential(raw.data(), static_cast<int>(raw.size()), status)),
            Capstan_DeleteLayer};
  }

  static std::function<Handle(const Handle&)> InTraining(
      const std::shared_ptr<Capstan_Layer>& layer) {
    return [layer](const Handle& x) {
      return Unwrap(Capstan_LayerCall(Frame().get(), layer.get(), x.get(), 1));
    };
  }

  std::function<Handle(const Handle&)> Layer(const char* kind, const std::string& arguments = "") {
    return InTraining(NewLayer(kind, arguments));
  }

  std::shared_ptr<Capstan_Optimizer> Optimizer(const char* kind, const char* arguments = "") {
    return {Checked(Capstan_NewOptimizer(kind, arguments, status)), Capstan_DeleteOptimizer};
  }

  void Distribute(Capstan_Optimizer* optimizer, Capstan_Layer* model) {
    const Handles variables = Take(Capstan_LayerVariables(model, 0, status));
    Capstan_OptimizerDistribute(optimizer, Raw(variables).data(), Count(variables), status);
    Check();
  }

  Program Traced(Program body, bool jit_compile = false) {
    const auto callback = Callback(std::move(body));
    const std::shared_ptr<Capstan_Function> function(
        Checked(Capstan_NewFunction(callback.get(), "bench", jit_compile ? 1 : 0, status)),
        Capstan_DeleteFunction);
    return [this, function](const Handles& inputs) {
      return Take(Capstan_FunctionCall(Frame().get(), function.get(), Raw(inputs).data(),
                                       Count(inputs), status));
    };
  }

  LoadedModel Load(const std::string& path) {
    const std::shared_ptr<Capstan_Model> model(
        Checked(Capstan_LoadModel(path.c_str(), nullptr, status)), Capstan_DeleteModel);
    const std::shared_ptr<Capstan_ModelFunction> function(
        Checked(Capstan_ModelGetSignature(model.get(), "serving_default", status)),
        Capstan_DeleteModelFunction);
    LoadedModel loaded;
    loaded.serve = [this, model, function](const Handles& inputs) {
      return Take(Capstan_ModelFunctionCall(Frame().get(), function.get(), nullptr,
                                            Raw(inputs).data(), Count(inputs), status));
    };
    for (int i = 0;; ++i) {
      const TF_DataType type = Capstan_ModelFunctionInputType(function.get(), i);
      if (static_cast<int>(type) == 0) break;
      loaded.input_types.push_back(type);
    }
    return loaded;
  }

  Handles While(Program condition, Program body, const Handles& values) {
    return Take(Capstan_While(Frame().get(), Callback(std::move(condition)).get(),
                              Callback(std::move(body)).get(), Raw(values).data(), Count(values),
                              status));
  }

  Handle Gradient(const Handle& x, const std::function<Handle()>& compute) {
    const Tape tape = NewTape();
    TFE_TapeWatch(tape.get(), x.get());
    const Handle y = compute();
    TFE_TapeSetRemove(tape.get());
    return Own(
        Checked(TFE_TapeGradient(tape.get(), Raw({y}).data(), 1, Raw({x}).data(), 1, status)));
  }

  // One step on every variable that the loss reads.
  Handle Minimize(Capstan_Optimizer* optimizer, const std::function<Handle()>& compute_loss) {
    const Tape tape = NewTape();
    Handle loss = compute_loss();
    TFE_TapeSetRemove(tape.get());
    const Handles variables = Take(Capstan_TapeWatchedVariables(tape.get(), status));
    const int count = Count(variables);
    std::vector<TFE_TensorHandle*> gradients(count);
    std::vector<TFE_TensorHandle*> rows(count);
    Capstan_TapeGradients(Frame().get(), tape.get(), Raw({loss}).data(), 1, Raw(variables).data(),
                          count, nullptr, CAPSTAN_UNCONNECTED_NULL, gradients.data(), rows.data(),
                          status);
    Check();
    Capstan_OptimizerApply(Frame().get(), optimizer, Raw(variables).data(), gradients.data(),
                           rows.data(), count, status);
    Capstan_DeleteTensors(gradients.data(), count);
    Capstan_DeleteTensors(rows.data(), count);
    Check();
    return loss;
  }

  static Handle CrossEntropy(const Handle& labels, const Handle& logits) {
    return Unwrap(Capstan_Loss(Frame().get(), "SparseCategoricalCrossEntropy", nullptr,
                               labels.get(), logits.get(), nullptr));
  }

 private:
  using Tape = std::shared_ptr<TFE_Tape>;

  static Tape NewTape() { return {TFE_TapeSetNew(0, 1), TFE_DeleteTape}; }
  static std::shared_ptr<Capstan_Frame> Frame() {
    return {Capstan_ThreadFrame(), Capstan_DeleteFrame};
  }
  static int Count(const Handles& handles) { return static_cast<int>(handles.size()); }
  static std::vector<TFE_TensorHandle*> Raw(const Handles& handles) {
    std::vector<TFE_TensorHandle*> raw(handles.size());
    for (size_t i = 0; i < handles.size(); ++i) raw[i] = handles[i].get();
    return raw;
  }
  static Handle Unwrap(Capstan_Result result) {
    if ((result & 1) != 0)
      throw std::runtime_error(TF_Message(reinterpret_cast<TF_Status*>(result - 1)));
    return Own(reinterpret_cast<TFE_TensorHandle*>(result));
  }
  template <typename T>
  T* Checked(T* made) const {
    Check();
    return made;
  }
  Handles Take(Capstan_TensorList* list) const {
    std::vector<TFE_TensorHandle*> raw(Capstan_TensorListSize(Checked(list)));
    Capstan_TensorListGet(list, raw.data(), static_cast<int>(raw.size()));
    Capstan_DeleteTensorList(list);
    Handles handles(raw.size());
    for (size_t i = 0; i < raw.size(); ++i) handles[i] = Own(raw[i]);
    return handles;
  }

  std::shared_ptr<Capstan_Callback> Callback(Program program) {
    using Body = std::function<void(Capstan_Invocation*)>;
    auto* body = new Body([this, program = std::move(program)](Capstan_Invocation* call) {
      const Handles results = program(Take(Capstan_InvocationInputs(call)));
      Capstan_InvocationReturn(call, Raw(results).data(), Count(results));
    });
    const auto run = [](void* payload, Capstan_Invocation* call, TF_Status* outcome) {
      try {
        (*static_cast<Body*>(payload))(call);
      } catch (const std::exception& error) {
        TF_SetStatus(outcome, TF_UNKNOWN, error.what());
      }
    };
    const auto release = [](void* payload) { delete static_cast<Body*>(payload); };
    return {Capstan_NewCallback(run, body, release), Capstan_DeleteCallback};
  }
};

}  // namespace bench
