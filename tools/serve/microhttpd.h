/* libmicrohttpd, which only `serve` loads: it brings GnuTLS along. */
#pragma once

#include <microhttpd.h>

#include "ingest/inputs/library.h"

// clang-format off
#define MICROHTTPD(F) \
    F(MHD_start_daemon) F(MHD_quiesce_daemon) F(MHD_stop_daemon) F(MHD_get_connection_info) \
    F(MHD_lookup_connection_value) F(MHD_create_response_from_buffer) \
    F(MHD_create_response_from_callback) F(MHD_create_response_from_fd_at_offset64) \
    F(MHD_add_response_header) F(MHD_queue_response) F(MHD_destroy_response) \
    F(MHD_get_reason_phrase_for)
// clang-format on

extern struct microhttpd {
    MICROHTTPD(LIBRARY_FIELD)
} http;

bool microhttpd_load(struct error *error);
