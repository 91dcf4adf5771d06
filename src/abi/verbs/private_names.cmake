# perftest, UCX and libfabric load vendor libraries (libmlx5, libefa), which import private names under a version
# that changes with rdma-core's release. The loader wants that version to exist, and then accepts a definition
# that has none. So each name is exported once, unversioned, beside an empty node for every release.
# A vendor library finds no device of its own here, and calls only verbs_register_driver_N.
#
# Sets private_source and private_versions.

set(returning_pointer
  _verbs_init_and_alloc_context ibv_dmabuf_heap_alloc ibv_dmabuf_heap_cc_shared_init verbs_open_device)
set(returning_errno
  __ioctl_final_num_attrs __verbs_log execute_ioctl ibv_cmd_advise_mr ibv_cmd_alloc_dm ibv_cmd_alloc_dmah
  ibv_cmd_alloc_mw ibv_cmd_alloc_pd ibv_cmd_attach_mcast ibv_cmd_close_xrcd ibv_cmd_create_ah
  ibv_cmd_create_comp_cntr ibv_cmd_create_counters ibv_cmd_create_cq ibv_cmd_create_cq_ex
  ibv_cmd_create_cq_ex2 ibv_cmd_create_flow ibv_cmd_create_flow_action_esp ibv_cmd_create_qp
  ibv_cmd_create_qp_ex ibv_cmd_create_qp_ex2 ibv_cmd_create_rwq_ind_table ibv_cmd_create_srq
  ibv_cmd_create_srq_ex ibv_cmd_create_wq ibv_cmd_dealloc_mw ibv_cmd_dealloc_pd ibv_cmd_dereg_mr
  ibv_cmd_destroy_ah ibv_cmd_destroy_comp_cntr ibv_cmd_destroy_counters ibv_cmd_destroy_cq
  ibv_cmd_destroy_flow ibv_cmd_destroy_flow_action ibv_cmd_destroy_qp ibv_cmd_destroy_rwq_ind_table
  ibv_cmd_destroy_srq ibv_cmd_destroy_wq ibv_cmd_detach_mcast ibv_cmd_export_dmabuf_fd ibv_cmd_free_dm
  ibv_cmd_free_dmah ibv_cmd_get_context ibv_cmd_inc_comp_cntr ibv_cmd_inc_err_comp_cntr ibv_cmd_modify_cq
  ibv_cmd_modify_flow_action_esp ibv_cmd_modify_qp ibv_cmd_modify_qp_ex ibv_cmd_modify_srq ibv_cmd_modify_wq
  ibv_cmd_open_qp ibv_cmd_open_xrcd ibv_cmd_poll_cq ibv_cmd_post_recv ibv_cmd_post_send ibv_cmd_post_srq_recv
  ibv_cmd_qp_attach_comp_cntr ibv_cmd_query_comp_cntr_caps ibv_cmd_query_context ibv_cmd_query_device
  ibv_cmd_query_device_any ibv_cmd_query_device_ex ibv_cmd_query_mr ibv_cmd_query_port
  ibv_cmd_query_port_speed ibv_cmd_query_qp ibv_cmd_query_srq ibv_cmd_read_comp_cntr ibv_cmd_read_counters
  ibv_cmd_read_err_comp_cntr ibv_cmd_reg_dm_mr ibv_cmd_reg_dmabuf_mr ibv_cmd_reg_mr ibv_cmd_reg_mr_ex
  ibv_cmd_req_notify_cq ibv_cmd_rereg_mr ibv_cmd_resize_cq ibv_cmd_set_comp_cntr ibv_cmd_set_err_comp_cntr
  ibv_dmabuf_heap_destroy ibv_dmabuf_heap_free ibv_get_fw_ver ibv_read_ibdev_sysfs_file verbs_init_cq
  verbs_set_ops verbs_uninit_context)

set(private_versions "")
foreach(release RANGE 17 99)
  string(APPEND private_versions "IBVERBS_PRIVATE_${release} {};\n")
  list(APPEND returning_errno verbs_register_driver_${release})
endforeach()

list(TRANSFORM returning_pointer REPLACE ".+" "WEFT_EXPORT void* \\0() { return errno = EOPNOTSUPP, nullptr@end@ }")
list(TRANSFORM returning_errno REPLACE ".+" "WEFT_EXPORT int \\0() { return EOPNOTSUPP@end@ }")
string(JOIN "\n" stubs ${returning_pointer} ${returning_errno})
string(REPLACE "@end@" ";" stubs "${stubs}")

set(private_source ${CMAKE_CURRENT_BINARY_DIR}/private_names.cpp)
file(CONFIGURE OUTPUT ${private_source} CONTENT [[
#include <cerrno>

#include "abi/export.h"

WEFT_EXPORT bool verbs_allow_disassociate_destroy;
bool verbs_allow_disassociate_destroy = false;

@stubs@
]])
set_source_files_properties(${private_source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
