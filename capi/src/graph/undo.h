#pragma once

#include <unordered_set>

#include "core/tensor.h"

namespace capstan {

// A traced training step moves its statistics before it learns that its gradients are bad. This
// puts them back, so that a call which fails before its optimizer's update changes nothing.
class UndoLog {
 public:
  // Gathers what this thread notes while it lives.
  class Collector {
   public:
    explicit Collector(UndoLog& into);
    Collector(const Collector&) = delete;
    Collector& operator=(const Collector&) = delete;
    ~Collector();

   private:
    UndoLog* outer_;
  };

  // For whatever this thread is tracing: a small variable that it changes, and one that an
  // optimizer counts its updates in.
  static void NoteStatistic(const Tensor& variable);
  static void NoteCounter(const Tensor& variable);
  // Notes all of this log's again, as when one trace calls another.
  void PassOn() const;

  // The present values. Empty unless there are both statistics and a counter.
  Tensors Snapshot() const;
  // Does nothing if an optimizer has counted an update since.
  void Restore(const Tensors& snapshot) const;

 private:
  std::unordered_set<uint64_t> known_;
  Tensors statistics_;
  Tensors counters_;
};

}  // namespace capstan
