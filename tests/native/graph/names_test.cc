#include "graph/graph.h"
#include "runtime/call.h"
#include "support/catch.h"

namespace capstan::testing {

TEST_CASE("a graph numbers repeated names around those that are given, and finds them all") {
  Graph graph;
  const auto named = [](const char* name) {
    return NodeSpec{name, Prepare(OpDefOf<"NoOp">()), {}};
  };
  graph.Add(named("a_2"));
  for (const char* expected : {"a", "a_1", "a_3"}) {
    CHECK(graph.AddUnique(named("a")).name == expected);
  }
  CHECK_THROWS_WITH(graph.Add(named("a_3")), ContainsSubstring("already has a node named 'a_3'"));
  CHECK(graph.AddUnique(named("a_1")).name == "a_1_1");
  for (const char* free : {"a_0", "a_03", "a_1x", "a_", "a_4", "a_99999999999"}) {
    CHECK(graph.Find(free) == nullptr);
    graph.Add(named(free));
  }
  CHECK(graph.AddUnique(named("a")).name == "a_5");
  for (int id = 0; id < graph.num_nodes(); ++id) {
    CHECK(graph.Find(graph.node(id).name) == &graph.node(id));
  }
}

}  // namespace capstan::testing
