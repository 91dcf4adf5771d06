// A datagram that a QP sends to itself. The program has one bug, which most people make once.
//
//   cc -g bug.c -o bug -libverbs
//   weft run ./bug            says only what hardware would: "local length error"
//   weft run --check ./bug    says why
#include <infiniband/verbs.h>
#include <stdint.h>
#include <stdio.h>

enum { kQueueKey = 0x1234 };

static struct ibv_qp* start_datagram_qp(struct ibv_pd* domain, struct ibv_cq* completions) {
  struct ibv_qp_init_attr wanted = {
      .qp_type = IBV_QPT_UD, .send_cq = completions, .recv_cq = completions, .cap = {4, 4, 1, 1, 64}};
  struct ibv_qp* qp = ibv_create_qp(domain, &wanted);
  struct ibv_qp_attr step = {.qp_state = IBV_QPS_INIT, .port_num = 1, .qkey = kQueueKey};
  ibv_modify_qp(qp, &step, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
  step.qp_state = IBV_QPS_RTR;
  ibv_modify_qp(qp, &step, IBV_QP_STATE);
  step.qp_state = IBV_QPS_RTS;
  ibv_modify_qp(qp, &step, IBV_QP_STATE | IBV_QP_SQ_PSN);
  return qp;
}

int main(void) {
  struct ibv_device** devices = ibv_get_device_list(NULL);
  if (devices == NULL || devices[0] == NULL) {
    fputs("no RDMA device; try 'weft run ./bug'\n", stderr);
    return 1;
  }
  struct ibv_context* device = ibv_open_device(devices[0]);
  struct ibv_pd* domain = ibv_alloc_pd(device);
  struct ibv_cq* completions = ibv_create_cq(device, 4, NULL, NULL, 0);
  struct ibv_qp* qp = start_datagram_qp(domain, completions);

  static const char message[] = "Hello, datagram";
  static char inbox[sizeof(message)];
  struct ibv_mr* region = ibv_reg_mr(domain, inbox, sizeof(inbox), IBV_ACCESS_LOCAL_WRITE);
  struct ibv_sge room = {(uintptr_t)inbox, sizeof(inbox), region->lkey};
  struct ibv_recv_wr receive = {.wr_id = 1, .sg_list = &room, .num_sge = 1};
  struct ibv_recv_wr* refused_receive = NULL;
  ibv_post_recv(qp, &receive, &refused_receive);

  struct ibv_ah_attr route = {.is_global = 1, .port_num = 1};
  ibv_query_gid(device, 1, 0, &route.grh.dgid);
  struct ibv_ah* ourselves = ibv_create_ah(domain, &route);
  struct ibv_sge text = {(uintptr_t)message, sizeof(message), 0};  // Inline data needs no region.
  struct ibv_send_wr send = {.opcode = IBV_WR_SEND,
                             .send_flags = IBV_SEND_INLINE,
                             .sg_list = &text,
                             .num_sge = 1,
                             .wr.ud = {ourselves, qp->qp_num, kQueueKey}};
  struct ibv_send_wr* refused_send = NULL;
  ibv_post_send(qp, &send, &refused_send);

  struct ibv_wc received = {.status = IBV_WC_GENERAL_ERR};
  while (ibv_poll_cq(completions, 1, &received) == 0) {
  }
  puts(ibv_wc_status_str(received.status));

  ibv_destroy_ah(ourselves);
  ibv_dereg_mr(region);
  ibv_destroy_qp(qp);
  ibv_destroy_cq(completions);
  ibv_dealloc_pd(domain);
  ibv_close_device(device);
  ibv_free_device_list(devices);
  return received.status != IBV_WC_SUCCESS;
}
