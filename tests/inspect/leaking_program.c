// Exits with a protection domain and two completion queues still there.
#include <infiniband/verbs.h>
#include <stdio.h>

int main(void) {
  struct ibv_context* device = ibv_open_device(ibv_get_device_list(NULL)[0]);
  ibv_alloc_pd(device);
  for (int count = 0; count < 2; ++count) ibv_create_cq(device, 1, NULL, NULL, 0);
  puts("done");
  return 0;
}
