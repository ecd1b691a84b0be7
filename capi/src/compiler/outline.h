#pragma once

#include <span>
#include <vector>

#include "graph/program.h"

namespace capstan {

// How often each value is an input or a result.
std::vector<int> CountUses(const Program& program);

// Says for the profiler what a compound stands for, as in "MatMul+BiasAdd". The first member that
// it is ever given decides its layer.
void NameAfter(Program::Instruction& compound, std::span<const Program::Instruction> members);

// Some instructions as a program of their own, and the instruction that takes their place once it
// is given a compound. Integer constants, which are axes and shapes, go inside and are not passed.
struct Outline {
  Outline(const Program& outer, const std::vector<int>& uses,
          std::vector<Program::Instruction> instructions);

  Program inner;
  Program::Instruction call;
};

// Some instructions as a program with these arguments and results. Whatever else they read and do
// not make is a constant.
Program Excerpt(const Program& outer, std::vector<Program::Instruction> instructions,
                std::span<const int> arguments, std::span<const int> results);

}  // namespace capstan
