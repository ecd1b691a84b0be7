// Runs a program eagerly, through its gradients, and traced with parts of its shapes hidden:
//
//   5
//   MatMul float32[2,3]=1,0.5 float32[2,3]=2 transpose_b=1
//   Gather $0 int32[2]=0,1
//
// The first line seeds what is hidden. Elements repeat to fill a tensor, and $N is the Nth output.

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "autodiff/tape.h"
#include "compiler/run.h"
#include "core/tstring.h"
#include "graph/trace.h"
#include "runtime/call.h"
#include "runtime/context.h"
#include "runtime/table/op_context.h"
#include "targets.h"

namespace capstan::fuzz {
namespace {

constexpr int64_t kMostElements = 1 << 14;

int64_t ParseInt(const std::string& text) { return std::strtoll(text.c_str(), nullptr, 10); }
double ParseReal(const std::string& text) { return std::strtod(text.c_str(), nullptr); }

// %XX is any byte.
std::string ParseText(const std::string& text) {
  std::string bytes;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool escaped = text[i] == '%' && i + 2 < text.size();
    bytes += escaped ? static_cast<char>(std::strtol(text.substr(i + 1, 2).c_str(), nullptr, 16))
                     : text[i];
    if (escaped) i += 2;
  }
  return bytes;
}

DType ParseType(const std::string& text) {
  const std::optional<DType> dtype = ParseDType(text);
  Check(dtype && kAnyDType.Contains(*dtype), "no such dtype");
  return *dtype;
}

template <typename List, typename Parse>
List ParseList(const std::string& text, const Parse& parse, char separator = ',') {
  List items;
  for (const std::string& item : Split(text, separator)) items.push_back(parse(item));
  return items;
}

// Only what the C functions and the readers let through.
Shape ParseShape(const std::string& text) {
  if (text == "*") return Shape::Unknown();
  const auto dims = ParseList<Dims>(text, ParseInt);
  Check(dims.size() <= kMaxRank && std::ranges::all_of(dims, [](int64_t n) { return n >= -1; }),
        "a bad shape");
  return dims;
}

Tensor ParseTensor(const std::string& text) {
  const size_t open = text.find('[');
  const size_t close = text.find("]=");
  Check(open < close && close != std::string::npos, "a bad tensor");
  const DType dtype = ParseType(text.substr(0, open));
  const Shape shape = ParseShape(text.substr(open + 1, close - open - 1));
  Check(shape.NumElements() <= kMostElements, "too large");
  std::vector<std::string> items = Split(text.substr(close + 2), ',');
  if (items.empty()) items.emplace_back();
  if (kHandle.Contains(dtype)) return Tensor::Allocate(dtype, shape);
  const DType wide = dtype == DType::kString    ? dtype
                     : kInexact.Contains(dtype) ? DType::kFloat64
                                                : DType::kInt64;
  const Tensor tensor = Tensor::Allocate(wide, shape);
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const std::string& item = items[i % items.size()];
    if (wide == DType::kString) tensor.data<TString>()[i] = ParseText(item);
    if (wide == DType::kFloat64) tensor.data<double>()[i] = ParseReal(item);
    if (wide == DType::kInt64) tensor.data<int64_t>()[i] = ParseInt(item);
  }
  return Converted(tensor, dtype);
}

AttrValue ParseAttr(AttrKind kind, const std::string& text) {
  const auto parse_float = [](const std::string& item) {
    return std::strtof(item.c_str(), nullptr);
  };
  switch (kind) {
    case AttrKind::kInt:
      return ParseInt(text);
    case AttrKind::kFloat:
      return parse_float(text);
    case AttrKind::kBool:
      return ParseInt(text) % 2 != 0;
    case AttrKind::kType:
      return ParseType(text);
    case AttrKind::kShape:
      return ParseShape(text);
    case AttrKind::kTensor:
      return ParseTensor(text);
    case AttrKind::kIntList:
      return ParseList<Dims>(text, ParseInt);
    case AttrKind::kFloatList:
      return ParseList<std::vector<float>>(text, parse_float);
    case AttrKind::kTypeList:
      return ParseList<std::vector<DType>>(text, ParseType);
    case AttrKind::kStringList:
      return ParseList<std::vector<std::string>>(text, ParseText);
    case AttrKind::kShapeList:
      return ParseList<std::vector<Shape>>(text, ParseShape, ';');
    default:
      return ParseText(text);
  }
}

struct Program {
  struct Line {
    Ref<const Op> op;
    std::vector<int64_t> inputs;  // A literal's number, or -1 - N for $N.
  };

  explicit Program(std::string_view text) {
    const std::vector<std::string> texts = Split(text, '\n');
    Check(texts.size() >= 2, "no ops");
    seed = ParseInt(texts[0]);
    for (size_t i = 1; i < texts.size(); ++i) Add(Split(texts[i], ' '));
  }

  void Add(const std::vector<std::string>& words) {
    if (words.empty()) return;
    const OpDef& def = GetOp(words[0]);
    Line line;
    Attrs attrs;
    for (const std::string& word : std::span(words).subspan(1)) {
      const size_t equals = word.find('=');
      if (word.starts_with('$')) {
        line.inputs.push_back(-1 - (ParseInt(word.substr(1)) & 0xff));
      } else if (word.find('[') < equals) {
        line.inputs.push_back(std::ssize(literals));
        literals.push_back(ParseTensor(word));
      } else if (const int at = def.IndexOf(AttrName(word.substr(0, equals))); at >= 0) {
        attrs.push_back(
            {def.attrs[at].name, ParseAttr(def.attrs[at].kind, word.substr(equals + 1))});
      }
    }
    line.op = Prepare(def, attrs);
    // As in TensorFlow, inference believes a list op's element_shape, which its kernel may ignore.
    predictable &= !def.stateful && !def.name.starts_with("TensorList");
    lines.push_back(std::move(line));
  }

  Tensors Run(const Tensors& values) const {
    Tensors outputs;
    for (const Line& line : lines) {
      Tensors inputs;
      for (const int64_t input : line.inputs) {
        Check(input >= 0 || !outputs.empty(), "no output yet");
        inputs.push_back(input >= 0 ? values[input] : outputs[(-1 - input) % outputs.size()]);
      }
      outputs.append(CallAll(*line.op, inputs));
    }
    return outputs;
  }

  uint64_t seed = 0;
  bool predictable = true;
  Tensors literals;
  std::vector<Line> lines;
};

Tensors Inexact(const Tensors& tensors) {
  Tensors inexact;
  for (const Tensor& tensor : tensors) {
    if (kInexact.Contains(tensor.dtype())) inexact.push_back(tensor);
  }
  return inexact;
}

// The program's outputs, followed by its gradients up to that order.
Tensors WithGradients(const Program& program, const Tensors& values, int order) {
  if (order == 0) return program.Run(values);
  const Tensors sources = Inexact(values);
  const auto tape = New<Tape>();
  const Frame frame = tape->Start(CurrentFrame());
  for (const Tensor& source : sources) tape->Watch(source);
  Tensors results;
  {
    const FrameScope scope(frame);
    results = WithGradients(program, values, order - 1);
  }
  tape->Stop();
  const std::vector<Gradient> gradients = tape->Differentiate({Inexact(results), sources});
  for (size_t i = 0; i < sources.size(); ++i) {
    if (!gradients[i]) continue;
    results.push_back(gradients[i].ToDense());
    if (results.back().dtype() != sources[i].dtype() ||
        !results.back().shape().IsCompatibleWith(sources[i].shape())) {
      ReportFinding(fmt::format("the gradient of {} is {}", sources[i], results.back()));
    }
  }
  return results;
}

Shape Hidden(const Shape& shape, Dice& dice) {
  if (dice.OneIn(4)) return Shape::Unknown();
  Dims dims = shape.dims();
  for (int64_t& dim : dims) dim = dice.OneIn(2) ? kUnknownDim : dim;
  return dims;
}

// With `expected`, the eager results, each shape that inference gives must fit them.
void RunTraced(const Program& program, int order, const Tensors* expected) {
  Dice dice(program.seed);
  const auto trace = New<Trace>(EmptyFrame());
  const Frame frame = trace->FrameInside(EmptyFrame());
  Tensors arguments;
  Tensors results;
  {
    const FrameScope scope(frame);
    Tensors values;
    for (const Tensor& literal : program.literals) {
      const bool is_constant = kInteger.Contains(literal.dtype()) && dice.OneIn(2);
      if (!is_constant) arguments.push_back(literal);
      values.push_back(is_constant
                           ? Literal(literal)
                           : trace->AddArgument({literal.dtype(), Hidden(literal.shape(), dice)}));
    }
    results = WithGradients(program, values, order);
  }
  const Trace::Closure closure = trace->Close("fuzzed", results);
  arguments.append(closure.captures);
  // The second run prepares weights.
  for (int run = 0; run < 2; ++run) {
    const Tensors got = RunFunction(*closure.function, EmptyFrame(), Context::Default(), arguments);
    for (size_t i = 0; expected != nullptr && i < std::min(got.size(), expected->size()); ++i) {
      if (results[i].shape().Covers(got[i].shape()) && got[i].shape() == (*expected)[i].shape()) {
        continue;
      }
      ReportFinding(fmt::format("result {} is {} eagerly, and traced is {} but inferred as {}", i,
                                (*expected)[i], got[i], results[i]));
    }
  }
}

// Whether it ran. If `must_be_valid`, only a lack of resources or of a gradient may stop it.
template <typename Body>
bool Attempt(const char* stage, bool must_be_valid, const Body& body) {
  try {
    body();
    return true;
  } catch (const Error& error) {
    ExpectRefusal(static_cast<int>(error.code()), error.what());
    const auto says = [&](const char* text) { return std::strstr(error.what(), text) != nullptr; };
    const bool is_singular = says("not invertible") || says("CheckNumerics");
    if (must_be_valid && error.code() == Code::kInvalidArgument && !is_singular) {
      ReportFinding(fmt::format("a valid program failed {}: {}", stage, error.what()));
    }
    return false;
  }
}

}  // namespace

std::vector<std::string> Split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  while (!text.empty()) {
    const size_t end = std::min(text.find(separator), text.size());
    parts.emplace_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return parts;
}

void RunOps(std::string_view text) {
  const Program program(text);
  Tensors outputs;
  const bool valid = Attempt("eagerly", false, [&] { outputs = program.Run(program.literals); });
  // Gradient rules count in int32, as TensorFlow's do, which only an empty tensor can exceed here.
  const auto is_vast = [](const Tensor& tensor) {
    return std::ranges::any_of(tensor.shape().dims(), [](int64_t n) { return n > kMostElements; });
  };
  const bool repeatable = valid && program.predictable && std::ranges::none_of(outputs, is_vast) &&
                          std::ranges::none_of(program.literals, is_vast);
  const bool differentiable = valid && Attempt("in its gradient", repeatable, [&] {
                                WithGradients(program, program.literals, 1);
                              });
  if (differentiable && program.seed % 4 == 0) {
    Attempt("in its second gradient", repeatable,
            [&] { WithGradients(program, program.literals, 2); });
  }
  Attempt("in a trace", repeatable, [&] {
    RunTraced(program, differentiable || !valid ? 1 : 0, repeatable ? &outputs : nullptr);
  });
}

}  // namespace capstan::fuzz
