#include "compiler/run.h"

#include <atomic>

#include "compiler/compile.h"
#include "compiler/for_recorders.h"
#include "platform/process.h"
#include "runtime/debug/monitor.h"
#include "runtime/debug/scopes.h"

namespace capstan {
namespace {

Compilation FromEnvironment() {
  const std::string choice = EnvironmentVariable("CAPSTAN_OPTIMIZE").value_or("");
  if (choice == "never") return Compilation::kNever;
  Check(choice.empty() || choice == "always",
        "CAPSTAN_OPTIMIZE must be 'never' or 'always', got '{}'", choice);
  return Compilation::kAlways;
}

std::atomic<Compilation>& Setting() {
  static std::atomic<Compilation> setting = FromEnvironment();
  return setting;
}

bool ShouldCompile(const Function& function) {
  const Compilation when = GetCompilation();
  if (when != Compilation::kWhenReused) return when == Compilation::kAlways;
  if (!function.ClaimFirstRun()) return true;
  const AttrValue* asked = FindAttr(function.attrs(), "_XlaMustCompile");
  return asked != nullptr && asked->kind() == AttrKind::kBool && asked->get<bool>();
}

}  // namespace

Compilation GetCompilation() { return Setting().load(std::memory_order_relaxed); }

void SetCompilation(Compilation when) { Setting() = when; }

bool TakesRewrittenOps(const Tracer& trace) {
  return trace.TakesFusedOps() && GetCompilation() != Compilation::kNever;
}

Tensors RunFunction(const Function& function, const Frame& frame, Context& context,
                    Tensors arguments) {
  debug::Scope call(frame);  // Or its plan would be taken for that of a calling compound.
  if (frame.trace ? !TakesRewrittenOps(*frame.trace)
                  : debug::ChecksForNans(frame) || !ShouldCompile(function)) {
    return function.Run(frame, context, std::move(arguments));
  }
  function.CheckArguments(arguments);
  const Plan& plan = frame.trace || !frame.tapes.empty()
                         ? function.RewrittenPlan(Function::Audience::kRecorders, ForRecorders)
                         : function.RewrittenPlan(Function::Audience::kNone, Compile);
  return plan.Run(frame, context, std::move(arguments));
}

}  // namespace capstan
