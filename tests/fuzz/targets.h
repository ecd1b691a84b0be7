#pragma once

#include <cstdint>
#include <random>
#include <string>
#include <string_view>
#include <vector>

namespace capstan::fuzz {

class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  size_t Below(size_t limit) { return engine_() % limit; }
  bool OneIn(size_t times) { return Below(times) == 0; }
  template <typename Items>
  const auto& Pick(const Items& items) {
    return items[Below(std::size(items))];
  }
  // Usually small, and otherwise at the edge of some integer type.
  int64_t Integer();

 private:
  std::mt19937_64 engine_;
};

// `run` may refuse its input with an Error. Anything else that goes wrong is a finding.
struct Target {
  std::string_view name;
  void (*run)(std::string_view input);
  std::string (*mutate)(std::string_view input, Dice& dice);
};

// Also confines this process: see sandbox.cc. Exits if there is no such target.
const Target& StartTarget(std::string_view name);
void RunOnce(const Target& target, std::string_view input);

// Ends the process as a crash does.
[[noreturn]] void ReportFinding(std::string_view what);
// An internal error is a finding, and any other is a fair refusal.
void ExpectRefusal(int code, std::string_view message);
// Empty at the start of each run.
const std::string& ScratchDirectory();

// A program has an op on each line: see op_program.cc.
void RunOps(std::string_view program);
std::string MutateOps(std::string_view program, Dice& dice);
std::vector<std::string> Split(std::string_view text, char separator);

// These take protocol buffers: see readers.cc.
void ReadGraph(std::string_view input);
void ReadFunctions(std::string_view input);
void ReadCheckpoint(std::string_view input);
void ReadModel(std::string_view input);
void ReadOnnx(std::string_view input);
std::string MutateMessage(std::string_view message, Dice& dice);
// The values of one length-delimited field.
std::vector<std::string> FieldsOf(std::string_view message, uint64_t number);

}  // namespace capstan::fuzz
