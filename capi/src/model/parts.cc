#include "model/parts.h"

#include <map>
#include <set>

#include "core/error.h"
#include "core/shape.h"

namespace capstan {
namespace {

constexpr std::string_view kValuesSuffix = ".values";

std::string RowSplitsName(const std::string& name, int level) {
  return fmt::format("{}.row_splits_{}", name, level);
}

// Of the value that `tensor` holds the values of. Dense if there is none.
NamedValue CompositeAround(const std::string& tensor, const std::set<std::string>& all) {
  if (!tensor.ends_with(kValuesSuffix)) return {tensor, kDenseLayout};
  const std::string name = tensor.substr(0, tensor.size() - kValuesSuffix.size());
  if (all.contains(name)) return {tensor, kDenseLayout};
  if (all.contains(name + ".indices") && all.contains(name + ".dense_shape")) {
    return {name, kSparseLayout};
  }
  int levels = 0;
  while (levels < kMaxRank && all.contains(RowSplitsName(name, levels))) ++levels;
  return {levels > 0 ? name : tensor, levels};
}

}  // namespace

int CountOfParts(int layout) {
  Check(layout >= kSparseLayout && layout <= kMaxRank,
        "a layout is -1 for sparse, 0 for dense, or up to {} ragged dimensions; got {}", kMaxRank,
        layout);
  return layout == kSparseLayout ? 3 : layout + 1;
}

Names PartNames(const std::string& name, int layout) {
  const int count = CountOfParts(layout);
  if (layout == kDenseLayout) return {name};
  const std::string values = name + std::string(kValuesSuffix);
  if (layout == kSparseLayout) return {name + ".indices", values, name + ".dense_shape"};
  Names parts(count, values);
  for (int level = 0; level < layout; ++level) parts[level + 1] = RowSplitsName(name, level);
  return parts;
}

std::vector<NamedValue> ValuesNamedBy(const Names& tensors) {
  const std::set<std::string> all(tensors.begin(), tensors.end());
  std::vector<NamedValue> values;
  std::set<std::string> parts;
  for (const std::string& tensor : tensors) {
    const auto& [name, layout] = values.emplace_back(CompositeAround(tensor, all));
    if (layout == kDenseLayout) continue;
    for (const std::string& part : PartNames(name, layout)) parts.insert(part);
  }
  std::erase_if(values, [&](const NamedValue& value) {
    return value.layout == kDenseLayout && parts.contains(value.name);
  });
  return values;
}

Names KeywordsFor(const Names& tensors) {
  std::map<std::string, std::string> keyword_of;
  for (const auto& [name, layout] : ValuesNamedBy(tensors)) {
    int number = 0;
    for (const std::string& part : PartNames(name, layout)) {
      keyword_of[part] = number == 0 ? name : fmt::format("{}_{}", name, number);
      ++number;
    }
  }
  Names keywords = tensors;
  for (std::string& keyword : keywords) keyword = keyword_of.at(keyword);
  return keywords;
}

}  // namespace capstan
