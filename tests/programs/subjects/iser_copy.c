// iser_copy URL: copies the first half of a disk over the second.
#include <iscsi/iscsi.h>
#include <iscsi/scsi-lowlevel.h>
#include <stdio.h>
#include <stdlib.h>

enum { kBlock = 512, kBlocksAtOnce = 128, kHalfBlocks = 4096 };

static struct iscsi_context* session;

static void require(int succeeded, const char* action) {
  if (succeeded) return;
  fprintf(stderr, "%s: %s\n", action, iscsi_get_error(session));
  exit(1);
}

static void finish(struct scsi_task* task, const char* action) {
  require(task != NULL && task->status == SCSI_STATUS_GOOD, action);
  scsi_free_scsi_task(task);
}

int main(int argc, char** argv) {
  session = iscsi_create_context("iqn.2026-01.test.weft:initiator");
  struct iscsi_url* url = argc == 2 ? iscsi_parse_full_url(session, argv[1]) : NULL;
  require(url != NULL, "URL");
  iscsi_set_targetname(session, url->target);
  iscsi_set_session_type(session, ISCSI_SESSION_NORMAL);
  require(iscsi_full_connect_sync(session, url->portal, url->lun) == 0, "connect");

  static unsigned char data[kBlocksAtOnce * kBlock];
  struct scsi_iovec whole = {data, sizeof(data)};
  for (int block = 0; block < kHalfBlocks; block += kBlocksAtOnce) {
    finish(iscsi_read10_iov_sync(session, url->lun, block, sizeof(data), kBlock, 0, 0, 0, 0, 0, &whole, 1),
           "read");
    finish(iscsi_write10_iov_sync(session, url->lun, kHalfBlocks + block, NULL, sizeof(data), kBlock, 0, 0, 0,
                                  0, 0, &whole, 1),
           "write");
  }
  require(iscsi_logout_sync(session) == 0, "logout");
  return 0;
}
