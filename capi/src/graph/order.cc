#include "graph/order.h"

#include <algorithm>
#include <queue>

#include "core/error.h"

namespace capstan {

std::vector<int> TopologicalOrder(const std::vector<std::vector<int>>& needs,
                                  const std::function<std::string(int)>& name_of) {
  const int count = static_cast<int>(needs.size());
  std::vector<std::vector<int>> users(count);
  std::vector<size_t> waiting(count);
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (int item = 0; item < count; ++item) {
    for (const int need : needs[item]) users[need].push_back(item);
    waiting[item] = needs[item].size();
    if (waiting[item] == 0) ready.push(item);
  }

  std::vector<int> order;
  order.reserve(count);
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (const int user : users[order.back()]) {
      if (--waiting[user] == 0) ready.push(user);
    }
  }
  if (order.size() == needs.size()) return order;

  // Whatever still waits needs something else that does, so following those leads round a cycle.
  const auto is_stuck = [&](int item) { return waiting[item] > 0; };
  int item = 0;
  while (!is_stuck(item)) ++item;
  for (std::vector<bool> seen(count); !seen[item];) {
    seen[item] = true;
    item = *std::ranges::find_if(needs[item], is_stuck);
  }
  Fail(Code::kInvalidArgument, "node '{}' is on a cycle: it depends on itself", name_of(item));
}

}  // namespace capstan
