#pragma once

#include <sched.h>

#include <optional>
#include <string>

namespace weft::transport::udp {

// The processors of the NUMA node to which an interface's card is attached. Nothing if sysfs names no node,
// as for a virtual interface.
std::optional<cpu_set_t> processors_near(const std::string& interface, const std::string& sysfs = "/sys");

// Narrows the calling thread's processors to these, unless that would leave it none.
void keep_thread_on(const cpu_set_t& processors);

}  // namespace weft::transport::udp
