#pragma once

// Include it before Eigen's other headers. Threads are ours to manage, and a host's thread may have
// a small stack.
#define EIGEN_DONT_PARALLELIZE
#define EIGEN_STACK_ALLOCATION_LIMIT 16384

#include <Eigen/Core>

#include "cpu/linalg/matrix.h"

namespace capstan {

template <typename T>
using EigenMatrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic>;

template <typename T>
cpu::Block<T> BlockOf(const EigenMatrix<T>& matrix) {
  return {const_cast<T*>(matrix.data()), matrix.rows(), matrix.cols(), 1, matrix.rows()};
}

template <typename T>
EigenMatrix<T> EigenCopyOf(cpu::Block<T> block) {
  EigenMatrix<T> copy(block.rows, block.columns);
  CopyBlock(block, BlockOf(copy));
  return copy;
}

}  // namespace capstan
