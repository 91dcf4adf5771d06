#include "sim/scenario/keys.h"

#include "sim/scenario/shorthand.h"

namespace weft::sim {
namespace {

using S = Scenario;
using P = const Place&;
using V = const Value&;

constexpr std::uint64_t kMostBuffer = std::uint64_t{1} << 30;  // Queues count their bytes in 32 bits.

std::uint32_t narrow(std::uint64_t bytes) { return static_cast<std::uint32_t>(bytes); }

double ratio(V value) {
  const std::string& text = value.text;
  return value.part(text.ends_with(":1") ? text.substr(0, text.size() - 2) : text).number(1, 1024);
}

void set_transport(P place, V value) { place.in(&S::transport).name = value.text; }

void set_congestion_control(P place, V value) {
  place.scenario.transport.cc = value.text;
  place.scenario.transport.cc_origin = place.origin;
}

// A default stands in brackets.
constexpr Key kKeys[] = {
    {"title", "Heading of the report", [](P p, V v) { p.scenario.title = v.text; }},
    {"description", "Text under that heading", [](P p, V v) { p.scenario.description = v.text; }},
    {"seed", "Decides every random choice (1)", [](P p, V v) { p.scenario.seed = v.count(0, kNone); }},
    {"stop_at", "Simulated time at which to stop (when all flows end)", [](P p, V v) { p.scenario.stop_at = v.time(kNanosecond); }},

    {"topology.kind", "fat-tree, leaf-spine, rail, multi-plane, star, pair or graph; KIND:HOSTS; or a file", set_topology},
    {"topology.file", "An htsim .topo or ns-3 topology file", set_topology_file},
    {"topology.hosts", "Number of hosts", [](P p, V v) { p.in(&S::topology).hosts = v.count(2, kMostHosts); }},
    {"topology.gpus", "The same, in a rail or multi-plane fabric", [](P p, V v) { p.in(&S::topology).hosts = v.count(2, kMostHosts); }},
    {"topology.tiers", "2 or 3 (3 in a fat tree; as few as fit in an AI fabric)", [](P p, V v) { p.in(&S::topology).tiers = v.count(2, 3); }},
    {"topology.radix", "Ports of a switch (the fewest that fit; 64 in an AI fabric)", [](P p, V v) { p.in(&S::topology).radix = v.count(2, 4096); }},
    {"topology.oversubscription", "A leaf's host ports for each uplink, such as 4 or 4:1 (1)", [](P p, V v) { p.in(&S::topology).oversubscription = ratio(v); }},
    {"topology.gpus_per_host", "GPUs that share a scale-up switch, and so the number of rails (8)", [](P p, V v) { p.in(&S::topology).gpus_per_host = v.count(1, 1024); }},
    {"topology.planes", "Separate copies of an AI fabric, each with one link to every GPU (1; multi-plane 4)", [](P p, V v) { p.in(&S::topology).planes = v.count(1, 16); }},
    {"topology.scale_up_rate", "Rate from a GPU to its scale-up switch (3600G)", [](P p, V v) { p.in(&S::topology).scale_up_gbps = v.gbps(); }},
    {"topology.scale_up_delay", "Delay of that link (250ns)", [](P p, V v) { p.in(&S::topology).scale_up_delay = v.delay(); }},
    {"topology.switch_delay", "Time a switch takes to forward a packet it has received (0)", [](P p, V v) { p.in(&S::topology).switch_delay = v.delay(); }},
    {"topology.rate", "Rate of every link (100G)", [](P p, V v) { p.in(&S::topology).links.gbps = v.gbps(); }},
    {"topology.delay", "Propagation delay of every link (1us)", [](P p, V v) { p.in(&S::topology).links.delay = v.delay(); }},
    {"topology.length", "The same, given as a length of fibre", [](P p, V v) { p.in(&S::topology).links.delay = v.fibre_delay(); }},
    {"topology.fec_delay", "Delay that error correction adds (0)", [](P p, V v) { p.in(&S::topology).links.fec_delay = v.delay(); }},
    {"topology.bit_error_rate", "Errors left after correction; they hit every kind of packet (0)", [](P p, V v) { p.in(&S::topology).links.bit_error_rate = v.probability(); }},
    {"topology.loss", "Chance that a link loses a data packet (0)", [](P p, V v) { p.in(&S::topology).links.loss = v.probability(); }},
    {"topology.switches", "Names of a graph's switches", [](P p, V v) { p.in(&S::topology).switches = v.names(); }},
    {"topology.routers", "Names of a graph's routers, which join InfiniBand subnets", [](P p, V v) { p.in(&S::topology).routers = v.names(); }},

    {"link.between", "The two ends. In a graph this makes a link; elsewhere it changes those that match", [](P p, V v) { p.in(&S::links).between = v.two_names(); }},
    {"link.rate", "Rate of this link", [](P p, V v) { p.in(&S::links).settings.gbps = v.gbps(); }},
    {"link.delay", "Propagation delay of this link", [](P p, V v) { p.in(&S::links).settings.delay = v.delay(); }},
    {"link.length", "The same, given as a length of fibre", [](P p, V v) { p.in(&S::links).settings.delay = v.fibre_delay(); }},
    {"link.fec_delay", "Delay that error correction adds", [](P p, V v) { p.in(&S::links).settings.fec_delay = v.delay(); }},
    {"link.bit_error_rate", "Errors left after correction; they hit every kind of packet", [](P p, V v) { p.in(&S::links).settings.bit_error_rate = v.probability(); }},
    {"link.loss", "Chance that a link loses a data packet", [](P p, V v) { p.in(&S::links).settings.loss = v.probability(); }},

    {"switch.buffer", "Shared buffer of a switch, headroom included (32MB or 4kB per Gb/s of ports, plus headroom)", [](P p, V v) { p.in(&S::switches).buffer_bytes = v.bytes(1, kMostBuffer); }},
    {"switch.queue", "Fixed limit of a lossy queue, at the hosts' link rate (a share of the free buffer)", [](P p, V v) { p.in(&S::switches).queue_bytes = v.bytes(1, kMostBuffer); }},
    {"switch.alpha", "That share, also used for the dynamic PFC threshold (0.125)", [](P p, V v) { p.in(&S::switches).alpha = v.number(0.001, 64); }},
    {"switch.routing", "ecmp, or adaptive: each packet takes the shortest queue (ecmp)", [](P p, V v) { p.in(&S::switches).adaptive_routing = v.position({"ecmp", "adaptive"}) == 1; }},
    {"switch.reroute_delay", "From a link's failure or return until the routes change (1ms)", [](P p, V v) { p.in(&S::switches).reroute_delay = v.time(); }},
    {"switch.trimming", "Cut a packet to its header when its queue is full (as the transport likes)", [](P p, V v) { p.in(&S::switches).trimming = v.flag(); }},
    {"switch.direct_signal", "Tell the source straight from the congested switch (off)", [](P p, V v) { p.in(&S::switches).direct_signal = v.flag(); }},

    {"ecn.enabled", "Mark packets (if the congestion control reads marks)", [](P p, V v) { p.in(&S::ecn).enabled = v.flag(); }},
    {"ecn.min", "Queue at which marking begins, at the hosts' link rate", [](P p, V v) { p.in(&S::ecn).min_bytes = v.bytes(0, kMostBuffer); }},
    {"ecn.max", "Queue above which every packet is marked", [](P p, V v) { p.in(&S::ecn).max_bytes = v.bytes(0, kMostBuffer); }},
    {"ecn.probability", "Chance of a mark just under that", [](P p, V v) { p.in(&S::ecn).probability = v.probability(); }},

    {"pfc.enabled", "Pause instead of dropping (on for RoCE)", [](P p, V v) { p.in(&S::pfc).enabled = v.flag(); }},
    {"pfc.xoff", "Bytes from one port and priority that cause a pause (dynamic with ECN, else 15 packets per 100G)", [](P p, V v) { p.in(&S::pfc).xoff_bytes = v.bytes(1, kMostBuffer); }},
    {"pfc.xon", "Bytes under which the pause ends (4/5 of xoff)", [](P p, V v) { p.in(&S::pfc).xon_bytes = v.bytes(0, kMostBuffer); }},
    {"pfc.headroom", "Room for what arrives after a pause, per port and priority (enough for each link)", [](P p, V v) { p.in(&S::pfc).headroom_bytes = v.bytes(0, kMostBuffer); }},
    {"pfc.reaction", "Time to act on a pause, besides the link's delay (1.2us)", [](P p, V v) { p.in(&S::pfc).reaction = v.delay(); }},
    {"pfc.priorities", "The lossless priorities (0 to 6)", [](P p, V v) { p.in(&S::pfc).priorities = v.counts(kControlPriority - 1); }},
    {"pfc.watchdog", "A switch empties a queue that has been paused this long (0: never)", [](P p, V v) { p.in(&S::pfc).watchdog = v.time(); }},
    {"pfc.watchdog_restore", "It then drops that queue's packets for this long (the watchdog's time)", [](P p, V v) { p.in(&S::pfc).watchdog_restore = v.time(); }},

    {"infiniband.lane_buffer", "Receive buffer, and so credits, of each lane (128KiB; above 400G, that for each 400G)", [](P p, V v) { p.in(&S::infiniband).lane_buffer_bytes = v.bytes(1, kMostBuffer); }},
    {"infiniband.credit_delay", "Time to return a credit, besides the link's delay (500ns)", [](P p, V v) { p.in(&S::infiniband).credit_delay = v.delay(); }},
    {"infiniband.lanes", "The virtual lane of each service level (0 to 14, then 7)", [](P p, V v) { p.in(&S::infiniband).lanes = v.counts(model::kDataLanes - 1); }},
    {"infiniband.high", "High-priority arbitration table, as LANE:WEIGHT (0:4)", [](P p, V v) { p.in(&S::infiniband).high = v.lane_weights(); }},
    {"infiniband.low", "Low-priority arbitration table (the other lanes, weight 4)", [](P p, V v) { p.in(&S::infiniband).low = v.lane_weights(); }},
    {"infiniband.high_limit", "4 KiB units from the high table before the low one has a turn; 255 for no limit (0)", [](P p, V v) { p.in(&S::infiniband).high_limit = v.count(0, model::kUnboundedHighLimit); }},

    {"transport.name", "The transport (roce)", set_transport},
    {"transport.cc", "Its congestion control (the transport's own)", set_congestion_control},
    {"transport.mtu", "Payload of a full packet (4096)", [](P p, V v) { p.scenario.transport.mtu_bytes = narrow(v.bytes(64, 16384)); }},
    {"transport.header", "Wire bytes of a packet besides its payload (the transport's real headers)", [](P p, V v) { p.scenario.transport.header_bytes = narrow(v.bytes(4, 1024)); }},
    {"transport.op", "write or send, which differ in their headers (write)", [](P p, V v) { p.scenario.transport.op = v.position({"write", "send"}) == 0 ? model::Op::kWrite : model::Op::kSend; }},
    {"transport.vlan", "Packets carry a VLAN tag (off)", [](P p, V v) { p.scenario.transport.vlan = v.flag(); }},
    {"transport.ipv6", "Packets carry IPv6 headers (off)", [](P p, V v) { p.scenario.transport.ipv6 = v.flag(); }},
    {"transport.recovery", "go-back-n, selective, or timeout: take any order, resend on the timer (RoCE and InfiniBand: go-back-n, but timeout with adaptive routing)", [](P p, V v) { p.scenario.transport.recovery = v.choice<Recovery>({"go-back-n", "selective", "timeout"}); }},
    {"transport.window", "Most unacknowledged payload of a connection (IRN: one BDP; else no limit)", [](P p, V v) { p.scenario.transport.window_bytes = v.bytes(1, kLargestFlowBytes); }},
    {"transport.timeout", "Retransmission timer (67ms on lossless fabrics and for go-back-N, else 320us)", [](P p, V v) { p.scenario.transport.timeout = v.time(kMicrosecond, 100 * kSecond); }},
    {"transport.retries", "Time-outs in a row that a connection survives (7; selective 15)", [](P p, V v) { p.scenario.transport.retries = v.count(0, 1000); }},
    {"transport.ack_every", "Packets for each acknowledgement (go-back-N 4, else 1)", [](P p, V v) { p.scenario.transport.ack_every = v.count(1, 65536); }},

    {"dcqcn.g", "Gain of the congestion estimate (1/256)", [](P p, V v) { p.scenario.dcqcn.g = v.probability(); }},
    {"dcqcn.notice_interval", "Least time between two rate cuts", [](P p, V v) { p.scenario.dcqcn.notice_interval = v.time(kMicrosecond, kSecond); }},
    {"dcqcn.increase_interval", "Time between two rate increases", [](P p, V v) { p.scenario.dcqcn.increase_interval = v.time(kMicrosecond, kSecond); }},
    {"dcqcn.additive_increase", "Step of the target rate", [](P p, V v) { p.scenario.dcqcn.additive_gbps = v.gbps(); }},
    {"dcqcn.hyper_increase", "Its step after a long calm", [](P p, V v) { p.scenario.dcqcn.hyper_gbps = v.gbps(); }},
    {"dcqcn.min_rate", "Lowest rate of a flow", [](P p, V v) { p.scenario.dcqcn.min_gbps = v.gbps(); }},

    {"traffic.pattern", "permutation, incast, load, allreduce, all-gather, reduce-scatter or all-to-all; as --traffic", set_traffic},
    {"traffic.file", "An htsim .cm or ns-3 flow file", set_traffic_file},
    {"traffic.name", "What the results call these flows", [](P p, V v) { p.in(&S::traffic).name = v.text; }},
    {"traffic.size", "Of each flow; for a collective, the size as nccl-tests counts it", [](P p, V v) { p.in(&S::traffic).bytes = v.bytes(1, kLargestFlowBytes); }},
    {"traffic.hosts", "Only the first so many hosts take part (all)", [](P p, V v) { p.in(&S::traffic).hosts = v.count(2, kMostHosts); }},
    {"traffic.start", "When it begins (0)", [](P p, V v) { p.in(&S::traffic).start = v.time(); }},
    {"traffic.priority", "Ethernet priority or InfiniBand service level (3)", [](P p, V v) { p.in(&S::traffic).priority = static_cast<std::uint8_t>(v.count(0, kServiceLevels - 1)); }},
    {"traffic.senders", "Incast: how many, starting half way round from the receiver (all others)", [](P p, V v) { p.in(&S::traffic).senders = v.count(1, kMostHosts); }},
    {"traffic.receiver", "Incast: the host they send to (the first)", [](P p, V v) { p.in(&S::traffic).receiver = v.text; }},
    {"traffic.distribution", "Load: a file of sizes and cumulative shares, in place of size", [](P p, V v) { p.in(&S::traffic).distribution = v.path(); }},
    {"traffic.load", "Load: payload offered, as a share of each host's rate (50%)", [](P p, V v) { p.in(&S::traffic).load = v.probability(); }},
    {"traffic.duration", "Load: how long flows keep arriving (1ms)", [](P p, V v) { p.in(&S::traffic).duration = v.time(kNanosecond); }},
    {"traffic.algorithm", "Collectives: ring, halving-doubling or hierarchical (hierarchical in an AI fabric, else ring)", [](P p, V v) { p.in(&S::traffic).algorithm = v.choice<TrafficEntry::Algorithm>({"ring", "halving-doubling", "hierarchical"}); }},
    {"traffic.connections", "Collectives: connections that share each transfer (1)", [](P p, V v) { p.in(&S::traffic).connections = v.count(1, 256); }},
    {"traffic.parallel", "All-to-all: peers that a rank sends to at a time (all)", [](P p, V v) { p.in(&S::traffic).parallel = v.count(1, kMostHosts); }},

    {"flow.name", "What the results and `after` call it", [](P p, V v) { p.in(&S::flows).name = v.text; }},
    {"flow.from", "The sending host, or a list of them", [](P p, V v) { p.in(&S::flows).from = v.names(); }},
    {"flow.to", "The receiving host", [](P p, V v) { p.in(&S::flows).to = v.text; }},
    {"flow.size", "Of each message", [](P p, V v) { p.in(&S::flows).bytes = v.bytes(1, kLargestFlowBytes); }},
    {"flow.start", "The earliest it begins (0)", [](P p, V v) { p.in(&S::flows).start = v.time(); }},
    {"flow.priority", "Ethernet priority or InfiniBand service level (3)", [](P p, V v) { p.in(&S::flows).priority = static_cast<std::uint8_t>(v.count(0, kServiceLevels - 1)); }},
    {"flow.after", "Names of flows that must have arrived first", [](P p, V v) { p.in(&S::flows).after = v.names(); }},
    {"flow.messages", "Messages on the one connection (1)", [](P p, V v) { p.in(&S::flows).messages = v.count(1, kNone); }},
    {"flow.depth", "How many of them are posted at a time (all)", [](P p, V v) { p.in(&S::flows).depth = v.count(1, kNone); }},

    {"event.at", "When it happens (0)", [](P p, V v) { p.in(&S::events).at = v.time(); }},
    {"event.action", "fail, slow or restore for a link; stall or resume for a host", [](P p, V v) { p.in(&S::events).action = v.choice<EventEntry::Action>({"fail", "slow", "restore", "stall", "resume"}); }},
    {"event.link", "The two ends; * and ? match several", [](P p, V v) { p.in(&S::events).link = v.two_names(); }},
    {"event.count", "Only the first so many links that match (all)", [](P p, V v) { p.in(&S::events).count = v.count(1, kNone); }},
    {"event.one_way", "Slow only the direction from the first end to the second (off)", [](P p, V v) { p.in(&S::events).one_way = v.flag(); }},
    {"event.rate", "The rate of a slowed link", [](P p, V v) { p.in(&S::events).gbps = v.gbps(); }},
    {"event.host", "The host that stops or resumes taking packets from its NIC", [](P p, V v) { p.in(&S::events).host = v.text; }},
};

}  // namespace

std::span<const Key> scenario_keys() { return kKeys; }

}  // namespace weft::sim
