// echo_threads server|client ADDRESS: two threads, each with a connection of its own, echo checked messages.
#include <pthread.h>
#include <rdma/rdma_verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { kThreads = 2, kRounds = 24, kLongest = 1 << 19 };

static int serving;

static void require(int succeeded, const char* action) {
  if (succeeded) return;
  perror(action);
  exit(1);
}

static void send_and_wait(struct rdma_cm_id* id, struct ibv_mr* region, size_t size) {
  struct ibv_wc done;
  require(rdma_post_send(id, NULL, region->addr, size, region, IBV_SEND_SIGNALED) == 0, "post_send");
  require(rdma_get_send_comp(id, &done) == 1 && done.status == IBV_WC_SUCCESS, "send");
}

static void* converse(void* connection) {
  struct rdma_cm_id* id = connection;
  // Left uninitialised, so that Valgrind complains unless it sees the data arrive.
  char* in = malloc(kLongest);
  char* out = malloc(kLongest);
  struct ibv_mr* in_region = rdma_reg_msgs(id, in, kLongest);
  struct ibv_mr* out_region = rdma_reg_msgs(id, out, kLongest);
  require(in_region != NULL && out_region != NULL, "reg_mr");
  struct rdma_conn_param patient = {.retry_count = 7, .rnr_retry_count = 7};
  require((serving ? rdma_accept(id, &patient) : rdma_connect(id, &patient)) == 0, "connect");

  for (int round = 0; round < kRounds; ++round) {
    const size_t size = kLongest >> round % 20;
    memset(out, round + 1, size);
    require(rdma_post_recv(id, NULL, in, kLongest, in_region) == 0, "post_recv");
    if (!serving) send_and_wait(id, out_region, size);
    struct ibv_wc done;
    require(rdma_get_recv_comp(id, &done) == 1 && done.status == IBV_WC_SUCCESS, "receive");
    require(done.byte_len == size && memcmp(in, out, size) == 0, "compare");
    if (serving) send_and_wait(id, out_region, size);
  }

  if (!serving) rdma_disconnect(id);
  rdma_dereg_mr(in_region);
  rdma_dereg_mr(out_region);
  rdma_destroy_ep(id);
  free(in);
  free(out);
  return NULL;
}

int main(int argc, char** argv) {
  require(argc == 3, "arguments");
  serving = strcmp(argv[1], "server") == 0;
  const struct rdma_addrinfo hints = {.ai_flags = serving ? RAI_PASSIVE : 0, .ai_port_space = RDMA_PS_TCP};
  struct rdma_addrinfo* place = NULL;
  require(rdma_getaddrinfo(argv[2], "7471", &hints, &place) == 0, "getaddrinfo");
  struct ibv_qp_init_attr queues = {.cap = {1, 1, 1, 1, 0}};
  struct rdma_cm_id* listener = NULL;
  if (serving) {
    require(rdma_create_ep(&listener, place, NULL, &queues) == 0 && rdma_listen(listener, kThreads) == 0,
            "listen");
  }

  pthread_t threads[kThreads];
  for (int index = 0; index < kThreads; ++index) {
    struct rdma_cm_id* id = NULL;
    struct ibv_qp_init_attr own = queues;  // The call fills in its completion queues.
    require((serving ? rdma_get_request(listener, &id) : rdma_create_ep(&id, place, NULL, &own)) == 0,
            "endpoint");
    require(pthread_create(&threads[index], NULL, converse, id) == 0, "thread");
  }
  for (int index = 0; index < kThreads; ++index) pthread_join(threads[index], NULL);
  if (serving) {
    sleep(1);  // Outlives the client, so that the tools also watch a link being taken down.
    rdma_destroy_ep(listener);
  }
  rdma_freeaddrinfo(place);
  puts("all echoed");
  return 0;
}
