#include "sim/core/errors.h"
#include "sim/scenario/value.h"
#include "sim/topology/topology_file.h"

namespace weft::sim {
namespace {

std::vector<bool> read_switch_ids(WordFile& file, std::uint64_t nodes, std::uint64_t switches) {
  std::vector<bool> is_switch(nodes);
  for (std::uint64_t read = 0; read < switches;) {
    if (!file.next_line()) refuse(file.here(), "the file ends after {} of {} switch ids", read, switches);
    file.expect_at_most(switches - read);
    for (std::size_t index = 0; index < file.words().size(); ++index, ++read) {
      const std::uint64_t id = file.count(index, "switch id", 0, nodes - 1);
      if (is_switch[id]) refuse(file.here(), "switch {} is listed twice", id);
      is_switch[id] = true;
    }
  }
  return is_switch;
}

}  // namespace

// Nodes keep the file's ids in their names, h3 or s3, so that the ids of a flow file find them.
Topology read_ns3_topology(WordFile& file, MemoryBudget& budget) {
  const std::uint64_t nodes = file.count(0, "number of nodes", 2, 2 * kMostHosts);
  const std::uint64_t switches = file.count(1, "number of switches", 0, nodes - 2);
  const std::uint64_t links = file.count(2, "number of links", 1, kNone);
  file.expect_at_most(3);
  Topology::claim_links(budget, static_cast<double>(links));
  const std::vector<bool> is_switch = read_switch_ids(file, nodes, switches);

  Topology topology;
  std::vector<NodeId> node_of(nodes);
  for (const bool want_switch : {false, true}) {
    for (std::uint64_t id = 0; id < nodes; ++id) {
      if (is_switch[id] != want_switch) continue;
      node_of[id] = topology.add_node(fmt::format("{}{}", want_switch ? 's' : 'h', id),
                                      want_switch ? Topology::Kind::kSwitch : Topology::Kind::kHost);
    }
  }
  // As in ns-3, whatever follows the declared links is a comment.
  for (std::uint64_t read = 0; read < links; ++read) {
    if (!file.next_line()) refuse(file.here(), "the file ends after {} of {} links", read, links);
    const auto value = [&](std::size_t index, std::string_view what) {
      return Value{file.field(what), file.word(index, what)};
    };
    const NodeId a = node_of[file.count(0, "first node", 0, nodes - 1)];
    const NodeId b = node_of[file.count(1, "second node", 0, nodes - 1)];
    if (a == b) refuse(file.here(), "a link cannot join a node to itself");
    const Cable cable{.gbps = value(2, "rate").gbps(),
                      .propagation = value(3, "delay").delay(),
                      .loss = value(4, "error rate").probability()};
    file.expect_at_most(5);
    topology.links.push_back({a, b, cable});
  }
  return topology;
}

}  // namespace weft::sim
