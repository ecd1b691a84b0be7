#include "runtime/debug/layer_label.h"

#include <mutex>
#include <unordered_set>

namespace capstan::debug {
namespace {

std::mutex& LabelsMutex() {
  // Never destroyed: the host may free a layer while the process exits.
  static auto* const mutex = new std::mutex;
  return *mutex;
}

}  // namespace

Types TypesOf(TensorSpan tensors) {
  Types types;
  for (const Tensor& tensor : tensors) {
    types.push_back(tensor ? TensorType{tensor.dtype(), tensor.shape()} : TensorType());
  }
  return types;
}

std::string ListTypes(const Types& types) {
  std::string text;
  for (const TensorType& type : types) {
    if (!text.empty()) text += ", ";
    text += type.dtype == DType::kInvalid ? "none" : ToString(type);
  }
  return text.empty() ? "nothing" : text;
}

LayerLabel::~LayerLabel() {
  const std::lock_guard lock(LabelsMutex());
  for (const Part& part : parts_) {
    std::erase_if(part.label->holders_, [&](const Holder& holder) { return holder.label == this; });
  }
}

void LayerLabel::AddPart(const std::string& name, LayerLabel& part) {
  const std::lock_guard lock(LabelsMutex());
  parts_.push_back({name, &part});
  part.holders_.push_back({this, static_cast<int>(parts_.size()) - 1});
}

std::vector<LayerLabel::Part> LayerLabel::parts() const {
  const std::lock_guard lock(LabelsMutex());
  return parts_;
}

std::string LayerLabel::Path() const {
  const std::lock_guard lock(LabelsMutex());
  std::string path;
  const LayerLabel* label = this;
  while (!label->holders_.empty()) {
    const Holder& holder = label->holders_[0];
    label = holder.label;
    path.insert(0, "/" + label->parts_[holder.position].name);
  }
  return label->kind_ + path;
}

std::optional<std::string> LayerLabel::PathIn(const LayerLabel& outer, int position) const {
  const std::lock_guard lock(LabelsMutex());
  if (position < std::ssize(outer.parts_) && outer.parts_[position].label.get() == this) {
    return "/" + outer.parts_[position].name;
  }
  std::vector<std::pair<const LayerLabel*, std::string>> found = {{this, ""}};
  std::unordered_set<const LayerLabel*> seen;
  for (size_t i = 0; i < found.size(); ++i) {
    const auto [label, path] = found[i];
    if (label == &outer) return path;
    for (const Holder& holder : label->holders_) {
      if (!seen.insert(holder.label).second) continue;
      found.emplace_back(holder.label,
                         fmt::format("/{}{}", holder.label->parts_[holder.position].name, path));
    }
  }
  return std::nullopt;
}

void LayerLabel::NoteFirstCall(TensorSpan inputs, TensorSpan outputs) {
  const std::lock_guard lock(LabelsMutex());
  if (was_called_) return;
  first_call_ = {TypesOf(inputs), TypesOf(outputs)};
  was_called_ = true;
}

}  // namespace capstan::debug
