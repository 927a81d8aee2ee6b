/* The kinds of recording that can be imported. */
#pragma once

#include "ingest/traces/stream.h"
#include "ingest/traces/trace.h"

enum { TRACE_HEAD_SIZE = 4096 };

struct trace_format {
    const char *name;
    /* `head` is the first TRACE_HEAD_SIZE bytes or more, or all there are, and is not empty. */
    bool (*detect)(struct bytes head);
    /* FAULT_FORMAT means that it is not of this kind after all. */
    bool (*read)(struct stream *stream, struct trace *trace, struct error *error);
};

/* In the order in which they are tried. */
extern const struct trace_format perf_format, perfetto_format, etrace_format, qemu_format,
    gperftools_format, pprof_format;
