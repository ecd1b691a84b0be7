#pragma once

// The table of gradient cases. Each area has a file of them:
//
//   CAPSTAN_GRADIENT_CASES(Reduction) {
//     cases.Op("Sum", {X({2, 3}), Ints({0})}, {{"keep_dims", true}});
//     cases.Op("Log", {X({4}, 0.5, 2)});
//     cases.Chain("a pushed element", {X({2})}, [](const Tensors& x) -> Tensors { ... });
//   }
//
// Every case's first and second derivatives are compared with finite differences, and then with
// those of traces in which dimensions, ranks and integer inputs are unknown.
// `gradients_test "[derivatives]" -c Reduction` runs one area.

#include <deque>
#include <string>
#include <vector>

#include "runtime/call.h"
#include "support/programs.h"
#include "support/tensors.h"

namespace capstan::testing {

// A plain tensor is a constant. Those that X, Z and At give are differentiated.
struct Input {
  Input(Tensor constant) : value(std::move(constant)) {}

  Tensor value;
  bool varies = false;
};

// Seeded float64 elements in (low, high), so far apart that no two tie.
Input X(const Shape& shape, double low = -1, double high = 1);
// The same in complex128, for both parts.
Input Z(const Shape& shape, double low = -1, double high = 1);
Input At(Tensor value);

struct GradientCase {
  // For ops that lack float64: converts the inputs, and uses a long step and a wide tolerance.
  GradientCase& Float32();
  // The highest derivative to check.
  GradientCase& Order(int highest);
  // For programs that cannot be traced, such as those that create variables.
  GradientCase& EagerOnly();
  // Names an op whose rule the case exercises, but that no tape sees: one in a function's body.
  GradientCase& Covers(std::string op);

  std::string name;
  std::vector<Input> inputs;
  Program program;
  double step = 1e-6;
  double tolerance = 1e-6;
  int order = 2;
  bool traces = true;
  std::vector<std::string> covered = {};
};

class GradientCases {
 public:
  // One call, with lists spread out. Outputs that are not floating or complex are ignored.
  GradientCase& Op(const std::string& op, std::vector<Input> inputs, const Attrs& attrs = {});
  // Any ops. It is a case for each of them that a varying value reaches.
  GradientCase& Chain(std::string name, std::vector<Input> inputs, Program program);

  const std::deque<GradientCase>& all() const { return cases_; }

 private:
  std::deque<GradientCase> cases_;
};

struct GradientArea {
  GradientArea(const char* area_name, void (*add_cases)(GradientCases&)) noexcept;

  // The first of a list of all areas.
  static const GradientArea* First();
  // The same on every call, whatever other areas there are.
  GradientCases Cases() const;

  const char* name;
  void (*add)(GradientCases&);
  const GradientArea* next;
};

#define CAPSTAN_GRADIENT_CASES(area)                                \
  static void Add##area##Cases(GradientCases& cases);               \
  static const GradientArea k##area##Area(#area, Add##area##Cases); \
  static void Add##area##Cases(GradientCases& cases)

}  // namespace capstan::testing
