#include "capstan/fit.h"

#include "abi/capstan/callback_handle.h"
#include "abi/capstan/nn/dataset_handle.h"
#include "abi/capstan/nn/handles.h"
#include "abi/capstan/nn/metric_handles.h"
#include "abi/capstan/nn/training_arguments.h"
#include "abi/name_lists.h"
#include "formats/files/path.h"
#include "nn/fit/run/checkpoint_folder.h"
#include "nn/fit/run/run.h"
#include "runtime/execute.h"

using namespace capstan;
using namespace capstan::abi;

struct Capstan_Fit {
  nn::fit::Plan plan;
};

namespace {

using nn::fit::Plan;

Plan& PlanOf(Capstan_Fit* fit) { return Require(fit, "fit").plan; }

// A loop runs the host's code, which is free to change or delete the handle meanwhile.
Plan HeldPlan(Capstan_Fit* fit) { return PlanOf(fit); }

Tensor Doubles(const std::vector<double>& values) {
  return Tensor::Copy(DType::kFloat64, {std::ssize(values)}, values.data());
}

Tensors NamesAndValues(const nn::fit::Figures& figures) {
  std::vector<std::string> names;
  std::vector<double> values;
  for (const auto& [name, value] : figures) {
    names.push_back(name);
    values.push_back(value);
  }
  return {NamesToTensor(names), Doubles(values)};
}

Tensors Rows(TFE_TensorHandle** handles, int count, const char* name) {
  Tensors tensors = Held(RequireTensors(handles, count, name));
  for (const Tensor& tensor : tensors) RequireData(tensor);
  return tensors;
}

// What it tells is not to be cut short by the cancellation of the loop.
Tensors Notify(const Callback& callback, const Tensors& inputs) {
  Frame frame = CurrentFrame();
  frame.cancellation = nullptr;
  frame.monitor = nullptr;
  return callback.Call(frame, inputs, "a callback of Fit");
}

class HostListener final : public nn::fit::Listener {
 public:
  HostListener(Capstan_Callback* hear, bool hears_steps, Capstan_Callback* save,
               Capstan_Callback* restore)
      : hear_(Require(hear, "hear").callback),
        save_(save != nullptr ? save->callback : nullptr),
        restore_(restore != nullptr ? restore->callback : nullptr),
        hears_steps_(hears_steps) {}

  bool Hear(const nn::fit::Report& report) override {
    const auto number = [](auto value) { return static_cast<double>(value); };
    Tensors inputs = {Doubles({number(report.stage), number(report.epoch), number(report.epochs),
                               number(report.step), number(report.steps), report.rate,
                               report.elapsed, report.remaining})};
    inputs.append(NamesAndValues(report.figures));
    inputs.push_back(Tensor::OfString(ToString(report)));
    const Tensors answer = Notify(*hear_, inputs);
    return !answer.empty() && answer[0].ToInt() != 0;
  }

  bool hears_steps() const override { return hears_steps_; }

  std::string SaveState() override {
    const Tensors state = save_ ? Notify(*save_, {}) : Tensors();
    return state.empty() ? "" : std::string(state[0].ToStringView());
  }

  void RestoreState(const std::string& state) override {
    if (restore_) Notify(*restore_, {Tensor::OfString(state)});
  }

 private:
  const Ref<const Callback> hear_;
  const Ref<const Callback> save_;
  const Ref<const Callback> restore_;
  const bool hears_steps_;
};

void SetData(Capstan_Fit* fit, bool is_validation, nn::fit::Data data) {
  (is_validation ? PlanOf(fit).validation : PlanOf(fit).data) = std::move(data);
}

}  // namespace

Capstan_Fit* Capstan_NewFit(Capstan_Layer* layer, const char* arguments, TF_Status* status) {
  return Guard(status, [&] {
    return new Capstan_Fit{{HeldLayer(layer), nn::fit::Settings(TextOrEmpty(arguments))}};
  });
}

void Capstan_DeleteFit(Capstan_Fit* fit) { delete fit; }

void Capstan_FitSetDataset(Capstan_Fit* fit, unsigned char is_validation, Capstan_Dataset* dataset,
                           TF_Status* status) {
  Guard(status, [&] { SetData(fit, is_validation != 0, {Require(dataset, "dataset").dataset}); });
}

void Capstan_FitSetTensors(Capstan_Fit* fit, unsigned char is_validation, TFE_TensorHandle** inputs,
                           int num_inputs, TFE_TensorHandle** labels, int num_labels,
                           TFE_TensorHandle** weights, int num_weights, TF_Status* status) {
  Guard(status, [&] {
    Check(num_inputs != 0, "the data has no inputs");
    SetData(fit, is_validation != 0,
            {std::nullopt, Rows(inputs, num_inputs, "inputs"), Rows(labels, num_labels, "labels"),
             Rows(weights, num_weights, "weights")});
  });
}

void Capstan_FitAddObjective(Capstan_Fit* fit, const char* name, Capstan_LossObject* loss,
                             double weight, Capstan_Metric** metrics, int num_metrics,
                             const double* class_weights, int num_class_weights,
                             TF_Status* status) {
  Guard(status, [&] {
    nn::fit::Objective objective{std::string(TextOrEmpty(name)), Require(loss, "loss").loss,
                                 weight};
    for (Capstan_Metric* metric : RequireArray(metrics, num_metrics, "metrics")) {
      objective.metrics.push_back(Require(metric, "a metric").metric);
    }
    const auto classes = RequireArray(class_weights, num_class_weights, "class_weights");
    objective.class_weights.assign(classes.begin(), classes.end());
    PlanOf(fit).Add(std::move(objective));
  });
}

void Capstan_FitSetEarlyStopping(Capstan_Fit* fit, const char* monitor, const char* arguments,
                                 TF_Status* status) {
  Guard(status, [&] {
    PlanOf(fit).early_stopping =
        nn::fit::EarlyStopping(std::string(TextOrEmpty(monitor)), TextOrEmpty(arguments));
  });
}

void Capstan_FitSetPlateau(Capstan_Fit* fit, const char* monitor, const char* arguments,
                           TF_Status* status) {
  Guard(status, [&] {
    PlanOf(fit).plateau =
        nn::fit::Plateau(std::string(TextOrEmpty(monitor)), TextOrEmpty(arguments));
  });
}

void Capstan_FitSetCheckpoints(Capstan_Fit* fit, const char* directory, const char* monitor,
                               const char* arguments, TF_Status* status) {
  Guard(status, [&] {
    PlanOf(fit).checkpoints =
        nn::fit::Checkpoints(RequireText(directory, "directory"), std::string(TextOrEmpty(monitor)),
                             TextOrEmpty(arguments));
  });
}

void Capstan_FitSetResumption(Capstan_Fit* fit, const char* directory, unsigned char allow_changes,
                              TF_Status* status) {
  Guard(status, [&] {
    Check(directory == nullptr || *directory != 0, "the directory to resume from is empty");
    PlanOf(fit).resumption = {directory != nullptr ? LocalPath(directory) : "", allow_changes != 0};
  });
}

TF_Buffer* Capstan_LatestFitCheckpoint(const char* directory, TF_Status* status) {
  return Guard(status, [&] {
    const std::string folder = LocalPath(RequireText(directory, "directory"));
    return ToBuffer(nn::fit::LatestCheckpoint(folder).value_or(""));
  });
}

void Capstan_FitSetTensorBoard(Capstan_Fit* fit, const char* directory, const char* arguments,
                               TF_Status* status) {
  Guard(status, [&] {
    PlanOf(fit).tensor_board =
        nn::fit::TensorBoard(RequireText(directory, "directory"), TextOrEmpty(arguments));
  });
}

void Capstan_FitAddCallback(Capstan_Fit* fit, Capstan_Callback* hear, unsigned char hears_steps,
                            Capstan_Callback* save, Capstan_Callback* restore, TF_Status* status) {
  Guard(status, [&] {
    PlanOf(fit).callbacks.emplace_back(New<HostListener>(hear, hears_steps != 0, save, restore));
  });
}

void Capstan_FitSetProgress(Capstan_Fit* fit, Capstan_Callback* hear, TF_Status* status) {
  Guard(status,
        [&] { PlanOf(fit).audience.listener = New<HostListener>(hear, false, nullptr, nullptr); });
}

void Capstan_FitSetConsole(Capstan_Fit* fit, Capstan_Callback* write, int columns,
                           TF_Status* status) {
  Guard(status, [&] {
    Check(columns >= 0, "columns must be 0 or more, got {}", columns);
    nn::fit::Audience& audience = PlanOf(fit).audience;
    audience.console = [callback = Require(write, "write").callback](const std::string& text) {
      Notify(*callback, {Tensor::OfString(text)});
    };
    audience.columns = columns;
  });
}

void Capstan_FitSetCleanup(Capstan_Fit* fit, Capstan_Callback* cleanup, TF_Status* status) {
  Guard(status, [&] {
    PlanOf(fit).cleanup = [callback = Require(cleanup, "cleanup").callback] {
      callback->Call(EmptyFrame(), {}, "the cleanup");
    };
  });
}

Capstan_TensorList* Capstan_FitTrain(Capstan_Frame* frame, Capstan_Fit* fit,
                                     Capstan_Optimizer* optimizer, TF_Status* status) {
  return Guard(status, [&] {
    const nn::fit::History history =
        nn::fit::Fit(HeldPlan(fit), HeldFrame(frame), HeldOptimizer(optimizer));
    const std::vector<std::string> names = history.Names();
    std::vector<double> values;
    for (const std::string& name : names) {
      for (const auto& figures : history.epochs) values.push_back(nn::fit::ValueOf(figures, name));
    }
    return new Capstan_TensorList{
        {NamesToTensor(names),
         Doubles(values).Reshaped({std::ssize(names), std::ssize(history.epochs)}),
         Tensor::Of(history.best_epoch), Tensor::Of(history.stopped_early)}};
  });
}

Capstan_TensorList* Capstan_FitEvaluate(Capstan_Frame* frame, Capstan_Fit* fit, TF_Status* status) {
  return Guard(status, [&] {
    return new Capstan_TensorList{
        NamesAndValues(nn::fit::Evaluate(HeldPlan(fit), HeldFrame(frame)))};
  });
}

Capstan_TensorList* Capstan_FitPredict(Capstan_Frame* frame, Capstan_Fit* fit, TF_Status* status) {
  return Guard(status, [&] {
    return new Capstan_TensorList{nn::fit::Predict(HeldPlan(fit), HeldFrame(frame))};
  });
}

TF_Buffer* Capstan_HistorySvg(TFE_TensorHandle* names, const double* values, int num_values,
                              TF_Status* status) {
  return Guard(status, [&] {
    const std::vector<std::string> figures = RequireNames(names, "names");
    const auto numbers = RequireArray(values, num_values, "values");
    nn::fit::History history;
    history.epochs.resize(figures.empty() ? 0 : numbers.size() / figures.size());
    const size_t epochs = history.epochs.size();
    Check(epochs * figures.size() == numbers.size(), "{} values cannot be of {} figures",
          numbers.size(), figures.size());
    for (size_t i = 0; i < numbers.size(); ++i) {
      history.epochs[i % epochs].push_back({figures[i / epochs], numbers[i]});
    }
    return ToBuffer(history.Svg());
  });
}
