/* The records of one data file, in the order of the file, with `perf record -z` undone. */
#pragma once

#include <zstd.h>

#include "ingest/traces/perf/record.h"
#include "ingest/traces/stream.h"

#define DATA_FILE_NO_END UINT64_MAX

/* Set the first three members and zero the others. */
struct perf_data_file {
    struct stream *stream;
    uint64_t end; /* the offset at which the records stop, or DATA_FILE_NO_END */
    bool big_endian;

    bool is_started, is_mapped;
    bool finished;
    bool cut; /* finished within a record, or before `end` */
    uint64_t offset;
    ZSTD_DCtx *zstd;
    ZSTD_inBuffer compressed;
    bool zstd_has_more;
    struct buffer inflated;
    size_t inflated_used;
};

/* The next record, valid until the next call, unless this call sets `finished`. */
bool perf_data_file_next(struct perf_data_file *data_file, struct perf_record *ret,
                         struct error *error);

/* The stream is left open. */
void perf_data_file_clear(struct perf_data_file *data_file);
