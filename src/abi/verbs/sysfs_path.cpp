#include "abi/export.h"

// The path shim shows the device under the real name.
WEFT_EXPORT const char* ibv_get_sysfs_path() { return "/sys"; }
