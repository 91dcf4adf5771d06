// One RDMA write, from start to finish. Both ends are in this process, so that it all fits on a page.
//
//   cc hello.c -o hello -libverbs && weft run ./hello
#include <infiniband/verbs.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static void require(int succeeded, const char* step) {
  if (succeeded) return;
  perror(step);
  exit(1);
}

// A queue pair (QP) is one end of a connection. It takes requests, and reports on a completion queue.
static struct ibv_qp* create_qp(struct ibv_pd* domain, struct ibv_cq* completions) {
  struct ibv_qp_init_attr wanted = {
      .send_cq = completions,
      .recv_cq = completions,
      .cap = {.max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1},
      .qp_type = IBV_QPT_RC,  // Reliable and connected, like TCP.
  };
  struct ibv_qp* qp = ibv_create_qp(domain, &wanted);
  require(qp != NULL, "ibv_create_qp");
  return qp;
}

// A QP goes through three states, and each step sets the fields that its mask names. Of the peer it needs an
// address (the GID) and a QP number, which two real processes would swap over a socket.
static void connect_qp(struct ibv_qp* qp, union ibv_gid peer_gid, uint32_t peer_qp_number) {
  struct ibv_qp_attr init = {
      .qp_state = IBV_QPS_INIT, .port_num = 1, .qp_access_flags = IBV_ACCESS_REMOTE_WRITE};
  int mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
  require(ibv_modify_qp(qp, &init, mask) == 0, "init");

  struct ibv_qp_attr receive = {
      .qp_state = IBV_QPS_RTR,
      .path_mtu = IBV_MTU_1024,
      .dest_qp_num = peer_qp_number,
      .ah_attr = {.is_global = 1, .grh = {.dgid = peer_gid, .hop_limit = 1}, .port_num = 1},
  };
  mask = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
         IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
  require(ibv_modify_qp(qp, &receive, mask) == 0, "ready to receive");

  struct ibv_qp_attr send = {.qp_state = IBV_QPS_RTS, .timeout = 14, .retry_cnt = 7, .rnr_retry = 7};
  mask = IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
         IBV_QP_MAX_QP_RD_ATOMIC;
  require(ibv_modify_qp(qp, &send, mask) == 0, "ready to send");
}

int main(void) {
  struct ibv_device** devices = ibv_get_device_list(NULL);
  require(devices != NULL && devices[0] != NULL, "no RDMA device; try 'weft run ./hello'");
  struct ibv_context* device = ibv_open_device(devices[0]);
  require(device != NULL, "ibv_open_device");
  union ibv_gid gid;
  require(ibv_query_gid(device, 1, 0, &gid) == 0, "ibv_query_gid");

  // A QP may touch only memory that is registered in its own protection domain.
  struct ibv_pd* domain = ibv_alloc_pd(device);
  struct ibv_cq* completions = ibv_create_cq(device, 1, NULL, NULL, 0);
  require(domain != NULL && completions != NULL, "domain and completion queue");
  static char source[32] = "Hello over RDMA";
  static char target[32];
  struct ibv_mr* source_region = ibv_reg_mr(domain, source, sizeof(source), 0);
  struct ibv_mr* target_region =
      ibv_reg_mr(domain, target, sizeof(target), IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
  require(source_region != NULL && target_region != NULL, "ibv_reg_mr");

  struct ibv_qp* writer = create_qp(domain, completions);
  struct ibv_qp* owner = create_qp(domain, completions);
  connect_qp(writer, gid, owner->qp_num);
  connect_qp(owner, gid, writer->qp_num);

  // The owner's end does nothing. The address and the remote key are all the leave that the writer needs.
  struct ibv_sge bytes = {.addr = (uintptr_t)source, .length = sizeof(source), .lkey = source_region->lkey};
  struct ibv_send_wr request = {
      .sg_list = &bytes,
      .num_sge = 1,
      .opcode = IBV_WR_RDMA_WRITE,
      .send_flags = IBV_SEND_SIGNALED,  // Without this, success gives no completion.
      .wr.rdma = {.remote_addr = (uintptr_t)target, .rkey = target_region->rkey},
  };
  struct ibv_send_wr* refused = NULL;
  require(ibv_post_send(writer, &request, &refused) == 0, "ibv_post_send");

  // Posting only queues the work. The source must stay as it is until the completion comes.
  struct ibv_wc done;
  int count = 0;
  while (count == 0) count = ibv_poll_cq(completions, 1, &done);
  require(count == 1, "ibv_poll_cq");
  printf("%s: the target holds \"%s\"\n", ibv_wc_status_str(done.status), target);

  ibv_destroy_qp(writer);
  ibv_destroy_qp(owner);
  ibv_dereg_mr(source_region);
  ibv_dereg_mr(target_region);
  ibv_destroy_cq(completions);
  ibv_dealloc_pd(domain);
  ibv_close_device(device);
  ibv_free_device_list(devices);
  return done.status != IBV_WC_SUCCESS;
}
