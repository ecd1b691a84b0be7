// Edits that keep a program well formed, so that they reach the shape rules and kernels.

#include <algorithm>
#include <cctype>

#include "runtime/table/op_def.h"
#include "targets.h"

namespace capstan::fuzz {
namespace {

constexpr size_t kMostLines = 12;

bool IsDelimiter(char letter) {
  return std::string_view(" \n[]=,;$").find(letter) != std::string::npos;
}

// Names and numbers, with each delimiter as a piece of its own.
std::vector<std::string> Pieces(std::string_view text) {
  std::vector<std::string> pieces;
  for (size_t i = 0; i < text.size(); ++i) {
    if (i == 0 || IsDelimiter(text[i]) || IsDelimiter(text[i - 1])) pieces.emplace_back();
    pieces.back() += text[i];
  }
  return pieces;
}

bool IsNumber(const std::string& piece) {
  return piece[0] == '-' || std::isdigit(static_cast<unsigned char>(piece[0])) != 0;
}

std::string AnyNumber(Dice& dice) {
  constexpr const char* kReals[] = {"0.5",    "-0.25", "1e-40", "1e30",
                                    "-1e300", "-inf",  "inf",   "-nan"};
  return dice.OneIn(8) ? dice.Pick(kReals) : std::to_string(dice.Integer());
}

std::string AnyNumbers(Dice& dice, size_t most, bool small) {
  std::string list;
  for (size_t i = dice.Below(most + 1); i > 0; --i) {
    list += (small ? std::to_string(dice.Below(4)) : AnyNumber(dice)) + (i > 1 ? "," : "");
  }
  return list;
}

std::string AnyTensor(DType dtype, Dice& dice) {
  return fmt::format("{}[{}]={}", dtype, AnyNumbers(dice, dice.OneIn(2) ? 1 : 4, true),
                     AnyNumbers(dice, 4, dice.OneIn(2)));
}

std::string AnyAttr(const AttrDef& attr, Dice& dice) {
  std::string value = IsList(attr.kind) || attr.kind == AttrKind::kShape
                          ? AnyNumbers(dice, 5, dice.OneIn(2))
                          : AnyNumber(dice);
  if (!attr.choices.empty()) value = dice.Pick(attr.choices);
  if (attr.kind == AttrKind::kTensor) value = AnyTensor(DType::kFloat32, dice);
  if (attr.kind == AttrKind::kType || attr.kind == AttrKind::kTypeList) {
    value = ToString(dice.Pick(attr.dtypes.Members()));
  }
  return " " + attr.name + "=" + value;
}

std::string AnyLine(const OpDef& def, Dice& dice) {
  std::string line = def.name;
  std::vector<DType> dtypes;
  for (const AttrDef& attr : def.attrs) {
    dtypes.push_back(attr.dtypes.Contains(DType::kFloat32) && !dice.OneIn(3)
                         ? DType::kFloat32
                         : dice.Pick(attr.dtypes.Members()));
    if (!attr.inferred && (!attr.default_value || dice.OneIn(4))) line += AnyAttr(attr, dice);
  }
  for (const ArgDef& arg : def.inputs) {
    const int attr = std::max(arg.type_attr, arg.type_list_attr);
    const DType dtype = attr >= 0 ? dtypes[attr] : arg.dtype;
    for (size_t i = arg.IsList() ? 1 + dice.Below(2) : 1; i > 0; --i) {
      const bool refers = kHandle.Contains(dtype) || dice.OneIn(6);
      line += refers ? fmt::format(" ${}", dice.Below(3)) : " " + AnyTensor(dtype, dice);
    }
  }
  return line;
}

void Edit(std::vector<std::string>& pieces, Dice& dice) {
  // Dimensions matter more than elements, so the piece after a bracket gets extra chances.
  size_t at = dice.Below(pieces.size());
  for (size_t tries = dice.OneIn(3) ? 8 : 0; tries > 0 && pieces[at] != "["; --tries) {
    at = dice.Below(pieces.size());
  }
  if (pieces[at] == "[" && dice.OneIn(3)) {
    pieces[at] += std::to_string(dice.Integer()) + ",";
    return;
  }
  if (IsDelimiter(pieces[at][0]) && at + 1 < pieces.size()) ++at;
  const std::string old = pieces[at];
  std::string fresh = old;
  if (const OpDef* def = FindOp(old)) {
    if (!def->attrs.empty() && !dice.OneIn(3)) {
      pieces[at] += AnyAttr(dice.Pick(def->attrs), dice);  // The first value of an attr wins.
      return;
    }
    for (int tries = 0; tries < 20; ++tries) {
      const OpDef* other = dice.Pick(AllOps());
      if (other->inputs.size() == def->inputs.size()) fresh = other->name;
    }
  } else if (ParseDType(old)) {
    fresh = ToString(dice.Pick(kAnyDType.Members()));
  } else if (old == "]") {
    pieces[at] = pieces[at - (at > 0 ? 1 : 0)] == "[" ? "1]" : ",1]";
    return;
  } else if (IsDelimiter(old[0])) {
    return;
  } else if (dice.OneIn(8)) {
    pieces[at].clear();
    if (at > 0 && pieces[at - 1] == ",") pieces[at - 1].clear();
    return;
  } else if (IsNumber(old)) {
    fresh = dice.OneIn(5) ? "0" : AnyNumber(dice);
    if (dice.OneIn(10)) fresh = old + "," + fresh;
  } else {
    fresh.insert(dice.Below(fresh.size() + 1), fmt::format("%{:02x}", dice.Below(256)));
  }
  // Changing every use keeps dimensions and dtypes in agreement.
  if (dice.OneIn(2)) std::ranges::replace(pieces, old, fresh);
  pieces[at] = fresh;
}

}  // namespace

std::string MutateOps(std::string_view program, Dice& dice) {
  std::string body(program.substr(std::min(program.find('\n'), program.size())));
  if (body.empty() || dice.OneIn(20)) {
    if (dice.OneIn(2) || Split(body, '\n').size() > kMostLines) body.clear();
    if (body.ends_with('\n')) body.pop_back();
    body += "\n" + AnyLine(*dice.Pick(AllOps()), dice);
  } else {
    do {
      std::vector<std::string> pieces = Pieces(body);
      Edit(pieces, dice);
      body.clear();
      for (const std::string& piece : pieces) body += piece;
    } while (!body.empty() && dice.OneIn(2));
  }
  return std::to_string(dice.Below(1000)) + body;
}

}  // namespace capstan::fuzz
