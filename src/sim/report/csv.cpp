#include <fmt/core.h>

#include <iterator>
#include <string_view>

#include "sim/report/report.h"

namespace weft::sim {
namespace {

// Quoted, and with an apostrophe before anything that a spreadsheet would run as a formula.
std::string text_cell(std::string_view text) {
  if (text.empty()) return "";
  std::string cell = text.find_first_of("=+-@\t\r") == 0 ? "\"'" : "\"";
  for (const char letter : text) cell.append(letter == '"' ? 2 : 1, letter);
  return cell + '"';
}

std::string_view state_of(const FlowRecord& record) {
  if (record.done()) return "done";
  if (record.failed) return "failed";
  return record.start == kNever ? "waiting" : "running";
}

}  // namespace

std::string csv_header() {
  return "run,group,flow,source,destination,priority,bytes,delivered_bytes,state,start_us,fct_us,ideal_us,"
         "destination_lid,destination_gid\n";
}

std::string to_csv(const Result& result) {
  std::string text;
  const std::string run = text_cell(result.label);
  std::size_t id = 0;
  for (const FlowSummary& group : result.groups) {
    const std::string name = text_cell(group.name);
    for (const std::size_t end = id + group.flows; id < end; ++id) {
      const auto& [flow, record] = result.flows[id];
      const auto microseconds = [](bool known, Time time) {
        return known ? fmt::format("{:.6f}", to_us(time)) : "";
      };
      fmt::format_to(
          std::back_inserter(text), "{},{},{},{},{},{},{},{},{},{},{},{},{},{}\n", run, name, id,
          result.host_names[flow.source], result.host_names[flow.destination], flow.priority, flow.bytes,
          record.delivered_bytes, state_of(record), microseconds(record.start != kNever, record.start),
          microseconds(record.done(), record.finish - record.start), microseconds(true, record.ideal),
          result.host_lids[flow.destination], result.host_gids[flow.destination]);
    }
  }
  return text;
}

}  // namespace weft::sim
