#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "base/fd.h"
#include "base/settings.h"
#include "transport/link.h"

// Every socket here is non-blocking. Functions throw Error with the errno and what failed.
namespace weft::transport {

// Empty if another process has the port.
Fd listen_tcp(const IpAddress& address, std::uint16_t port, const Settings& settings);
// The connection may still be under way.
Fd connect_tcp(const Route& route, const Settings& settings);

// The same for the abstract socket that stands for a port inside one network namespace.
Fd listen_local(std::uint16_t port);
Fd connect_local(std::uint16_t port);

// The process at the other end of a local socket, if it is this user's. 0 if it is in another PID namespace.
std::optional<pid_t> own_users_process(const Fd& socket);

// Any socket error as one of those that LinkOwner::on_lost names.
int loss_error(int socket_error);

}  // namespace weft::transport
