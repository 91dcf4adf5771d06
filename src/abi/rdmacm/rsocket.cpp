// There are no rsockets. rpoll works on plain descriptors, which is how rping and its kin use it.

#include <poll.h>

#include <cerrno>

#include "abi/export.h"

WEFT_EXPORT int rpoll(pollfd* descriptors, nfds_t count, int timeout_ms) {
  return poll(descriptors, count, timeout_ms);
}

// The arguments are ignored, and a long -1 is also an int's, so one shape serves every call.
#define WEFT_REFUSED(name)  \
  WEFT_EXPORT long name() { \
    errno = EOPNOTSUPP;     \
    return -1;              \
  }

WEFT_REFUSED(raccept)
WEFT_REFUSED(rbind)
WEFT_REFUSED(rclose)
WEFT_REFUSED(rconnect)
WEFT_REFUSED(rfcntl)
WEFT_REFUSED(rgetpeername)
WEFT_REFUSED(rgetsockname)
WEFT_REFUSED(rgetsockopt)
WEFT_REFUSED(riomap)
WEFT_REFUSED(riounmap)
WEFT_REFUSED(riowrite)
WEFT_REFUSED(rlisten)
WEFT_REFUSED(rread)
WEFT_REFUSED(rreadv)
WEFT_REFUSED(rrecv)
WEFT_REFUSED(rrecvfrom)
WEFT_REFUSED(rrecvmsg)
WEFT_REFUSED(rselect)
WEFT_REFUSED(rsend)
WEFT_REFUSED(rsendmsg)
WEFT_REFUSED(rsendto)
WEFT_REFUSED(rsetsockopt)
WEFT_REFUSED(rshutdown)
WEFT_REFUSED(rsocket)
WEFT_REFUSED(rwrite)
WEFT_REFUSED(rwritev)
WEFT_REFUSED(repoll_create)
WEFT_REFUSED(repoll_ctl)
WEFT_REFUSED(repoll_wait)
