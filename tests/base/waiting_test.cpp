#include <fcntl.h>
#include <gtest/gtest.h>

#include <mutex>
#include <thread>

#include "base/event_queue.h"
#include "base/lock.h"

namespace weft {
namespace {

TEST(EventQueue, HoldsOneTokenForEachEventThatIsLeft) {
  EventQueue<int> queue;
  fcntl(queue.fd(), F_SETFL, O_NONBLOCK);
  for (const int event : {1, 2, 3}) queue.push(event);
  queue.withdraw_if([](int event) { return event == 2; });
  for (const int event : {1, 3}) {
    EXPECT_TRUE(await_token(queue.fd()));
    EXPECT_EQ(queue.pop(), event);
  }
  EXPECT_FALSE(await_token(queue.fd()));
  EXPECT_EQ(errno, EAGAIN);
}

TEST(EventQueue, WithdrawsWithoutBlockingWhenAWaiterHasTheToken) {
  EventQueue<int> queue;
  queue.push(1);
  ASSERT_TRUE(await_token(queue.fd()));
  queue.withdraw_if([](int) { return true; });
  EXPECT_EQ(queue.pop(), std::nullopt);
}

TEST(Lock, LosesNoUpdate) {
  Lock lock;
  long count = 0;
  std::vector<std::thread> threads(4);
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (int step = 0; step < 5000; ++step) {
        const std::lock_guard held(lock);
        const long before = count;
        relax_cpu();
        count = before + 1;
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(count, 20000);
}

TEST(Lock, GivesUpAtTheDeadline) {
  Lock lock;
  lock.lock();
  EXPECT_FALSE(lock.lock_before(Clock::now() + std::chrono::milliseconds(2)));
  lock.unlock();
  EXPECT_TRUE(lock.try_lock());
}

}  // namespace
}  // namespace weft
