#include "sim/scenario/value.h"
#include "sim/transport/baselines.h"
#include "sim/transport/spray_transport.h"
#include "sim/transport/transport.h"

namespace weft::sim {

const std::vector<TransportKind>& transport_kinds() {
  static const std::vector<TransportKind> kinds = {
      {"roce", {"dcqcn", "none", "dcqcn-paper", "dctcp"}, false, make_roce},
      {"irn", {"dcqcn", "none", "dcqcn-paper", "dctcp"}, false, make_irn},
      {"dctcp", {"dctcp", "none"}, false, make_dctcp},
      {"infiniband", {"none"}, true, make_infiniband},
      {"spray", {"spray", "nscc", "credits", "none"}, false, make_spray},
  };
  return kinds;
}

const TransportKind& find_transport(const TransportSettings& settings) {
  std::vector<std::string> names;
  for (const TransportKind& kind : transport_kinds()) names.push_back(kind.name);
  return transport_kinds()[Value{settings.origin, settings.name}.position(names)];
}

std::string find_congestion_control(const TransportKind& kind, const TransportSettings& settings) {
  if (settings.cc.empty()) return kind.congestion_controls.front();
  const Value value{settings.cc_origin + ": for " + kind.name, settings.cc};
  return kind.congestion_controls[value.position(kind.congestion_controls)];
}

}  // namespace weft::sim
