#pragma once

#include <functional>

#include "autodiff/callback.h"
#include "nn/catalog/catalog.h"
#include "nn/labels.h"

namespace capstan::nn {

// Every loss takes weights, and has the argument `reduction`: last, unless its signature places it.
struct LossEntry : Description {
  static constexpr std::string_view kKind = "loss";

  using Body =
      std::function<Tensor(const Tensor& labels, const Tensor& predictions, const Arguments&)>;

  LossEntry(std::string_view signature, std::string_view documentation);

  // `body` gives one value for each example. A loss of classes names its kind of labels, and takes
  // logits. One of sparse labels has the argument `ignore_index`.
  void Each(Body body, LabelKind kind = LabelKind::kAuto);

  Body each;
  LabelKind labels = LabelKind::kAuto;
};

// In the current frame. See capstan/loss.h. `weights` may be absent.
Tensor Loss(std::string_view kind, std::string_view arguments, const Tensor& labels,
            const Tensor& predictions, const Tensor& weights = {});

// A loss with its arguments, or the host's. It never changes. Its methods use the current frame,
// and their weights and masks may be absent.
class LossObject final : public Object {
 public:
  // `weighted` is whether weights or a mask will be applied to the values that it gives.
  using Each = std::function<Tensor(const Tensor& labels, const Tensor& y, bool weighted)>;

  struct Terms {
    Tensor value;  // A scalar: the sum if sums(), and otherwise the mean, which is 0 of nothing.
    Tensor count;  // A float64 scalar: the examples that are neither masked nor ignored.
  };

  LossObject(std::string name, std::string description, Each each, std::string reduction,
             LabelFormat format);

  const std::string& name() const { return name_; }
  // With all its arguments.
  const std::string& description() const { return description_; }
  const LabelFormat& format() const { return format_; }
  bool sums() const { return reduction_ == "sum"; }

  Tensor Call(const Tensor& labels, const Tensor& predictions, const Tensor& weights = {}) const;
  Terms Compute(const Tensor& labels, const Tensor& predictions, const Tensor& weights = {},
                const Tensor& mask = {}) const;

 private:
  std::string name_;
  std::string description_;
  Each each_;
  std::string reduction_;
  LabelFormat format_;
};

// As in NewLoss("Huber", "delta=2").
Ref<LossObject> NewLoss(std::string_view kind, std::string_view arguments = "");

// See Capstan_NewHostLoss.
Ref<LossObject> NewHostLoss(const std::string& name, Ref<const Callback> each);

}  // namespace capstan::nn
