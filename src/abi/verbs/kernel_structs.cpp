// Conversions from the kernel's structs, which the stock librdmacm imports.

#include <infiniband/sa.h>
#include <infiniband/verbs.h>
#include <rdma/ib_user_sa.h>
#include <rdma/ib_user_verbs.h>

#include <cstring>

#include "abi/export.h"

namespace {

// The two path records name their fields alike, and differ in width and order.
template <typename To, typename From>
void copy_path_record(To& to, const From& from) {
  const auto assign = [](auto& field, auto value) { field = value; };
  std::memcpy(&to.dgid, &from.dgid, sizeof(ibv_gid));
  std::memcpy(&to.sgid, &from.sgid, sizeof(ibv_gid));
  assign(to.dlid, from.dlid);
  assign(to.flow_label, from.flow_label);
  assign(to.hop_limit, from.hop_limit);
  assign(to.mtu, from.mtu);
  assign(to.mtu_selector, from.mtu_selector);
  assign(to.numb_path, from.numb_path);
  assign(to.packet_life_time, from.packet_life_time);
  assign(to.packet_life_time_selector, from.packet_life_time_selector);
  assign(to.pkey, from.pkey);
  assign(to.preference, from.preference);
  assign(to.rate, from.rate);
  assign(to.rate_selector, from.rate_selector);
  assign(to.raw_traffic, from.raw_traffic);
  assign(to.reversible, from.reversible);
  assign(to.sl, from.sl);
  assign(to.slid, from.slid);
  assign(to.traffic_class, from.traffic_class);
}

}  // namespace

WEFT_EXPORT void ibv_copy_path_rec_from_kern(ibv_sa_path_rec* to, ib_user_path_rec* from) {
  copy_path_record(*to, *from);
}

WEFT_EXPORT void ibv_copy_path_rec_to_kern(ib_user_path_rec* to, ibv_sa_path_rec* from) {
  copy_path_record(*to, *from);
}

WEFT_EXPORT void ibv_copy_ah_attr_from_kern(ibv_ah_attr* to, ib_uverbs_ah_attr* from) {
  const ib_uverbs_global_route& route = from->grh;
  *to = {.grh = {.flow_label = route.flow_label,
                 .sgid_index = route.sgid_index,
                 .hop_limit = route.hop_limit,
                 .traffic_class = route.traffic_class},
         .dlid = from->dlid,
         .sl = from->sl,
         .src_path_bits = from->src_path_bits,
         .static_rate = from->static_rate,
         .is_global = from->is_global,
         .port_num = from->port_num};
  std::memcpy(&to->grh.dgid, route.dgid, sizeof(ibv_gid));
}

// The state is the caller's: it asked the kernel for the attributes of that state.
WEFT_EXPORT void ibv_copy_qp_attr_from_kern(ibv_qp_attr* to, ib_uverbs_qp_attr* from) {
  *to = {.qp_state = to->qp_state,
         .cur_qp_state = static_cast<ibv_qp_state>(from->cur_qp_state),
         .path_mtu = static_cast<ibv_mtu>(from->path_mtu),
         .path_mig_state = static_cast<ibv_mig_state>(from->path_mig_state),
         .qkey = from->qkey,
         .rq_psn = from->rq_psn,
         .sq_psn = from->sq_psn,
         .dest_qp_num = from->dest_qp_num,
         .qp_access_flags = from->qp_access_flags,
         .cap = {from->max_send_wr, from->max_recv_wr, from->max_send_sge, from->max_recv_sge,
                 from->max_inline_data},
         .pkey_index = from->pkey_index,
         .alt_pkey_index = from->alt_pkey_index,
         .en_sqd_async_notify = from->en_sqd_async_notify,
         .sq_draining = from->sq_draining,
         .max_rd_atomic = from->max_rd_atomic,
         .max_dest_rd_atomic = from->max_dest_rd_atomic,
         .min_rnr_timer = from->min_rnr_timer,
         .port_num = from->port_num,
         .timeout = from->timeout,
         .retry_cnt = from->retry_cnt,
         .rnr_retry = from->rnr_retry,
         .alt_port_num = from->alt_port_num,
         .alt_timeout = from->alt_timeout,
         .rate_limit = to->rate_limit};
  ibv_copy_ah_attr_from_kern(&to->ah_attr, &from->ah_attr);
  ibv_copy_ah_attr_from_kern(&to->alt_ah_attr, &from->alt_ah_attr);
}
