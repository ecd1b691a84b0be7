#include "compiler/matching/rules/axis_roles.h"

#include <algorithm>

namespace capstan::matching {
namespace {

bool IsOrderFor(const Roles& roles, Dims order) {
  std::ranges::sort(order);
  for (size_t i = 0; i < order.size(); ++i) {
    if (order[i] != static_cast<int64_t>(i)) return false;
  }
  return order.size() == roles.size();
}

std::string EquationOf(const Op& op) {
  if (op.name() == "Einsum") return op.attr<std::string>("equation");
  return fmt::format("...{},...{}->...ik", op.attr<bool>("adj_x") ? "ji" : "ij",
                     op.attr<bool>("adj_y") ? "kj" : "jk");
}

}  // namespace

Roles RolesAfter(const Roles& input, const Dims& order) {
  if (!IsOrderFor(input, order)) return {};
  Roles output;
  for (const int64_t axis : order) output += input[axis];
  return output;
}

Roles RolesBefore(const Roles& output, const Dims& order) {
  if (!IsOrderFor(output, order)) return {};
  Roles input = output;
  for (size_t i = 0; i < order.size(); ++i) input[order[i]] = output[i];
  return input;
}

Dims OrderFrom(const Roles& input, const Roles& output) {
  Dims order;
  for (const char role : output) order.push_back(static_cast<int64_t>(input.find(role)));
  return order;
}

std::optional<LabelledProduct> LabelledProduct::Of(const Op& op, int rank) {
  const std::string equation = EquationOf(op);
  const size_t comma = equation.find(',');
  const size_t arrow = equation.find("->");
  if (arrow == std::string::npos || comma > arrow) return {};
  LabelledProduct product;
  product.labels_[0] = equation.substr(0, comma);
  product.labels_[1] = equation.substr(comma + 1, arrow - comma - 1);
  product.labels_[kOutput] = equation.substr(arrow + 2);
  // An ellipsis is taken only where it stands for both B and H.
  const bool has_ellipsis = equation.find('.') != std::string::npos;
  product.broadcasts_ = has_ellipsis && op.name() != "BatchMatMul";
  for (std::string& labels : product.labels_) {
    if (has_ellipsis) {
      const size_t dots = labels.find("...");
      if (dots == std::string::npos) return {};
      labels.replace(dots, 3, "01", rank - 2);
    }
    if (std::ssize(labels) != rank) return {};
    for (const char label : labels) {
      if (std::ranges::count(labels, label) > 1) return {};
    }
  }
  return product;
}

Roles LabelledProduct::RolesOf(int wanted, int given, const Roles& roles) const {
  if (roles.size() != labels_[given].size()) return {};
  Roles found;
  for (const char label : labels_[wanted]) {
    const size_t axis = labels_[given].find(label);
    // What `given` lacks, the other two must share.
    if (axis == std::string::npos && labels_[3 - wanted - given].find(label) == std::string::npos)
      return {};
    found += axis == std::string::npos ? 'F' : roles[axis];
  }
  return found;
}

}  // namespace capstan::matching
