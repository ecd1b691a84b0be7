#include "graph/undo.h"

#include "runtime/variable.h"

namespace capstan {
namespace {

thread_local UndoLog* collecting_undo = nullptr;

}  // namespace

UndoLog::Collector::Collector(UndoLog& into) : outer_(std::exchange(collecting_undo, &into)) {}

UndoLog::Collector::~Collector() { collecting_undo = outer_; }

void UndoLog::NoteStatistic(const Tensor& variable) {
  UndoLog* log = collecting_undo;
  if (log != nullptr && log->known_.insert(variable.id()).second) {
    log->statistics_.push_back(variable);
  }
}

void UndoLog::NoteCounter(const Tensor& variable) {
  UndoLog* log = collecting_undo;
  if (log != nullptr && log->known_.insert(variable.id()).second)
    log->counters_.push_back(variable);
}

void UndoLog::PassOn() const {
  for (const Tensor& variable : statistics_) NoteStatistic(variable);
  for (const Tensor& variable : counters_) NoteCounter(variable);
}

Tensors UndoLog::Snapshot() const {
  Tensors values;
  if (statistics_.empty() || counters_.empty()) return values;
  for (const Tensor& variable : counters_) values.push_back(Variable::Of(variable).Read());
  for (const Tensor& variable : statistics_) values.push_back(Variable::Of(variable).Read());
  return values;
}

void UndoLog::Restore(const Tensors& snapshot) const {
  if (snapshot.empty()) return;
  for (size_t i = 0; i < counters_.size(); ++i) {
    if (Variable::Of(counters_[i]).Read().ToInt() != snapshot[i].ToInt()) return;
  }
  for (size_t i = 0; i < statistics_.size(); ++i) {
    Variable::Of(statistics_[i]).Assign(snapshot[counters_.size() + i]);
  }
}

}  // namespace capstan
