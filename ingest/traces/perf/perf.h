/* What is known while one perf.data file is read, and the steps that share it. */
#pragma once

#include "ingest/traces/perf/data_file.h"
#include "ingest/traces/perf/jit.h"
#include "ingest/traces/perf/sample.h"
#include "ingest/traces/perf/tasks.h"

typedef VEC(uint32_t) location_list;

/* The samples of a thread whose user frames come later, when it leaves the kernel. */
struct deferred_samples {
    uint64_t cookie;
    VEC(struct deferred_sample {
        struct trace_sample sample;
        size_t depth;
        bool in_user_mode; /* then its one location is also the first of those that come */
    }) samples;
    location_list locations; /* of each sample in turn, innermost first */
};

struct perf {
    struct trace *trace;
    bool big_endian;
    struct recorder *recorder;
    uint64_t time;      /* of the record in hand; 0 if it has none */
    bool in_parts;      /* the records are in data.0, data.1 and so on, beside this file */
    bool is_simpleperf; /* which has moved each return address into its call */
    bool unfinished;    /* the file lacks some of what follows the records */

    struct perf_events events;
    struct perf_files files;
    struct perf_tasks tasks;
    struct jit_maps jit;

    location_list frames; /* of the sample in hand, innermost first */
    word_map counter_totals;
    word_map kernel_code; /* an enum kernel_code for each run-time address that was asked */
    VEC(struct deferred_samples) deferred;
    word_map deferred_by_tid;

    uint64_t lost_records, lost_by_count, lost_samples;
    uint64_t strays;            /* samples of no known event */
    uint64_t map_changes;       /* records so far that may have changed what an address is */
    uint64_t described_changes; /* of the ids, when the recorder was last brought up to date */
    void *unwinder_memory;
    uint64_t stack_ends[STACK_ENDS], unwound_none;
    bool has_hardware_trace;
};

/* header.c */

bool perf_detect(struct bytes head);

/* Read the header and, unless this is pipe mode, the events and features. Leaves the stream at the
 * first record, and sets up `ret` to read from there. */
bool perf_read_header(struct perf *perf, struct stream *stream, struct perf_data_file *ret,
                      struct stream_file *ret_file, struct error *error);

/* Take one of perf's own records, in which pipe mode brings the same things. */
bool perf_take_header_record(struct perf *perf, struct perf_record *record, struct error *error);

/* mappings.c */

/* Take an MMAP or MMAP2 record, or a KSYMBOL record. */
bool perf_take_mmap(struct perf *perf, struct perf_record *record, struct error *error);
bool perf_take_ksymbol(struct perf *perf, struct perf_record *record, struct error *error);

/* Only note which file an MMAP2 record has at its path. */
bool perf_survey_mmap(struct perf *perf, struct perf_record *record, struct error *error);

/* The location of a run-time address of a process, or with NULL of the kernel. */
bool perf_locate(struct perf *perf, const struct perf_task *process, uint64_t address,
                 uint32_t *ret, struct error *error);

/* At the end, when all ids are known. */
bool perf_store_mappings(struct perf *perf, struct error *error);

/* kernel.c */

/* Give a raw position in the kernel or one of its modules an ELF address or else a name, if either
 * can be known. */
bool perf_kernel_position(struct trace *trace, const struct perf_mapping *mapping,
                          struct trace_position *position, struct error *error);

enum kernel_code {
    KERNEL_ORDINARY = 1,
    KERNEL_ENTRY,   /* of an interrupt or a fault, so its caller made no call */
    KERNEL_PADDING, /* in front of a function, where no call is */
};

bool perf_kernel_code(struct perf *perf, uint64_t address, enum kernel_code *ret,
                      struct error *error);

/* unwinding.c */

/* Whether the sample's user frames come from its registers and stack, and then append them. */
bool perf_can_unwind(const struct perf *perf, const struct perf_sample *sample);
bool perf_unwind(struct perf *perf, const struct perf_task *process,
                 const struct perf_sample *sample, struct error *error);

/* At the end: warn if many stacks are not whole. */
void perf_report_unwinding(struct perf *perf);

/* stacks.c */

/* Take a SAMPLE or a CALLCHAIN_DEFERRED record. */
bool perf_take_sample(struct perf *perf, struct perf_record *record, struct error *error);
bool perf_take_deferred_chain(struct perf *perf, struct perf_record *record, struct error *error);

/* Store the samples whose user frames never came. */
bool perf_finish_samples(struct perf *perf, struct error *error);
