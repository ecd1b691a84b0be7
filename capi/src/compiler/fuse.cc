#include <algorithm>
#include <map>

#include "compiler/compile.h"
#include "compiler/fused_loops.h"
#include "compiler/outline.h"

namespace capstan {
namespace {

constexpr size_t kLargestGroup = 32;

// Gathers elementwise steps that feed each other into groups. A group stays open, and its steps
// wait, until some other step needs one of its values.
class Fuser {
 public:
  explicit Fuser(Program& program)
      : program_(program), uses_(CountUses(program)), group_of_(program.values.size(), -1) {}

  void Run() {
    for (Program::Step& step : std::exchange(program_.steps, {})) {
      if (Fusible::Of(program_, step)) {
        Join(std::move(step));
        continue;
      }
      // A waiting step could keep a variable's snapshot alive, and so force a write to copy.
      if (step.MayWrite()) CloseAll();
      for (const int input : step.inputs) Close(group_of_[input]);
      program_.steps.push_back(std::move(step));
    }
    CloseAll();
  }

 private:
  using Group = std::vector<Program::Step>;

  const Shape& ShapeOf(const Program::Step& step) const {
    return program_.values[step.outputs[0]].shape;
  }

  void Join(Program::Step step) {
    Group group;
    for (const int input : step.inputs) {
      const auto feeder = open_.find(group_of_[input]);
      if (feeder == open_.end()) continue;
      if (ShapeOf(feeder->second[0]) == ShapeOf(step) &&
          group.size() + feeder->second.size() < kLargestGroup) {
        std::ranges::move(feeder->second, std::back_inserter(group));
        open_.erase(feeder);
      } else {
        Close(feeder->first);
      }
    }
    group.push_back(std::move(step));
    for (const Program::Step& member : group) group_of_[member.outputs[0]] = next_group_;
    open_[next_group_++] = std::move(group);
  }

  void CloseAll() {
    while (!open_.empty()) Close(open_.begin()->first);
  }

  void Close(int id) {
    auto closed = open_.extract(id);
    if (closed.empty()) return;
    Group& group = closed.mapped();
    program_.steps.push_back(group.size() == 1 ? std::move(group[0]) : Fused(std::move(group)));
  }

  Program::Step Fused(Group group) const {
    Outline outline(program_, uses_, std::move(group));
    outline.call.compound = New<FusedLoops>(outline.inner);
    return std::move(outline.call);
  }

  Program& program_;
  std::vector<int> uses_;
  std::vector<int> group_of_;
  std::map<int, Group> open_;
  int next_group_ = 0;
};

}  // namespace

void FuseElementwise(Program& program) { Fuser(program).Run(); }

}  // namespace capstan
