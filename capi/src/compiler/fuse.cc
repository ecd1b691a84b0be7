#include <algorithm>
#include <map>

#include "compiler/compile.h"
#include "compiler/fused_loops.h"
#include "compiler/outline.h"

namespace capstan {
namespace {

constexpr size_t kLargestGroup = 32;

// Gathers elementwise instructions that feed each other into groups. A group stays open, and its
// instructions wait, until some other instruction needs one of its values.
class Fuser {
 public:
  explicit Fuser(Program& program)
      : program_(program), uses_(CountUses(program)), group_of_(program.values.size(), -1) {}

  void Run() {
    for (Program::Instruction& instruction : std::exchange(program_.instructions, {})) {
      if (Fusible::Of(program_, instruction)) {
        Join(std::move(instruction));
        continue;
      }
      // A waiting instruction could keep a variable's snapshot alive, and so force a write to copy.
      if (instruction.MayWrite()) CloseAll();
      for (const int input : instruction.inputs) Close(group_of_[input]);
      program_.instructions.push_back(std::move(instruction));
    }
    CloseAll();
  }

 private:
  using Group = std::vector<Program::Instruction>;

  const Shape& ShapeOf(const Program::Instruction& instruction) const {
    return program_.values[instruction.outputs[0]].shape;
  }

  void Join(Program::Instruction instruction) {
    Group group;
    for (const int input : instruction.inputs) {
      const auto feeder = open_.find(group_of_[input]);
      if (feeder == open_.end()) continue;
      if (ShapeOf(feeder->second[0]) == ShapeOf(instruction) &&
          group.size() + feeder->second.size() < kLargestGroup) {
        if (group.empty()) {
          group = std::move(feeder->second);
        } else {
          std::ranges::move(feeder->second, std::back_inserter(group));
        }
        open_.erase(feeder);
      } else {
        Close(feeder->first);
      }
    }
    group.push_back(std::move(instruction));
    for (const Program::Instruction& member : group) group_of_[member.outputs[0]] = next_group_;
    open_[next_group_++] = std::move(group);
  }

  void CloseAll() {
    while (!open_.empty()) Close(open_.begin()->first);
  }

  void Close(int id) {
    auto closed = open_.extract(id);
    if (closed.empty()) return;
    Group& group = closed.mapped();
    program_.instructions.push_back(group.size() == 1 ? std::move(group[0])
                                                      : Fused(std::move(group)));
  }

  Program::Instruction Fused(Group group) const {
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
