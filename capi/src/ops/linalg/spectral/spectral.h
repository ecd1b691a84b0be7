#pragma once

#include "cpu/linalg/matrix.h"

// The decompositions that iterate, of one matrix that is not empty. Our own reflections reduce it,
// since Eigen's take long to compile, and Eigen iterates. So orders, signs and phases are mostly
// TensorFlow's. Values are written as a row, and vectors as columns, unless their block is empty.
// False means that an element is not finite, or that the iteration failed.

namespace capstan {

using cpu::Block;

// Reads the lower triangle. The signs depend on when the iteration stops, so `single` makes it stop
// at float32's precision.
template <typename T>
bool FindHermitianEigenvectors(Block<T> matrix, bool single, Block<T> values, Block<T> vectors);

// A real matrix's values come in the order of convergence, to within `epsilon`.
bool FindEigenvectors(Block<double> matrix, double epsilon, Block<Complex128> values,
                      Block<Complex128> vectors);
// A complex one's come by increasing magnitude.
bool FindEigenvectors(Block<Complex128> matrix, Block<Complex128> values,
                      Block<Complex128> vectors);

// The principal values.
bool FindSquareRoot(Block<double> matrix, Block<double> root);
bool FindSquareRoot(Block<Complex128> matrix, Block<Complex128> root);
bool FindLogarithm(Block<Complex128> matrix, Block<Complex128> logarithm);

// `u` and `v` have a column for each value, or are square.
template <typename T>
bool FindSingularVectors(Block<T> matrix, Block<T> values, Block<T> u, Block<T> v);

}  // namespace capstan
