#pragma once

#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "compiler/wiring.h"
#include "cpu/conv/convolution.h"
#include "cpu/gemm/integer/code_product.h"
#include "cpu/gemm/matmul.h"

namespace capstan {

// A matrix product or a convolution of float32 or float64, as a kernel that takes an epilogue.
class Product {
 public:
  struct Job {
    Shape shape;      // Of the output.
    int64_t columns;  // How many elements a scale or a bias has.
    // Its result has no memory yet.
    std::variant<cpu::MatrixProduct, cpu::Convolution, cpu::CodeProduct> work;
  };

  virtual ~Product() = default;
  // Whether it is a convolution that makes its output, from its first input.
  virtual bool Convolves() const { return false; }
  // Nothing if the inputs, which are not empty, are unusual or wrong.
  virtual std::optional<Job> JobFor(TensorSpan inputs) const = 0;
};

struct FoundProduct {
  std::unique_ptr<const Product> product;
  // Copies of the instructions that it stands for: some that prepare factors, and then its own.
  std::vector<Program::Instruction> instructions;
  SmallVector<int, 4> inputs;
  bool pays_alone = false;  // Whether it beats those even with no epilogue.
  int column_axes = 1;
};

std::optional<FoundProduct> FindMatrixProduct(const Program& program, const Wiring& wiring,
                                              const Program::Instruction& instruction);
std::optional<FoundProduct> FindConvolution(const Program& program, const Wiring& wiring,
                                            const Program::Instruction& instruction);
std::optional<FoundProduct> FindCodeProduct(const Wiring& wiring,
                                            const Program::Instruction& instruction);

}  // namespace capstan
