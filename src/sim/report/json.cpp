#include <nlohmann/json.hpp>

#include "sim/report/report.h"
#include "sim/report/words.h"

namespace weft::sim {
namespace {

using Json = nlohmann::ordered_json;

double rounded(double value) { return std::round(value * 1e6) / 1e6; }

Json json_of(const std::vector<double>& values) {
  Json list = Json::array();
  for (const double value : values) list.push_back(std::round(value * 1e3) / 1e3);
  return list;
}

// Null where no flow finished, since zero would read as very fast.
Json json_of(const Spread& spread, bool known) {
  const auto value = [&](double number) { return known ? Json(rounded(number)) : Json(); };
  return {{"mean", value(spread.mean)},
          {"min", value(spread.min)},
          {"p50", value(spread.p50)},
          {"p99", value(spread.p99)},
          {"max", value(spread.max)}};
}

void add_flows(const FlowSummary& flows, Json& json) {
  json["flows"] = flows.flows;
  json["flows_done"] = flows.done;
  json["flows_failed"] = flows.failed;
  json["fct_us"] = json_of(flows.fct_us, flows.done > 0);
  json["slowdown"] = json_of(flows.slowdown, flows.done > 0);
  json["duration_us"] = to_us(flows.duration);
  json["delivered_bytes"] = flows.delivered_bytes;
  json["goodput_gbps"] = rounded(flows.goodput_gbps());
  if (!flows.collective) return;
  const auto if_done = [&](double number) {
    return flows.done == flows.flows ? Json(rounded(number)) : Json();
  };
  json["collective"] = {{"ranks", flows.collective->ranks},
                        {"size_bytes", flows.collective->bytes},
                        {"time_us", if_done(to_us(flows.duration))},
                        {"algbw_gbytes_per_s", if_done(flows.algorithm_bandwidth())},
                        {"busbw_gbytes_per_s", if_done(flows.bus_bandwidth())}};
}

Json json_of(const Result::Setup& setup) {
  Json json = {{"topology", setup.topology},
               {"hosts", setup.hosts},
               {"switches", setup.switches},
               {"links", setup.links},
               {"rate_gbps", setup.host_gbps},
               {"round_trip_us", to_us(setup.round_trip)},
               {"mtu_bytes", setup.packets.payload_bytes},
               {"header_bytes", setup.packets.overhead_bytes},
               {"routing", setup.adaptive_routing ? "adaptive" : (setup.credits ? "up-down" : "ecmp")},
               {"trimming", setup.trimming},
               {"direct_signal", setup.direct_signal},
               {"ecn", nullptr},
               {"pfc", nullptr},
               {"infiniband", nullptr}};
  if (setup.ecn) {
    json["ecn"] = {{"min_bytes", setup.ecn->min_bytes},
                   {"max_bytes", setup.ecn->max_bytes},
                   {"probability", setup.ecn->probability}};
  }
  if (setup.pfc) {
    const FabricPlan::PauseLimits& limits = setup.pause_limits;
    json["pfc"] = {{"xoff_bytes", limits.xoff_bytes != 0 ? Json(limits.xoff_bytes) : Json()},
                   {"xon_bytes", limits.xoff_bytes != 0 ? Json(limits.xon_bytes) : Json()},
                   {"headroom_bytes", limits.headroom_bytes},
                   {"switch_headroom_bytes", setup.switch_headroom_bytes},
                   {"switch_shared_bytes", setup.switch_pool_bytes}};
  }
  if (setup.credits) json["infiniband"] = {{"subnets", setup.subnets}, {"lids", setup.lids}};
  return json;
}

void add_fabric(const Result& result, Json& json) {
  const FabricCounters& fabric = result.fabric;
  json["packets"] = {{"data", fabric.data_packets},
                     {"control", fabric.control_packets},
                     {"resent", result.transport.resent_packets},
                     {"marked", fabric.marks},
                     {"trimmed", fabric.trims},
                     {"dropped", result.drops()}};
  for (std::size_t cause = 0; cause < kDropCauses; ++cause)
    json["drops"][kDropWords[cause]] = fabric.drops[cause];
  json["wire_bytes"] = {{"sent", fabric.sent_bytes},
                        {"received", fabric.received_bytes},
                        {"dropped", fabric.dropped_bytes},
                        {"trimmed", fabric.trimmed_bytes},
                        {"under_way", result.bytes_under_way}};
  json["timeouts"] = result.transport.timeouts;
  json["congestion_notices"] = result.transport.congestion_notices;
  json["direct_signals"] = fabric.direct_signals;
  json["pauses"] = fabric.pauses;
  json["watchdog_firings"] = fabric.watchdog_firings;
  json["reroutes"] = result.reroutes;
  json["peak_queue_bytes"] = result.peak_queue_bytes;
  json["peak_headroom_bytes"] = fabric.peak_headroom_bytes;
  json["peak_headroom_limit_bytes"] = fabric.peak_headroom_limit_bytes;
  json["ports_blocked"] = result.ports_ever_blocked;
  json["most_blocked"] = Json::array();
  for (const auto& [name, time] : result.most_blocked) {
    json["most_blocked"].push_back({{"port", name}, {"time_us", to_us(time)}});
  }
  json["deadlock"] = nullptr;
  if (const auto& deadlock = result.deadlock) {
    json["deadlock"] = {
        {"since_us", to_us(deadlock->since)}, {"lane", deadlock->lane}, {"cycle", deadlock->switches}};
  }
  json["events"] = fabric.events;
}

Json json_of(const Timeline& timeline) {
  Json flows = Json::array();
  for (const auto& [name, gbps] : timeline.flows) flows.push_back({{"name", name}, {"gbps", json_of(gbps)}});
  return {{"time_us", json_of(timeline.time_us)},
          {"goodput_gbps", json_of(timeline.goodput_gbps)},
          {"longest_queue_bytes", json_of(timeline.longest_queue_bytes)},
          {"blocked_ports", json_of(timeline.blocked_ports)},
          {"flows", flows}};
}

Json json_of(const FabricMap& map) {
  Json frames = Json::array();
  for (const FabricMap::Frame& frame : map.frames) {
    frames.push_back({{"until_us", frame.until_us},
                      {"blocked", frame.blocked},
                      {"busy", frame.busy},
                      {"failed", frame.failed_links}});
  }
  return {{"hosts", map.hosts}, {"nodes", map.nodes}, {"links", map.links}, {"frames", frames}};
}

Json json_of(const Result& result, bool with_timeline) {
  Json json = {
      {"version", kResultVersion},  {"label", result.label},
      {"variant", result.variant},  {"sweep", Json::object()},
      {"seed", result.seed},        {"transport", result.setup.transport},
      {"cc", result.setup.cc},      {"outcome", kOutcomeWords[static_cast<std::size_t>(result.outcome)]},
      {"end_us", to_us(result.end)}};
  for (const auto& [key, value] : result.swept) json["sweep"][key] = value;
  add_flows(result.all, json);
  for (const FlowSummary& group : result.groups) {
    Json entry = {{"name", group.name}};
    add_flows(group, entry);
    json["groups"].push_back(std::move(entry));
  }
  add_fabric(result, json);
  json["fabric"] = json_of(result.setup);
  if (with_timeline) json["timeline"] = json_of(result.timeline);
  return json;
}

// A file's name need not be UTF-8.
std::string dump(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

std::string to_json(const Result& result, JsonLayout layout, bool with_timeline) {
  return dump(json_of(result, with_timeline), layout == JsonLayout::kIndented ? 2 : -1) + '\n';
}

std::string to_page_json(std::span<const Result> results) {
  Json runs = Json::array();
  for (const Result& result : results) {
    Json run = json_of(result, true);
    run["title"] = result.title;
    run["description"] = result.description;
    run["fct_curve"] = result.fct_curve;
    run["map"] = json_of(result.map);
    runs.push_back(std::move(run));
  }
  return dump(runs, -1);
}

}  // namespace weft::sim
