#include "sysfs/tree.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <span>

#include "device/lid.h"

namespace weft::sysfs {
namespace {

// As sysfs writes GIDs and GUIDs: groups of four digits.
std::string grouped_hex(std::span<const std::uint8_t> bytes) {
  std::string text;
  for (std::size_t index = 0; index < bytes.size(); index += 2) {
    std::array<char, 8> group{};
    std::snprintf(group.data(), group.size(), "%s%02x%02x", index == 0 ? "" : ":", bytes[index],
                  bytes[index + 1]);
    text += group.data();
  }
  return text;
}

std::string hex(unsigned value) {
  std::array<char, 16> text{};
  std::snprintf(text.data(), text.size(), "0x%x", value);
  return text.data();
}

}  // namespace

std::string plain_path(std::string_view path) {
  std::string plain;
  while (!path.empty()) {
    const std::string_view step = path.substr(0, path.find('/'));
    path.remove_prefix(std::min(step.size() + 1, path.size()));
    if (step == "..") {
      plain.erase(std::min(plain.rfind('/'), plain.size()));
    } else if (!step.empty() && step != ".") {
      plain.append("/").append(step);
    }
  }
  return plain.empty() ? "/" : plain;
}

Tree::Tree(const Settings& settings, const Interfaces& interfaces) {
  add("/dev/infiniband/uverbs0", {Kind::kDevice});
  add("/dev/infiniband/rdma_cm", {Kind::kDevice});
  add_file("/sys/class/infiniband_verbs/abi_version", "6");
  add_file("/sys/class/infiniband_verbs/uverbs0/ibdev", settings.device_name);

  const std::string device = "/sys/class/infiniband/" + settings.device_name;
  add_file(device + "/node_type", "1: CA");
  add_file(device + "/node_desc", settings.device_name);
  add_file(device + "/device/numa_node", "-1");
  add(device + "/device/infiniband_verbs/uverbs0", {});
  // Programs take the first name here for the device's address, so it is only that of GID 0.
  add(device + "/device/net/" + interfaces.offered().front().interface, {});
  add_port(device + "/ports/1", settings, interfaces);
}

void Tree::add_port(const std::string& port, const Settings& settings, const Interfaces& interfaces) {
  const bool ethernet = settings.link_layer == LinkLayer::kEthernet;
  add_file(port + "/link_layer", ethernet ? "Ethernet" : "InfiniBand");
  add_file(port + "/state", "4: ACTIVE");
  add_file(port + "/phys_state", "5: LinkUp");
  add_file(port + "/lid", hex(ethernet ? 0 : device::lid_of(interfaces.offered().front().address)));
  add_file(port + "/pkeys/0", "0xffff");
  std::size_t index = 0;
  for (const InterfaceAddress& each : interfaces.offered()) {
    const std::string name = std::to_string(index++);
    const auto entry = [&](const char* table) { return port + table + name; };
    add_file(entry("/gids/"), grouped_hex(each.address.bytes));
    add_file(entry("/gid_attrs/types/"), ethernet ? "RoCE v2" : "IB/RoCE v1");
    if (ethernet) add_file(entry("/gid_attrs/ndevs/"), each.interface);
  }
}

void Tree::add(const std::string& path, Node node) {
  nodes_[path] = std::move(node);
  const std::string parent = path.substr(0, path.rfind('/'));
  if (is_ours(parent.c_str()) && !nodes_.contains(parent)) add(parent, {});
}

const Node* Tree::find(const std::string& path) const {
  const auto found = nodes_.find(path);
  return found == nodes_.end() ? nullptr : &found->second;
}

std::vector<std::string> Tree::names_in(const std::string& folder) const {
  const std::string start = folder + "/";
  std::vector<std::string> names;
  for (auto each = nodes_.lower_bound(start); each != nodes_.end() && each->first.starts_with(start);
       ++each) {
    if (each->first.find('/', start.size()) == std::string::npos)
      names.push_back(each->first.substr(start.size()));
  }
  return names;
}

}  // namespace weft::sysfs
