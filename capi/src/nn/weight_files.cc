#include "nn/weight_files.h"

#include <algorithm>
#include <set>

#include "cpu/elementwise/convert.h"
#include "formats/files/assignment.h"
#include "formats/safetensors/reader.h"
#include "formats/safetensors/writer.h"
#include "nn/tree/patterns.h"
#include "runtime/variable.h"

namespace capstan::nn {
namespace {

bool ConvertsExactly(DType from, DType to) {
  return from == to ||
         (kFloating.Contains(from) && kFloating.Contains(to) && SizeOf(from) < SizeOf(to));
}

// Which tensor goes to which variable.
class WeightPlan final : public ValueSource {
 public:
  explicit WeightPlan(const safetensors::Reader& reader) : reader_(reader) {}

  void Add(const std::string& name, const Tensor& variable) {
    names_.push_back(name);
    variables_.push_back(variable);
  }

  void Assign() const { AssignAllOrNone(*this, variables_); }

  TensorType TypeOf(size_t i) const override {
    return {Variable::Of(variables_[i]).dtype(), reader_.EntryOf(names_[i]).shape};
  }

  void ReadInto(size_t i, const Tensor& target) const override {
    if (reader_.EntryOf(names_[i]).dtype == target.dtype()) {
      return reader_.ReadInto(names_[i], target);
    }
    const Tensor narrow = reader_.Read(names_[i]);
    cpu::Convert(narrow.dtype(), narrow.raw(), target.dtype(), target.raw(), target.size());
  }

 private:
  const safetensors::Reader& reader_;
  std::vector<std::string> names_;
  Tensors variables_;
};

std::string SectionOf(std::string_view title, const std::vector<std::string>& items) {
  std::string text = items.empty() ? "" : fmt::format("\n{} ({}):", title, items.size());
  for (const std::string& item : items) text += "\n  " + item;
  return text;
}

}  // namespace

void SaveWeights(const Layer& layer, const std::string& path, const safetensors::Metadata& metadata,
                 int64_t max_shard_bytes) {
  std::vector<std::string> names;
  Tensors values;
  for (const auto& [name, variable] : layer.NamedVariables()) {
    names.push_back(name);
    values.push_back(Variable::Of(variable).Read());
  }
  safetensors::Write(path, names, values, metadata, max_shard_bytes);
}

void LoadWeights(const Layer& layer, const std::string& path,
                 const std::vector<std::string>& skipped) {
  const std::vector<NamedVariable> variables = layer.NamedVariables();
  const safetensors::Reader reader(path);
  std::set<std::string> paths;
  for (const NamedVariable& each : variables) paths.insert(each.path);

  Patterns skips(skipped);
  WeightPlan plan(reader);
  std::set<std::string> claimed;
  std::vector<std::string> missing;
  std::vector<std::string> misfits;
  for (const auto& [own_name, variable] : variables) {
    // PyTorch joins the parts of a path with dots.
    std::string name = own_name;
    if (!reader.Has(name)) std::ranges::replace(name, '/', '.');
    if (!reader.Has(name) || paths.contains(name)) name = own_name;
    claimed.insert(name);
    const bool is_skipped = skips.Match(own_name);
    if (skips.Match(name) || is_skipped) continue;
    const TensorType wanted = Variable::Of(variable).Describe()->types[0];
    if (!reader.Has(name)) {
      missing.push_back(fmt::format("{}: {}", name, wanted));
      continue;
    }
    const safetensors::Entry& entry = reader.EntryOf(name);
    if (!ConvertsExactly(entry.dtype, wanted.dtype) || !wanted.shape.Covers(entry.shape)) {
      misfits.push_back(fmt::format("{}: {} in the file, {} in the layer", name, entry, wanted));
    }
    plan.Add(name, variable);
  }
  std::vector<std::string> extra;
  for (const std::string& name : reader.Names()) {
    if (claimed.contains(name) || skips.Match(name)) continue;
    extra.push_back(fmt::format("{}: {}", name, reader.EntryOf(name)));
  }
  std::string report = SectionOf("missing from the file", missing) +
                       SectionOf("extra in the file", extra) +
                       SectionOf("of another shape or type", misfits);
  if (const std::string* unused = skips.Unused()) {
    report += fmt::format("\nnothing in either matches '{}', which was to be skipped", *unused);
  }
  Check(report.empty(),
        "'{}' does not fit {}, so nothing was loaded. To load a part, name the rest as skipped.{}",
        path, layer.name(), report);
  plan.Assign();
}

}  // namespace capstan::nn
