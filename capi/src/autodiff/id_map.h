#pragma once

#include <cstdint>
#include <vector>

namespace capstan {

// Numbers tensor ids 0, 1, 2... as they are added. A tape looks up every operand of every op, which
// is too often for a map that allocates a node for each entry.
class IdMap {
 public:
  int32_t size() const { return size_; }

  // -1 if absent.
  int32_t Find(uint64_t id) const { return cells_.empty() ? -1 : cells_[Locate(id)].number; }

  int32_t FindOrAdd(uint64_t id) {
    if (2 * static_cast<size_t>(size_) >= cells_.size()) Grow();
    Cell& cell = cells_[Locate(id)];
    if (cell.number < 0) cell = {id, size_++};
    return cell.number;
  }

  // By number.
  std::vector<uint64_t> Ids() const {
    std::vector<uint64_t> ids(size_);
    for (const Cell& cell : cells_) {
      if (cell.number >= 0) ids[cell.number] = cell.id;
    }
    return ids;
  }

 private:
  struct Cell {
    uint64_t id = 0;
    int32_t number = -1;
  };

  size_t Locate(uint64_t id) const {
    const size_t mask = cells_.size() - 1;
    size_t index = (id * 0x9e3779b97f4a7c15) >> (64 - bits_);
    while (cells_[index].number >= 0 && cells_[index].id != id) index = (index + 1) & mask;
    return index;
  }

  void Grow() {
    const int bits = cells_.empty() ? 6 : bits_ + 2;
    std::vector<Cell> old(size_t{1} << bits);
    old.swap(cells_);
    bits_ = bits;
    for (const Cell& cell : old) {
      if (cell.number >= 0) cells_[Locate(cell.id)] = cell;
    }
  }

  std::vector<Cell> cells_;
  int bits_ = 0;
  int32_t size_ = 0;
};

}  // namespace capstan
