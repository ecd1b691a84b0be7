#pragma once

#include <atomic>

#include "model/model.h"
#include "model/onnx/schedule.h"

namespace capstan::onnx {

// A document, ready to be called.
class Runnable final : public Callback {
 public:
  explicit Runnable(Document document)
      : document_(std::move(document)), schedule_(ScheduleOf(document_)) {}

  const Document& document() const { return document_; }
  const Schedule& schedule() const { return *schedule_; }

 private:
  void Run(Invocation& invocation) const override;

  const Document document_;
  const std::shared_ptr<const Schedule> schedule_;
};

// An ONNX model, whose only signature is serving_default.
class OnnxModel final : public Model {
 public:
  // The document as it was read, which gets its variables here.
  static Ref<OnnxModel> From(Document document);
  // One whose variables are in place already.
  explicit OnnxModel(Document document);

  // Translates the graph in the frame of each call. The signature calls traces of it.
  const Runnable& runnable() const { return *runnable_; }

  std::string format() const override { return "OnnxModel"; }
  // The document, with a type for each output that lacks one.
  Document DocumentToSave() const;
  void Save(const std::string& directory) const override;

 private:
  const Ref<const Runnable> runnable_;
};

}  // namespace capstan::onnx
