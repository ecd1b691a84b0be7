#pragma once

#include "nn/metrics/tally.h"

// What the metrics of classes share: one reading of labels and predictions, whatever their form.

namespace capstan::nn {

// The elements of a real or bool tensor. Float32 is not copied, since scores can be many.
class Reals {
 public:
  Reals(const Tensor& tensor, std::string_view name);
  double operator[](int64_t i) const {
    return is_wide_ ? values_.data<double>()[i] : static_cast<double>(values_.data<float>()[i]);
  }

 private:
  bool is_wide_;
  Tensor values_;
};

// The examples of a batch that count, checked.
class Examples {
 public:
  enum class Form : uint8_t {
    kBinary,   // Each score is an example of class 0 or 1. There are `width` outputs in a row.
    kScores,   // Each example has a row of `width` scores, one for each class.
    kClasses,  // Each prediction is a class number, and all numbers are below `width`.
  };

  struct One {
    int64_t index;  // Its first score is at `index`, or for kScores at `index * width`.
    double weight;
    int64_t truth;
    int64_t best;  // The predicted class, unless the form is kBinary.
  };

  Examples(const MetricBatch& batch, const LabelFormat& format);

  Form form = Form::kBinary;
  int64_t width = 1;
  Reals scores;
  std::vector<One> all;
  bool within_unit = true;  // Whether every score is from 0 to 1, as probabilities are.

 private:
  Tensor Settle(const Tensor& labels, const Tensor& predictions, LabelKind& kind);
  std::optional<int64_t> OneHotClass(const Reals& labels, int64_t index, bool is_stated) const;
  int64_t ClassNumber(double number, int64_t index, const char* name) const;
  int64_t BestOf(int64_t index);
};

// What a metric of classes keeps, for one reading of the scores.
class ClassCounts : public Counts {
 public:
  // If it fails, it has counted nothing.
  virtual void Add(const Examples& examples, bool logits) = 0;
};

using NewClassCounts = std::function<std::unique_ptr<ClassCounts>()>;

// For an entry with the arguments `label_kind`, `score_kind` and `ignore_index`.
Metric::Definition MetricOfClasses(std::string name, const Arguments& args, NewClassCounts make);

// Completes a signature, such as "Auc(average: Average = auto, ", with those arguments.
std::string WithClassArguments(std::string_view start);

// By the choice Average, but for `auto` and `micro`. A class whose value is NaN leaves a mean.
Tensor AverageOverClasses(std::string_view average, std::span<const double> values,
                          std::span<const double> supports);

}  // namespace capstan::nn
