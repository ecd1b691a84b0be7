#include "nn/tree/layer.h"

#include <algorithm>

#include "autodiff/callback.h"
#include "graph/trace.h"
#include "nn/tree/listings.h"
#include "nn/tree/survey.h"
#include "nn/tree/variable_spy.h"
#include "runtime/debug/scopes.h"
#include "runtime/variable.h"

namespace capstan::nn {
namespace {

void SetWeightTrainable(const Tensor& handle, bool trainable) {
  Variable& variable = Variable::Of(handle);
  if (variable.role() == Variable::Role::kWeight) variable.set_trainable(trainable);
}

bool IsUnder(std::string_view path, std::string_view prefix) {
  return path.starts_with(prefix) && (path.size() == prefix.size() || path[prefix.size()] == '/');
}

bool IsWithin(const Layer& layer, const Layer& other) {
  const std::vector<const Layer*> above = Survey::SelfAndAncestors(layer);
  return std::ranges::find(above, &other) != above.end();
}

}  // namespace

Layer::~Layer() {
  const std::lock_guard lock(TreeMutex());
  for (const Part& part : parts_) {
    if (part.layer) part.layer->parents_.erase(this);
  }
  ForgetListing(*this);
}

Tensors Layer::Call(TensorSpan inputs, bool training) {
  RequireStackRoom();
  const VariableSpy::Reader reader(*this);
  return debug::InLayer(*label_, inputs, [&] { return Forward(inputs, training); });
}

void Layer::Build(const std::vector<TensorType>& inputs) {
  const bool can_run = std::ranges::all_of(
      inputs, [](const TensorType& type) { return type.shape.Slice(1).IsFullyKnown(); });
  const Ref<Trace> trace = can_run ? nullptr : New<Trace>(EmptyFrame());
  Tensors values;
  for (const TensorType& type : inputs) {
    Dims dims = type.shape.dims();
    std::ranges::replace(dims, kUnknownDim, int64_t{1});
    values.push_back(trace ? trace->AddArgument(type) : Tensor::Zeros(type.dtype, dims));
  }
  const Frame frame = trace ? trace->FrameInside(EmptyFrame()) : Frame();
  const FrameScope scope(frame);
  Call(values, false);
}

bool Layer::IsBuilt() const {
  return std::ranges::all_of(Survey::Of(*this).layers, &Layer::HasOwnVariables);
}

void Layer::Add(const Part& part) {
  Check(!part.name.empty(), "a part of {} needs a name", name_);
  if (!part.layer) Variable::Of(part.variable);
  {
    const std::lock_guard lock(TreeMutex());
    Check(!part_names_.contains(part.name), "{} already has a part named '{}'", name_, part.name);
    if (part.layer) {
      Check(!IsWithin(*this, *part.layer),
            "{} cannot have {} as its part '{}': it would contain itself", name_, part.layer->name_,
            part.name);
      GrowTo(part.layer->height_ + 1);
      part.layer->parents_.insert(this);
      label_->AddPart(part.name, *part.layer->label_);
    }
    part_names_.insert(part.name);
    parts_.push_back(part);
  }
  NoteTreeChange();
  if (trainable_->Peek() != 0) return;
  part.layer ? part.layer->SetTrainable(false) : SetWeightTrainable(part.variable, false);
}

void Layer::GrowTo(int height) {
  if (height <= height_) return;
  Check(height <= kMaxDepth, "layers cannot be nested more than {} deep", kMaxDepth);
  for (Layer* parent : parents_) parent->GrowTo(height + 1);
  height_ = height;
}

void Layer::ReplaceVariables(std::vector<Part> variables) {
  const std::lock_guard lock(TreeMutex());
  parts_.swap(variables);
  NoteTreeChange();
}

void Layer::NoteUses(const std::vector<Use>& uses) {
  std::vector<Use> strays;
  const std::lock_guard lock(TreeMutex());
  strays = Survey::StraysAmong(*this, uses);
  // A call that met none says nothing of a branch that it did not take.
  if (strays.empty()) return;
  strays_.swap(strays);
  NoteTreeChange();
}

void Layer::SetTrainable(bool trainable) {
  const Survey survey = Survey::Of(*this);
  for (const Layer* layer : survey.layers) layer->trainable_->Set(trainable ? 1 : 0);
  for (const Tensor& variable : survey.variables) SetWeightTrainable(variable, trainable);
}

// A shared layer has a path for each of its uses, of which a survey gives only the first.
std::vector<Ref<Layer>> Layer::LayersAt(std::string_view path) const {
  std::vector<Ref<Layer>> found;
  std::vector<std::pair<const Layer*, std::string_view>> pending = {{this, path}};
  const std::lock_guard lock(TreeMutex());
  while (!pending.empty()) {
    const auto [layer, rest] = pending.back();
    pending.pop_back();
    for (const Part& part : layer->parts_) {
      if (!part.layer || !IsUnder(rest, part.name)) continue;
      if (rest == part.name) {
        found.push_back(part.layer);
      } else {
        pending.emplace_back(part.layer.get(), rest.substr(part.name.size() + 1));
      }
    }
  }
  return found;
}

void Layer::SetTrainable(std::string_view path, bool trainable) {
  while (path.ends_with('/')) path.remove_suffix(1);
  Check(!path.empty(), "the path of what to freeze or unfreeze in {} is empty", name_);
  const std::vector<Ref<Layer>> layers = LayersAt(path);
  for (const Ref<Layer>& layer : layers) layer->SetTrainable(trainable);
  if (!layers.empty()) return;

  const Survey survey = Survey::Of(*this, true);
  bool found = false;
  for (size_t i = 0; i < survey.variables.size(); ++i) {
    const Tensor& variable = survey.variables[i];
    if (IsUnder(survey.variable_paths[i], path) || IsUnder(Variable::Of(variable).name(), path)) {
      SetWeightTrainable(variable, trainable);
      found = true;
    }
  }
  Check(found, "{} has no layer or variable under '{}'", name_, path);
}

Survey Layer::CompleteSurvey(bool with_paths, bool frozen_may_be_unbuilt) const {
  Survey survey = Survey::Of(*this, with_paths);
  for (size_t i = 0; i < survey.layers.size(); ++i) {
    const Layer& layer = *survey.layers[i];
    layer.InspectFields();
    if (layer.HasOwnVariables() || (frozen_may_be_unbuilt && !layer.trainable())) continue;
    if (!with_paths) return CompleteSurvey(true, frozen_may_be_unbuilt);
    Fail(Code::kFailedPrecondition,
         "{}{}{} does not have all of its variables yet, since that {} has not been called: call "
         "or build the model once first",
         name_, i > 0 ? "/" : "", survey.layer_paths[i], layer.name_);
  }
  const std::lock_guard lock(TreeMutex());
  survey.RequireNoStrays();
  return survey;
}

Tensors Layer::Variables() const { return CompleteSurvey(false, false).variables; }

std::vector<NamedVariable> Layer::NamedVariables() const {
  Survey survey = CompleteSurvey(true, false);
  std::vector<NamedVariable> named(survey.variables.size());
  for (size_t i = 0; i < named.size(); ++i) {
    named[i] = {std::move(survey.variable_paths[i]), std::move(survey.variables[i])};
  }
  return named;
}

Tensors Layer::TrainableVariables() const {
  const uint64_t generation = TreeGeneration();
  Survey survey = CompleteSurvey(false, true);
  Tensors trainable;
  for (Tensor& variable : survey.variables) {
    if (Variable::Of(variable).trainable()) trainable.push_back(std::move(variable));
  }
  RememberListing(*this, trainable, generation);
  return trainable;
}

void Layer::RequireAccountedFor(const Part& other) const {
  const auto fail = [&] {
    FailOnStray(name_, fmt::format("the {} in its field '{}'",
                                   other.layer ? other.layer->name_ : "variable", other.name));
  };
  std::vector<Use> uses;
  if (other.layer) {
    {
      const std::lock_guard lock(TreeMutex());
      if (IsWithin(*this, *other.layer) || IsWithin(*other.layer, *this)) return;
    }
    const Survey survey = Survey::Of(*other.layer);
    for (const Layer* layer : survey.layers) {
      layer->InspectFields();
      if (layer->HasOwnVariables() || !layer->trainable()) continue;
      // It has no variables to go by yet.
      const std::lock_guard lock(TreeMutex());
      const auto holds_it = [&](const Layer* holder) { return IsWithin(*layer, *holder); };
      if (std::ranges::none_of(Survey::SelfAndAncestors(*this), holds_it)) fail();
    }
    for (const Tensor& variable : survey.variables) uses.push_back({variable});
  } else {
    uses.push_back({other.variable});
  }
  const std::lock_guard lock(TreeMutex());
  if (!Survey::StraysAmong(*this, uses).empty()) fail();
}

}  // namespace capstan::nn
