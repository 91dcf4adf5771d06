#include "verbs/harness/fixtures.h"

namespace weft::test {
namespace {

// The region grants peers nothing by itself; a window opens the start of it for writing.
class Windows : public OneProcess {
 protected:
  static constexpr std::size_t kOpening = 1000;

  [[nodiscard]] Owned<ibv_mw> make_window(ibv_mw_type type) const {
    return own(ibv_alloc_mw(device.pd.get(), type));
  }

  static ibv_wc_status bind(const Qp& qp, const Owned<ibv_mw>& window, const ibv_mw_bind_info& range) {
    if (window->type == IBV_MW_TYPE_1) {
      ibv_mw_bind request{.send_flags = IBV_SEND_SIGNALED, .bind_info = range};
      if (ibv_bind_mw(qp.get(), window.get(), &request) != 0) return IBV_WC_MW_BIND_ERR;
    } else {
      const std::uint32_t key = ibv_inc_rkey(window->rkey);
      if (qp.try_post(Work(IBV_WR_BIND_MW, {}).binding(window.get(), key, range)) != 0)
        return IBV_WC_MW_BIND_ERR;
      window->rkey = key;
    }
    const ibv_wc done = qp.sent();
    EXPECT_TRUE(done.status != IBV_WC_SUCCESS || done.opcode == IBV_WC_BIND_MW);
    return done.status;
  }

  [[nodiscard]] Work write_through(std::uint32_t key, std::size_t size = kOpening) const {
    return writing(source.sge(0, size), {opening.addr, key});
  }

  Owned<ibv_mr> region =
      device.register_memory(target.data(), kSize, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
  ibv_mw_bind_info opening{region.get(), target.remote().address, kOpening, IBV_ACCESS_REMOTE_WRITE};
};

TEST_F(Windows, GrantTheirOwnRangeAndRightsAndNoMore) {
  for (const ibv_mw_type type : {IBV_MW_TYPE_1, IBV_MW_TYPE_2}) {
    for (const bool by_reading : {false, true}) {
      auto [a, b] = pair();
      const auto window = make_window(type);
      target.clear();
      ASSERT_EQ(bind(b, window, opening), IBV_WC_SUCCESS);
      EXPECT_EQ(a.run(write_through(window->rkey)), IBV_WC_SUCCESS);
      EXPECT_EQ(a.run(by_reading ? reading(source.sge(0, 8), {opening.addr, window->rkey})
                                 : write_through(window->rkey, kOpening + 1)),
                IBV_WC_REM_ACCESS_ERR);
      EXPECT_TRUE(arrived(kOpening));
    }
  }
}

TEST_F(Windows, GrantNothingBeforeBindingOrAfterTheirEnd) {
  for (const ibv_mw_type type : {IBV_MW_TYPE_1, IBV_MW_TYPE_2}) {
    auto window = make_window(type);
    EXPECT_EQ(pair().a.run(write_through(window->rkey)), IBV_WC_REM_ACCESS_ERR);
    auto [a, b] = pair();
    ASSERT_EQ(bind(b, window, opening), IBV_WC_SUCCESS);
    const std::uint32_t key = window->rkey;
    window.reset();
    EXPECT_EQ(a.run(write_through(key)), IBV_WC_REM_ACCESS_ERR);
    EXPECT_TRUE(target.is_zero());
  }
}

TEST_F(Windows, CannotExceedTheirRegion) {
  const auto read_only = device.register_memory(target.data(), kSize, IBV_ACCESS_MW_BIND);
  for (const ibv_mw_type type : {IBV_MW_TYPE_1, IBV_MW_TYPE_2}) {
    const auto attempt = [&](ibv_mr* mr, std::size_t size) {
      return bind(pair().b, make_window(type), {mr, opening.addr, size, IBV_ACCESS_REMOTE_WRITE});
    };
    EXPECT_EQ(attempt(region.get(), kSize + 1), IBV_WC_MW_BIND_ERR);
    EXPECT_EQ(attempt(target.mr.get(), kSize), IBV_WC_MW_BIND_ERR) << "it lacks the right to bind";
    EXPECT_EQ(attempt(read_only.get(), kSize), IBV_WC_MW_BIND_ERR);
  }
}

TEST_F(Windows, KeepTheirRegionRegistered) {
  auto [a, b] = pair();
  const auto window = make_window(IBV_MW_TYPE_1);
  ASSERT_EQ(bind(b, window, opening), IBV_WC_SUCCESS);
  ASSERT_NE(ibv_dereg_mr(region.get()), 0);
  EXPECT_EQ(a.run(write_through(window->rkey)), IBV_WC_SUCCESS);
}

TEST_F(Windows, Type1ServesTheWholeDomainAndRebindingRetiresItsKey) {
  auto [a, b] = pair();
  const auto window = make_window(IBV_MW_TYPE_1);
  ASSERT_EQ(bind(b, window, opening), IBV_WC_SUCCESS);
  const std::uint32_t first_key = window->rkey;
  ASSERT_EQ(bind(b, window, opening), IBV_WC_SUCCESS);
  EXPECT_EQ(pair().a.run(write_through(first_key)), IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(pair().a.run(write_through(window->rkey)), IBV_WC_SUCCESS);
  ASSERT_EQ(bind(b, window, {region.get(), opening.addr, 0, 0}), IBV_WC_SUCCESS);
  EXPECT_EQ(a.run(write_through(window->rkey)), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(Windows, Type2ServesOnlyItsQpAndBindsOnce) {
  auto [a, b] = pair();
  const auto window = make_window(IBV_MW_TYPE_2);
  ASSERT_EQ(bind(b, window, opening), IBV_WC_SUCCESS);
  EXPECT_EQ(pair().a.run(write_through(window->rkey)), IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(bind(b, window, opening), IBV_WC_MW_BIND_ERR);
}

TEST_F(Windows, Type2CanCountFromZero) {
  auto [a, b] = pair();
  const auto window = make_window(IBV_MW_TYPE_2);
  ASSERT_EQ(
      bind(b, window,
           {region.get(), opening.addr + 500, kOpening, IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_ZERO_BASED}),
      IBV_WC_SUCCESS);
  EXPECT_EQ(a.run(writing(source.sge(0, 16), {8, window->rkey})), IBV_WC_SUCCESS);
  EXPECT_EQ(target.view(508, 16), source.view(0, 16));
}

TEST_F(Windows, LocalInvalidationClosesAType2AndFreesItForAnotherBind) {
  auto [a, b] = pair();
  const auto window = make_window(IBV_MW_TYPE_2);
  for (int round = 0; round < 300; ++round) {
    ASSERT_EQ(bind(b, window, opening), IBV_WC_SUCCESS);
    a.complete(write_through(window->rkey));
    b.post(Work(IBV_WR_LOCAL_INV, {}).invalidating(window->rkey));
    const ibv_wc done = b.sent();
    ASSERT_EQ(done.status, IBV_WC_SUCCESS);
    ASSERT_EQ(done.opcode, IBV_WC_LOCAL_INV);
  }
  EXPECT_EQ(a.run(write_through(window->rkey)), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(Windows, ASendCanInvalidateAType2) {
  auto [a, b] = pair();
  const auto window = make_window(IBV_MW_TYPE_2);
  ASSERT_EQ(bind(b, window, opening), IBV_WC_SUCCESS);
  b.receive(target.sge());
  a.complete(Work(IBV_WR_SEND_WITH_INV, {source.sge(0, 8)}).invalidating(window->rkey));
  const ibv_wc done = b.received();
  EXPECT_EQ(done.status, IBV_WC_SUCCESS);
  EXPECT_EQ(done.wc_flags & (IBV_WC_WITH_INV | IBV_WC_WITH_IMM), IBV_WC_WITH_INV);
  EXPECT_EQ(done.invalidated_rkey, window->rkey);
  EXPECT_EQ(a.run(write_through(window->rkey)), IBV_WC_REM_ACCESS_ERR);
  EXPECT_TRUE(arrived(8));
}

TEST_F(Windows, AnOrdinaryRegionCannotBeInvalidated) {
  EXPECT_NE(pair().a.run(Work(IBV_WR_LOCAL_INV, {}).invalidating(target.mr->rkey)), IBV_WC_SUCCESS);
  auto [a, b] = pair();
  b.receive(target.sge());
  a.post(Work(IBV_WR_SEND_WITH_INV, {source.sge(0, 8)}).invalidating(target.mr->rkey));
  EXPECT_NE(b.received().status, IBV_WC_SUCCESS);
  EXPECT_EQ(pair().a.run(writing(source.sge(), target.remote())), IBV_WC_SUCCESS);
}

TEST_F(Windows, HaveTwoTypesOnly) {
  EXPECT_EQ(refusal(ibv_alloc_mw(device.pd.get(), static_cast<ibv_mw_type>(3))), EINVAL);
}

}  // namespace
}  // namespace weft::test
