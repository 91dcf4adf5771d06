#include "transport/udp/driver.h"

#include <sys/epoll.h>

#include <algorithm>
#include <cstring>

#include "base/bytes.h"
#include "base/error.h"
#include "base/random.h"
#include "base/syscall.h"
#include "transport/greeting.h"
#include "transport/sockets.h"
#include "transport/udp/numa.h"

namespace weft::transport::udp {
namespace {

constexpr spray::Time kCallTime = 10 * spray::kSecond;
constexpr spray::Time kShutDownTime = spray::kSecond;
// Lets other sockets and the program have a turn during a long burst.
constexpr std::size_t kArrivalsPerTurn = 48;
// More of the longest arrivals at once would push each other out of the cache before they are placed.
constexpr std::size_t kBurstsPerBatch = 2;

}  // namespace

Driver::Driver(const Settings& settings, const Interfaces& interfaces, Reactor& reactor, Acceptor& acceptor)
    : settings_(settings),
      acceptor_(acceptor),
      shop_(reactor, interfaces, *this, auth::load_key()),
      listener_(shop_.commons.ciphers.signer(), random_value<auth::Key>()),
      first_id_(random_value<std::uint32_t>()),
      alarm_(reactor, [this] { on_alarm(); }) {}

bool Driver::listen(std::uint16_t port) { return shop_.ports.listen(port); }

void Driver::move_near_cards() const {
  if (const auto processors = shop_.ports.processors_near_all()) keep_thread_on(*processors);
}

spray::Party Driver::make_party(const IpAddress& address, std::uint16_t port) const {
  using spray::Protection;
  const std::vector<IpAddress> rails = shop_.ports.rails_from(address);
  spray::Party party{.nonce = random_value<spray::Nonce>(),
                     .connection = first_id_ + ids_used_,
                     .port = port,
                     .protection = settings_.encrypt           ? Protection::kEncrypted
                                   : settings_.trusted_network ? Protection::kTrusted
                                                               : Protection::kAuthenticated,
                     .address_count = static_cast<std::uint8_t>(rails.size())};
  std::ranges::copy(rails, party.addresses.begin());
  return party;
}

// Null when out of memory.
std::unique_ptr<Connection> Driver::make_connection(const spray::Terms& terms) try {
  // An incast overflows the socket long before any switch.
  shop_.commons.credits.set_capacity(receive_capacity(shop_.ports.listening().begin()->second.socket));
  // A connection cannot be destroyed by its own alarm.
  return std::make_unique<Connection>(shop_, terms, [this, id = terms.own_connection] {
    const spray::Time now = spray_now();
    check_key(now);
    // What waits in a socket would otherwise be taken for lost.
    if (connections_.at(id)->is_overdue(now)) read_all();
    serve(id, spray_now());
  });
} catch (const std::bad_alloc&) {
  return nullptr;
}

void Driver::check_key(spray::Time now) {
  if (const auto key = key_watch_.new_key(now)) shop_.commons.ciphers.replace_key(*key);
}

void Driver::dial(const Route& route, LinkOwner& owner) {
  const spray::Time now = spray_now();
  Call& call = calls_.emplace_back(Call{.route = route, .owner = owner, .began = now});
  try {
    if (!route.remote.is_loopback() && route.local.is_loopback()) {
      throw Error(EHOSTUNREACH, explain_missing_interface(route.remote));
    }
    const spray::Party self = make_party(route.local, shop_.ports.own_port());
    call.connection = self.connection;
    ++ids_used_;
    call.caller.emplace(shop_.commons.ciphers.signer(), self, route.remote, route.port, route.lane);
    ask(call, now);
  } catch (const Error& error) {
    call.error = loss_error(error.code());
    call.cause = error.what();
  }
  alarm_.set(std::min(alarm_.deadline(), instant_of(call.error != 0 ? now : call.ask_at)));
}

void Driver::ask(Call& call, spray::Time now) {
  check_key(now);
  call.ask_at =
      now + std::clamp<spray::Time>((now - call.began) / 2, 5 * spray::kMillisecond, spray::kSecond / 2);
  // Each attempt takes another path, in case one is down.
  const auto index = call.route.remote.is_loopback() ? 0U : call.attempts++ % Ports::kSourcesPerRail;
  const SocketAddress to(call.route.remote, call.route.port);
  const int error = send_datagram(shop_.ports.source(call.route.local, index), to.get(), to.size(),
                                  call.caller->question());
  if (error == ENETUNREACH || error == EHOSTUNREACH) call.error = error;
}

void Driver::on_alarm() {
  const spray::Time now = spray_now();
  std::erase_if(connections_, [](const auto& entry) { return entry.second->can_be_destroyed(); });
  for (auto next = calls_.begin(); next != calls_.end();) {
    const auto call = next++;
    // On this host silence means a stopped process, for the kernel refuses when there is none.
    if (call->error == 0 && now > call->began + kCallTime && !call->route.remote.is_loopback())
      call->error = ETIMEDOUT;
    if (call->error == 0 && now >= call->ask_at) ask(*call, now);
    if (call->error != 0) {
      conclude(call);
    } else {
      alarm_.set(std::min(alarm_.deadline(), instant_of(call->ask_at)));
    }
  }
}

void Driver::conclude(std::list<Call>::iterator call) {
  LinkOwner& owner = call->owner;
  std::unique_ptr<Connection> made = call->error == 0 ? make_connection(call->caller->terms()) : nullptr;
  if (!made) {
    if (call->error == 0) call->error = ENOMEM;
    const int error = call->error == EPROTO ? EPROTO : loss_error(call->error);
    std::string cause = call->cause.empty() ? explain_failed_call(call->error, call->route) : call->cause;
    if (error == ECONNREFUSED) cause += ", or does not use Spray";
    calls_.erase(call);
    return owner.on_lost(error, cause);
  }
  Connection& connection = *(connections_[call->connection] = std::move(made));
  calls_.erase(call);
  connection.ping(spray_now());
  owner.on_connected(connection.make_link(owner));
}

bool Driver::on_ready(int fd, std::uint32_t events) {
  const Ports::Bound& at = shop_.ports.find(fd);
  if (at.processors && shop_.reactor.shares_work()) {
    thread_local bool moved = false;
    if (!std::exchange(moved, true)) keep_thread_on(*at.processors);
  }
  try {
    // Looking for a second datagram would delay the first, so that waits until datagrams come in a row.
    const bool had_input = read(at, finds_in_a_row_ >= 2);
    finds_in_a_row_ = had_input ? std::min(finds_in_a_row_ + 1, 2) : 0;
    if ((events & EPOLLERR) != 0) read_complaints(fd);
    return had_input;
  } catch (const std::exception&) {
    return false;  // Out of memory. What was read counts as lost, and comes again.
  }
}

void Driver::read_all() {
  for (const auto& [fd, at] : shop_.ports.listening()) read(at, true);
}

bool Driver::read(const Ports::Bound& at, bool expects_many) {
  spray::Time now = 0;
  std::size_t unserved_bytes = 0;
  const auto serve_touched = [&] {
    for (unserved_bytes = 0; !touched_.empty(); touched_.pop_back()) serve(touched_.back(), now);
  };
  for (std::size_t asked = 0; asked < kArrivalsPerTurn;) {
    const std::size_t most = !expects_many ? 1 : bursts_arrive_ ? kBurstsPerBatch : ReceivePool::kBatch;
    asked += most;
    const long count = shop_.pool.receive(at.socket.get(), most);
    if (count == -EAGAIN) break;
    if (count < 0) continue;  // The error of a complaint, which waits in a queue of its own.
    now = spray_now();
    check_key(now);
    for (long index = 0; index < count; ++index) {
      const ReceivePool::Arrival arrival = shop_.pool.arrival(index);
      unserved_bytes += arrival.bytes.size();
      bursts_arrive_ = arrival.bytes.size() > spray::Burst::kMostBytes / 2;
      dispatch(now, at, arrival);
    }
    if (!expects_many || count < static_cast<long>(most)) break;
    if (unserved_bytes >= spray::Burst::kMostBytes) serve_touched();
  }
  serve_touched();
  return now != 0;
}

void Driver::dispatch(spray::Time now, const Ports::Bound& at, const ReceivePool::Arrival& arrival) {
  for (std::span<std::byte> rest = arrival.bytes; rest.size() >= sizeof(spray::PacketHeader);) {
    const std::span<std::byte> datagram = rest.first(std::min(rest.size(), arrival.datagram_bytes));
    rest = rest.subspan(datagram.size());
    if (datagram.size() < sizeof(spray::PacketHeader)) return;
    const auto header = load_bytes<spray::PacketHeader>(datagram.data());
    if (!header.has(spray::PacketHeader::kGreeting)) {
      if (!on_packet(now, datagram, arrival) && rest.empty()) send_reset(at, header, arrival);
    } else if (header.flags == spray::Reset::kMark) {
      on_reset(now, load_bytes<spray::Reset>(datagram.data()), arrival);
    } else if (const auto greeting = spray::Greeting::parse(datagram)) {
      on_greeting(now, at, *greeting, arrival);
    }
  }
}

void Driver::send_reset(const Ports::Bound& at, const spray::PacketHeader& unknown,
                        const ReceivePool::Arrival& arrival) {
  if (at.port == 0 || unknown.has(spray::PacketHeader::kClose)) return;
  spray::Reset reset{.connection = unknown.connection};
  if (unknown.connection - first_id_ >= ids_used_) {
    reset.tag = spray::Reset::tag_for(shop_.commons.ciphers.signer(), reset.connection, at.address, at.port);
  }
  send_datagram(at.socket.get(), arrival.from, arrival.from_size, bytes_of(reset));
}

void Driver::on_reset(spray::Time now, const spray::Reset& reset, const ReceivePool::Arrival& arrival) {
  Complaint complaint = complaint_from(arrival.from, bytes_of(reset));
  const bool replaced = reset.tag == spray::Reset::tag_for(shop_.commons.ciphers.signer(), reset.connection,
                                                           complaint.to, complaint.to_port);
  complaint.error = replaced ? ESTALE : ECONNREFUSED;
  for (const auto& [id, connection] : connections_) connection->on_complaint(now, complaint);
}

// False if there is no such connection.
bool Driver::on_packet(spray::Time now, std::span<std::byte> datagram, const ReceivePool::Arrival& arrival) {
  const std::uint32_t id = load_bytes<spray::PacketHeader>(datagram.data()).connection;
  if (const auto found = connections_.find(id); found != connections_.end()) {
    found->second->take(now, datagram, arrival);
  } else {
    const std::optional<spray::Terms> terms = listener_.terms(id);
    if (!terms) return false;
    std::unique_ptr<Connection> made = make_connection(*terms);
    if (made && !made->take(now, datagram, arrival)) return true;
    listener_.forget(id);
    if (!made) return false;
    // An older connection to that port may be to a process that was killed.
    for (const auto& [other_id, other] : connections_) {
      if (other->leads_to(terms->rails.front().remote, terms->peer_port)) other->ping(now);
    }
    Connection& connection = *(connections_[id] = std::move(made));
    const bool claimed = terms->peer_port >= settings_.first_port && terms->peer_port <= settings_.last_port;
    const spray::Rail& rail = terms->rails.front();
    LinkOwner& owner = acceptor_.accept(
        {rail.local, rail.remote, claimed ? terms->peer_port : std::uint16_t{0}, terms->lane});
    owner.on_connected(connection.make_link(owner));
  }
  if (std::ranges::find(touched_, id) == touched_.end()) touched_.push_back(id);
  return true;
}

void Driver::on_greeting(spray::Time now, const Ports::Bound& at, const spray::Greeting& greeting,
                         const ReceivePool::Arrival& arrival) {
  using Step = spray::Greeting::Step;
  if (greeting.step == Step::kHello || greeting.step == Step::kProof) {
    const spray::Party self = make_party(at.address, at.port);
    const auto answer = listener_.answer(now, greeting, self);
    if (listener_.terms(self.connection)) ++ids_used_;
    if (answer) send_datagram(at.socket.get(), arrival.from, arrival.from_size, wire_bytes(*answer));
    return;
  }
  const auto call = std::ranges::find(calls_, greeting.caller.connection, &Call::connection);
  if (call == calls_.end() || call->error != 0) return;
  if (call->caller->on_greeting(greeting)) ask(*call, now);
  const auth::Verdict verdict = call->caller->verdict();
  if (verdict == auth::Verdict::kPending) return;
  if (verdict != auth::Verdict::kAccepted) {
    call->error = verdict == auth::Verdict::kOtherKey ? EACCES : EPROTO;
    call->cause = auth::explain(verdict, call->caller->peer_version(), spray::kWireVersion);
  }
  conclude(call);
}

void Driver::read_complaints(int fd) {
  while (const std::optional<Complaint> complaint = take_complaint(fd)) {
    // What a process sent before it ended must still be delivered.
    if (complaint->error == ECONNREFUSED) read_all();
    const spray::Time now = spray_now();
    for (const auto& [id, connection] : connections_) connection->on_complaint(now, *complaint);
    if (complaint->error == EMSGSIZE || complaint->size < complaint->start.size()) continue;
    const auto id =
        load_bytes<std::uint32_t>(&complaint->start[spray::kRefusalBytes - sizeof(std::uint32_t)]);
    const auto call = std::ranges::find(calls_, id, &Call::connection);
    if (call == calls_.end() || call->error != 0) continue;
    call->error = complaint->error;
    conclude(call);
  }
}

void Driver::serve(std::uint32_t id, spray::Time now) {
  const auto found = connections_.find(id);
  if (found == connections_.end()) return;
  Connection& connection = *found->second;
  connection.serve(now);
  if (connection.can_be_destroyed()) alarm_.set(std::min(alarm_.deadline(), instant_of(now)));
}

void Driver::shut_down() {
  constexpr timespec kPause{0, 100'000};
  const auto settled = [](const auto& entry) { return entry.second->is_settled(); };
  const spray::Time began = spray_now();
  for (const auto& [id, connection] : connections_) {
    if (!connection->is_settled()) connection->ping(began);
  }
  while (!std::ranges::all_of(connections_, settled) && spray_now() < began + kShutDownTime) {
    system_call(SYS_nanosleep, &kPause, nullptr);
    shop_.reactor.poll_all();
    std::vector<std::uint32_t> ids;
    for (const auto& [id, connection] : connections_) ids.push_back(id);
    for (const std::uint32_t id : ids) serve(id, spray_now());
  }
  for (const auto& [id, connection] : connections_) connection->close(spray_now());
}

}  // namespace weft::transport::udp
