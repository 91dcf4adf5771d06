// Where Weft must work: in a locked-down container, and under the tools that people debug with.
#include <seccomp.h>
#include <sys/resource.h>

#include "programs/lab.h"

namespace weft::test {
namespace {

using testing::HasSubstr;
using testing::Not;

void lock_down() {
  setenv("HOME", "/nonexistent", 1);
  const rlimit nothing{};
  scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
  for (const char* call : {"unshare", "setns", "io_uring_setup", "process_vm_readv", "process_vm_writev",
                           "ptrace", "pidfd_getfd", "userfaultfd"}) {
    seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), seccomp_syscall_resolve_name(call), 0);
  }
  if (setrlimit(RLIMIT_MEMLOCK, &nothing) != 0 || seccomp_load(filter) != 0)
    throw std::runtime_error("cannot lock down");
}

class Surroundings : public OnEachRoute {
 protected:
  // The two threads of each end move a little over 1.8 MiB each.
  static Lab::Outcomes expect_echo_runs(const std::string& subject, const std::string& wrapper) {
    const Lab lab(GetParam());
    lab.installation.add_subject(subject);
    Lab::Outcomes ends = lab.expect_pair_succeeds(rdma_port(7471), wrapper + subject + " server $SERVER",
                                                  wrapper + subject + " client $SERVER");
    EXPECT_THAT(ends.server.out, HasSubstr("all echoed"));
    EXPECT_THAT(ends.client.out, HasSubstr("all echoed"));
    lab.expect_carried(7 << 20);
    return ends;
  }
  static void expect_no_report(const Lab::Outcomes& ends) {
    EXPECT_EQ(ends.server.err + ends.client.err, "");
  }
};

TEST_P(Surroundings, LockedDownContainer) {
  const Lab lab(GetParam(), {.user = 54321, .restrict = lock_down});
  lab.expect_pair_succeeds(rdma_port(7174), "rping -s -a $SERVER -C 10 -S 60000 -V",
                           "rping -c -a $SERVER -C 10 -S 60000 -V");
  for (const std::string test : {"write", "read", "send"}) {
    const std::string line = "ib_" + test + "_bw -F -n 8 -s 4194304";
    lab.expect_pair_succeeds(tcp_port(18515), line, line + " $SERVER");
  }
  lab.expect_carried(3 * 8 * (4 << 20));
  const process::Outcome doctor = run(lab.shell(Side::kClient, "weft doctor"));
  EXPECT_TRUE(succeeded(doctor));
  EXPECT_THAT(doctor.out, testing::ContainsRegex("note +cross copy +not in use"));
}

// Old sanitizer runtimes fail at random where the kernel randomises addresses widely, hence setarch.
TEST_P(Surroundings, AddressSanitizer) {
  expect_no_report(expect_echo_runs("echo_threads_address", "setarch -R "));
}

TEST_P(Surroundings, ThreadSanitizer) {
  expect_no_report(expect_echo_runs("echo_threads_thread", "setarch -R "));
}

TEST_P(Surroundings, Valgrind) {
  expect_no_report(
      expect_echo_runs("echo_threads", "valgrind --quiet --leak-check=full --error-exitcode=9 "));
}

TEST_P(Surroundings, Gdb) {
  const Lab::Outcomes ends =
      expect_echo_runs("echo_threads", "gdb -nx -batch -return-child-result -ex run --args ");
  EXPECT_THAT(ends.server.out + ends.client.out, Not(HasSubstr("received signal")));
}

INSTANTIATE_TEST_SUITE_P(, Surroundings, testing::ValuesIn(kRoutes), testing::PrintToStringParamName());

}  // namespace
}  // namespace weft::test
