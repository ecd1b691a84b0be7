#include <algorithm>

#include "formats/tensorflow/checkpoint/bundle.h"
#include "formats/tensorflow/checkpoint/checkpoint.h"
#include "nn/fit/run/checkpoint_folder.h"
#include "nn/fit/run/run.h"
#include "nn/layers/built_in.h"
#include "nn/random_state.h"
#include "nn/tree/survey.h"
#include "nn/weights.h"

namespace capstan::nn::fit {
namespace {

// The number is that of the layout of Run::State.
constexpr char kRunStateKey[] = "fit/state_1";
constexpr char kBestValuePrefix[] = "fit/best/";

std::string WatchText(const char* owner, const std::optional<Watch>& watch) {
  if (!watch) return fmt::format("no {}", owner);
  return fmt::format("{} on {} {}, patience {}, min_delta {}", owner,
                     *watch->higher_is_better ? "a higher" : "a lower", watch->monitor,
                     watch->patience, watch->min_delta);
}

std::string ObjectiveText(const Objective& objective) {
  std::string text =
      fmt::format("the loss {} with weight {}, class weights {} and metrics",
                  objective.loss->description(), objective.weight, TextOf(objective.class_weights));
  for (const Ref<Metric>& metric : objective.metrics) text += " " + metric->description();
  return text;
}

}  // namespace

struct Run::State {
  void Visit(Archive& archive) {
    archive(setup, first_tuning, tuning, course, place, totals, training_shapes, validation_shapes,
            callbacks, random);
  }

  std::vector<std::string> setup;
  Tuning first_tuning;
  Tuning tuning;
  Course course;
  Feed::Place place;
  Scorer::Totals totals;
  ShapeChoices training_shapes;
  ShapeChoices validation_shapes;
  std::vector<std::string> callbacks;
  std::vector<uint64_t> random;
};

// What decides the weights, as far as it can be seen. The number of epochs may change.
std::vector<std::string> Run::Setup() const {
  const Settings& settings = plan_.settings;
  std::vector<std::string> setup = {
      fmt::format("{} ranks", ranks_.size()),
      "the data " + sources_.training.description,
      sources_.validation ? "the validation data " + sources_.validation->description
                          : "no validation data",
      fmt::format("the optimizer {} with {}", optimizer_->description(), optimizer_->RecipeText()),
      fmt::format("{} accumulation steps", settings.accumulation_steps),
      fmt::format("{} steps per epoch", settings.steps_per_epoch
                                            ? std::to_string(*settings.steps_per_epoch)
                                            : std::string("any")),
      frame_.bfloat16_products ? "bfloat16 products" : "float32 products",
      settings.eager ? "eager steps" : "traced steps",
      settings.weigh_metrics ? "weighted metrics" : "unweighted metrics",
      WatchText("early stopping", stopping_watch_) +
          (stopping_watch_ && plan_.early_stopping->restore_best ? ", restoring the best" : ""),
      WatchText("plateau", plateau_watch_) +
          (plan_.plateau
               ? fmt::format(", factor {}, min_rate {}, cooldown {}", plan_.plateau->factor,
                             plan_.plateau->min_rate, plan_.plateau->cooldown)
               : ""),
      fmt::format("{} losses", plan_.objectives.size()),
  };
  for (const Objective& objective : plan_.objectives) setup.push_back(ObjectiveText(objective));
  const Survey survey = Survey::Of(*plan_.model, true);
  for (size_t i = 0; i < survey.layers.size(); ++i) {
    const Layer& layer = *survey.layers[i];
    const Arguments* args = ArgumentsOf(layer);
    const std::optional<Regularizer> penalty = layer.regularizer();
    setup.push_back(
        fmt::format("the layer {} at '{}'{}", args != nullptr ? args->Text() : layer.name(),
                    survey.layer_paths[i],
                    penalty ? fmt::format(" with l1 {} and l2 {}", penalty->l1, penalty->l2) : ""));
  }
  setup.emplace_back("no further layer");
  return setup;
}

Run::Tuning Run::CurrentTuning() const {
  Tuning tuning{optimizer_->learning_rate()};
  const Survey survey = Survey::Of(*plan_.model);
  for (const Layer* layer : survey.layers) tuning.trainable.push_back(layer->trainable() ? 1 : 0);
  for (const Tensor& variable : survey.variables) {
    tuning.trainable.push_back(Variable::Of(variable).trainable() ? 1 : 0);
  }
  return tuning;
}

// A layer's flag goes to all that is in it, and a survey lists that afterwards.
void Run::SetTrainable(const Tuning& tuning) const {
  const Survey survey = Survey::Of(*plan_.model);
  if (tuning.trainable.size() != survey.layers.size() + survey.variables.size()) return;
  auto flag = tuning.trainable.begin();
  for (const Layer* layer : survey.layers) {
    const bool wanted = *flag++ != 0;
    if (layer->trainable() != wanted) const_cast<Layer*>(layer)->SetTrainable(wanted);
  }
  for (const Tensor& handle : survey.variables) {
    const bool wanted = *flag++ != 0;
    if (Variable::Of(handle).trainable() != wanted) Variable::Of(handle).set_trainable(wanted);
  }
}

Checkpoint Run::Variables() const {
  Checkpoint checkpoint;
  checkpoint.Add("model", *plan_.model);
  checkpoint.Add("optimizer", optimizer_, plan_.model->NamedVariables());
  return checkpoint;
}

// This comes before the epoch's own checkpoint, so a run that is killed between them writes it
// again.
void Run::SaveBest() const {
  if (!ranks_.leads()) return;
  Checkpoint checkpoint;
  checkpoint.Add("model", *plan_.model);
  checkpoint.Save(BestCheckpoint(plan_.checkpoints->directory));
}

void Run::Save() {
  const std::vector<State> states = ranks_.Share("gathering a checkpoint", [&] {
    State state{Setup(),
                first_tuning_,
                CurrentTuning(),
                course_,
                feed_->place(),
                learner_.scorer().totals(),
                learner_.choices(),
                evaluator_ ? evaluator_->choices() : ShapeChoices()};
    for (const Ref<Listener>& each : plan_.callbacks) state.callbacks.push_back(each->SaveState());
    const Tensor random = RandomState();
    state.random.assign(random.data<uint64_t>(), random.data<uint64_t>() + random.size());
    return state;
  });
  ranks_.Together("writing a checkpoint", [&] {
    if (!ranks_.leads()) return;
    Checkpoint checkpoint = Variables();
    const auto add = [&](const std::string& key, const Tensor& value) {
      checkpoint.Add(key, NewVariable(key, value, Variable::Role::kState));
    };
    const std::string bytes = Packed(states);
    add(kRunStateKey, Tensor::Copy(DType::kUInt8, {std::ssize(bytes)}, bytes.data()));
    for (const auto& [owner, value] : best_values_) {
      const bool has_changed = Variable::Of(owner.variable).Read().raw() != value.raw();
      if (has_changed) add(kBestValuePrefix + owner.path, value);
    }
    const std::string& directory = plan_.checkpoints->directory;
    checkpoint.Save(NextCheckpoint(directory));
    KeepLastCheckpoints(directory, plan_.checkpoints->keep);
  });
}

// Empty if there is none.
std::string Run::DifferenceFrom(const State& saved, bool has_same_data) const {
  const std::vector<std::string> setup = Setup();
  const auto [then, now] = std::ranges::mismatch(saved.setup, setup);
  if (then != saved.setup.end() && now != setup.end()) {
    return fmt::format("it had {}, and this one has {}", *then, *now);
  }
  // The model and the optimizer may be new, or the very ones of the broken run.
  if (first_tuning_.rate != saved.first_tuning.rate && first_tuning_.rate != saved.tuning.rate) {
    return fmt::format("it began with the learning rate {}, and this one with {}",
                       saved.first_tuning.rate, first_tuning_.rate);
  }
  if (first_tuning_.trainable != saved.first_tuning.trainable &&
      first_tuning_.trainable != saved.tuning.trainable) {
    return "it had other variables, or others were frozen";
  }
  if (saved.callbacks.size() != plan_.callbacks.size()) {
    return fmt::format("it had {} callbacks, and this one has {}", saved.callbacks.size(),
                       plan_.callbacks.size());
  }
  return has_same_data ? ""
                       : "its last batch, " + saved.place.last_digest + ", is not the same now";
}

void Run::RestoreVariables(const std::string& prefix) {
  if (!ranks_.leads()) return;
  Variables().Restore(prefix);
  if (course_.stopping.best_epoch == 0) return;
  const BundleReader reader(prefix);
  for (const NamedVariable& each : plan_.model->NamedVariables()) {
    const std::string key = kBestValuePrefix + each.path;
    best_values_.push_back(
        {each, reader.Has(key) ? reader.Read(key) : Variable::Of(each.variable).Read()});
  }
}

bool Run::Resume() {
  const std::string& named = plan_.resumption.directory;
  if (named.empty() && !(plan_.checkpoints && plan_.checkpoints->resume)) return false;
  const std::string directory = named.empty() ? plan_.checkpoints->directory : named;

  // Only the leading rank needs to see the files.
  std::string prefix;
  const std::vector<State> states = ranks_.Share("finding a checkpoint", [&] {
    if (ranks_.leads()) prefix = LatestCheckpoint(directory).value_or("");
    if (prefix.empty()) return std::vector<State>();
    const Tensor bytes = ReadCheckpoint(prefix, kRunStateKey);
    Check(bytes.dtype() == DType::kUInt8, "'{}' is {} in '{}'", kRunStateKey, bytes, prefix);
    return Unpacked<std::vector<State>>({bytes.data<char>(), bytes.bytes()});
  })[0];
  if (states.empty() && named.empty()) return false;
  if (states.empty()) Fail(Code::kNotFound, "'{}' has no checkpoint to resume from", named);

  const State& saved = states[ranks_.rank() < std::ssize(states) ? ranks_.rank() : 0];
  course_ = saved.course;
  feed_.emplace(sources_.training, ranks_, course_.seed);
  const bool has_same_data =
      !ranks_.Any("finding the next batch", [&] { return !feed_->Resume(frame_, saved.place); });
  if (!has_same_data) feed_->BeginPass(saved.place.pass);
  Prepare();
  const bool has_changed = ranks_.Any("comparing the setup", [&] {
    const std::string difference = DifferenceFrom(saved, has_same_data);
    if (difference.empty() || plan_.resumption.allow_changes) return !difference.empty();
    Fail(Code::kFailedPrecondition,
         "the checkpoints in '{}' are of another run: {}. Use another directory, or allow changes "
         "to go on from their weights",
         directory, difference);
  });

  // Callbacks begin first, so that what they set up gives way to what was saved.
  ranks_.Together("restoring a checkpoint", [&] {
    Tell(meter_.Now(Stage::kBegin, {}));
    RestoreVariables(prefix);
    const Tuning given = std::exchange(first_tuning_, saved.first_tuning);
    if (has_changed && given.rate != saved.first_tuning.rate) {
      optimizer_->set_learning_rate(first_tuning_.rate = given.rate);
    }
    if (has_changed && given.trainable != saved.first_tuning.trainable) {
      first_tuning_.trainable = given.trainable;
    } else {
      SetTrainable(saved.tuning);
    }
    if (saved.callbacks.size() != plan_.callbacks.size()) return;
    for (size_t i = 0; i < saved.callbacks.size(); ++i) {
      plan_.callbacks[i]->RestoreState(saved.callbacks[i]);
    }
  });
  JoinRanks();

  if (has_changed) {
    // Neither the figures nor the place of the other setup mean anything now.
    course_ = {.seed = course_.seed, .history = course_.history, .steps = course_.steps};
    best_values_.clear();
    feed_->BeginPass(saved.place.pass + (saved.course.steps_in_pass > 0 ? 1 : 0));
  } else {
    learner_.scorer().Merge(saved.totals);
    learner_.choices() = saved.training_shapes;
    if (evaluator_) evaluator_->choices() = saved.validation_shapes;
    Check(std::ssize(saved.random) == RandomState().size(), "the random state is damaged");
    SetRandomState(Tensor::Copy(DType::kUInt64, {std::ssize(saved.random)}, saved.random.data()));
  }
  ranks_.Together("resuming", [&] {
    if (plan_.checkpoints && RealPath(plan_.checkpoints->directory) != RealPath(directory)) {
      course_.saved_best = {};  // That checkpoint stays where it is.
    }
    if (course_.stopped || course_.epochs_done() >= plan_.settings.epochs) {
      meter_.Say(fmt::format("restored a run that had ended after {} epochs from {}",
                             course_.epochs_done(), prefix));
    }
  });
  return true;
}

}  // namespace capstan::nn::fit
