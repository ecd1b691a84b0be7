#include "compiler/bands/band_layout.h"

#include <algorithm>
#include <map>

#include "compiler/bands/row_wise.h"
#include "core/allocator.h"

namespace capstan {
namespace {

using cpu::BandLayout;
using Need = RowWise::Need;
using Place = BandLayout::Place;
using Stage = BandLayout::Stage;

class Builder {
 public:
  Builder(const Program& program, BandLayout& layout)
      : program_(program),
        layout_(layout),
        first_buffer_(program.num_arguments + static_cast<int>(program.results.size())),
        places_(program.values.size()) {
    for (const Program::Instruction& instruction : program.instructions)
      hows_.push_back(*RowWise::Of(program, instruction));
  }

  void Build() {
    layout_.has_rows.resize(program_.num_arguments);
    for (int i = 0; i < program_.num_arguments; ++i) places_[i] = {i};
    int holder = program_.num_arguments;
    for (const int result : program_.results) places_[result] = {holder++, 0, RowBytes(result)};
    PlacePartsInWholes();
    for (size_t s = 0; s < hows_.size(); ++s) Add(program_.instructions[s], hows_[s]);
    ShareScratch();
  }

 private:
  int64_t Width(int value) const { return program_.values[value].shape.Slice(1).NumElements(); }
  int64_t RowBytes(int value) const {
    return Width(value) * static_cast<int64_t>(SizeOf(program_.values[value].dtype));
  }
  static Place Shifted(Place place, int64_t bytes) {
    return {place.holder, place.offset + bytes, place.stride};
  }

  // A value that has no place yet gets a buffer.
  Place RowsOf(int value) {
    if (value < program_.num_arguments) {
      layout_.has_rows[value] = true;
      return {value, 0, RowBytes(value)};
    }
    if (!places_[value]) {
      places_[value] = {first_buffer_ + static_cast<int>(buffer_bytes_.size()), 0, RowBytes(value)};
      constexpr auto kUnit = static_cast<int64_t>(kAlignment);
      buffer_bytes_.push_back(CeilDivide(RowBytes(value), kUnit) * kUnit);
    }
    return *places_[value];
  }

  // Backwards, so that a whole has its place before its parts.
  void PlacePartsInWholes() {
    std::vector<bool> is_cut(places_.size());
    for (size_t s = 0; s < hows_.size(); ++s) {
      for (const int output : program_.instructions[s].outputs) {
        is_cut[output] = hows_[s].kind == RowWise::Kind::kCut;
      }
    }
    for (size_t s = hows_.size(); s-- > 0;) {
      if (hows_[s].kind != RowWise::Kind::kJoin) continue;
      ForEachPart(program_.instructions[s], hows_[s], [&](int part, Place place) {
        if (!places_[part] && !is_cut[part]) places_[part] = place;
      });
    }
  }

  // Visits the inputs of a join or the outputs of a cut, with their places in the whole.
  template <typename Visit>
  void ForEachPart(const Program::Instruction& instruction, const RowWise& how,
                   const Visit& visit) {
    const auto first = std::ranges::find(how.needs, Need::kRow) - how.needs.begin();
    const auto data =
        std::span(instruction.inputs).subspan(first, std::ranges::count(how.needs, Need::kRow));
    const bool is_cut = how.kind == RowWise::Kind::kCut;
    Place place = RowsOf(is_cut ? data[0] : instruction.outputs[0]);
    for (const int part : is_cut ? std::span(instruction.outputs) : data) {
      visit(part, place);
      place = Shifted(place, RowBytes(part));
    }
  }

  void Add(const Program::Instruction& instruction, const RowWise& how) {
    switch (how.kind) {
      case RowWise::Kind::kLoop:
        return AddLoop(instruction, how);
      case RowWise::Kind::kProduct:
        return AddProduct(instruction);
      case RowWise::Kind::kCut:
        return ForEachPart(instruction, how, [&](int part, Place place) {
          if (!places_[part]) places_[part] = place;
          AddCopy(part, place, RowsOf(part));
        });
      case RowWise::Kind::kJoin:
        return ForEachPart(instruction, how,
                           [&](int part, Place place) { AddCopy(part, RowsOf(part), place); });
    }
  }

  Stage& AddStage(Stage::Kind kind, int value, Place output) {
    return layout_.stages.emplace_back(
        Stage{kind, {}, output, program_.values[value].dtype, Width(value)});
  }

  void AddCopy(int value, Place from, Place to) {
    if (from.holder == to.holder && from.offset == to.offset) return;
    AddStage(Stage::Kind::kCopy, value, to).inputs = {from};
    layout_.cycles_per_row += static_cast<double>(RowBytes(value)) / 16;
  }

  void AddLoop(const Program::Instruction& instruction, const RowWise& how) {
    const int output = instruction.outputs[0];
    Stage& stage = AddStage(Stage::Kind::kLoop, output, RowsOf(output));
    stage.loop = how.loop.run;
    stage.is_flat = stage.output.stride == RowBytes(output);
    for (size_t i = 0; i < instruction.inputs.size(); ++i) {
      const int input = instruction.inputs[i];
      const Need need = how.needs[i];
      const Place& place =
          stage.inputs.emplace_back(how.FollowsRows(i) ? RowsOf(input) : Place{input});
      if (need == Need::kScalar || need == Need::kElement) stage.repeated |= 1U << i;
      stage.is_flat &=
          need == Need::kScalar || (need == Need::kRow && place.stride == RowBytes(input));
    }
    layout_.cycles_per_row +=
        static_cast<double>(stage.width * static_cast<int64_t>(how.loop.cost)) / cpu::kLoopBlock;
  }

  void AddProduct(const Program::Instruction& instruction) {
    const std::pair key(instruction.inputs[1], instruction.op->attr<bool>("transpose_b"));
    const auto [found, is_new] = factors_.try_emplace(key, layout_.factors.size());
    if (is_new) layout_.factors.push_back({key.first, key.second});
    ++layout_.factors[found->second].uses;
    Stage& stage =
        AddStage(Stage::Kind::kProduct, instruction.outputs[0], RowsOf(instruction.outputs[0]));
    stage.inputs = {RowsOf(instruction.inputs[0])};
    stage.factor = found->second;
    layout_.cycles_per_row += static_cast<double>(stage.width * Width(instruction.inputs[0])) / 32;
  }

  // A buffer takes the room that was left last, which is the likeliest to be in the cache.
  void ShareScratch() {
    const auto for_each_buffer = [&](const Stage& stage, const auto& visit) {
      for (const Place& place : stage.inputs) {
        if (place.holder >= first_buffer_) visit(place.holder - first_buffer_);
      }
      if (stage.output.holder >= first_buffer_) visit(stage.output.holder - first_buffer_);
    };
    std::vector<int> uses_left(buffer_bytes_.size());
    for (const Stage& stage : layout_.stages) {
      for_each_buffer(stage, [&](int buffer) { ++uses_left[buffer]; });
    }
    layout_.buffers.assign(buffer_bytes_.size(), -1);
    std::map<int64_t, std::vector<int64_t>> vacant;
    for (const Stage& stage : layout_.stages) {
      for_each_buffer(stage, [&](int buffer) {
        if (layout_.buffers[buffer] >= 0) return;
        std::vector<int64_t>& rooms = vacant[buffer_bytes_[buffer]];
        if (rooms.empty()) {
          rooms.push_back(layout_.scratch_bytes);
          layout_.scratch_bytes += buffer_bytes_[buffer];
        }
        layout_.buffers[buffer] = rooms.back();
        rooms.pop_back();
      });
      for_each_buffer(stage, [&](int buffer) {
        if (--uses_left[buffer] == 0)
          vacant[buffer_bytes_[buffer]].push_back(layout_.buffers[buffer]);
      });
    }
  }

  const Program& program_;
  BandLayout& layout_;
  int first_buffer_;
  std::vector<RowWise> hows_;
  std::vector<std::optional<Place>> places_;
  std::vector<int64_t> buffer_bytes_;
  std::map<std::pair<int, bool>, int> factors_;
};

}  // namespace

cpu::BandLayout LayOutBands(const Program& program) {
  BandLayout layout;
  Builder(program, layout).Build();
  return layout;
}

}  // namespace capstan
