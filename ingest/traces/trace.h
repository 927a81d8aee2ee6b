/* Where a reader puts what one recording holds: the trace tables, with everything de-duplicated.
 *
 * Events, threads, modules, locations and stacks are numbered from 1, and 0 means none. Asking for
 * the same one again gives the same number, by a hash lookup. Texts are copied. Errors, a reader's
 * own too, leave out the recording's path, which the caller adds. */
#pragma once

#include <sys/stat.h>

#include "ingest/traces/modules.h"
#include "ingest/traces/sample.h"

/* `unit` is that of the weights: UNIT_TIME, "events", "bytes" and so on, or NULL if there are none.
 * Reports show the first event that has any samples unless they are told another. */
bool trace_event(struct trace *trace, const char *name, const char *unit, uint32_t *ret,
                 struct error *error);

/* `name` may be NULL. A thread that changes its name is a new one. */
bool trace_thread(struct trace *trace, int64_t pid, int64_t tid, const char *name, uint32_t *ret,
                  struct error *error);

/* Where to look for perf-PID.map files before /tmp; NULL if the user named no folder. */
const char *trace_jit_directory(const struct trace *trace);

/* Whether the user says that an etrace file was recorded without block chaining. */
bool trace_is_unchained(const struct trace *trace);

/* Say that a further file is read for this recording. */
void trace_opened(const struct trace *trace, const struct stat *status);

/* A record for the user, and for turning file offsets into addresses once a missing build has come.
 */
struct trace_mapping {
    uint32_t module;
    int64_t pid;
    uint64_t start, end, file_offset;
};
bool trace_mapping(struct trace *trace, const struct trace_mapping *mapping, struct error *error);

enum position_kind {
    POSITION_ADDRESS,     /* the ELF virtual address */
    POSITION_FILE_OFFSET, /* turned into one now, or by the views once the build is there */
    POSITION_RAW,         /* as the recording has it, with no way to either: never symbolized */
};

/* An address in a module. A return address must have been moved into its call by now. With module 0
 * it is code in no known mapping. `name` is the function if the recording itself knows it, else
 * NULL; it is shown where the archive has none. */
struct trace_position {
    uint32_t module;
    enum position_kind kind;
    uint64_t value;
    const char *name;
    struct file_mapping range; /* in which a file offset was seen */
};
bool trace_location(struct trace *trace, struct trace_position position, uint32_t *ret,
                    struct error *error);

/* The outermost location of a stack that could not be followed for lack of a build. */
bool trace_cut_location(struct trace *trace, uint32_t *ret, struct error *error);

/* The stack that is `caller`, or nothing, with one more location inside it. */
bool trace_stack(struct trace *trace, uint32_t caller, uint32_t location, uint32_t *ret,
                 struct error *error);

bool trace_sample(struct trace *trace, const struct trace_sample *sample, struct error *error);

/* Label the latest sample. The value is `text`, or if that is NULL a number, which may have a unit.
 */
struct trace_label {
    const char *key, *text;
    int64_t number;
    const char *unit;
};
bool trace_label(struct trace *trace, const struct trace_label *label, struct error *error);

/* Add to the totals of [start, end), which ran from end to end `hits` times. The addresses are the
 * module's ELF addresses, or with module 0 as recorded. It must have 1 to 2^31 bytes and not cross
 * 2^63. Sums that overflow are an error. */
struct trace_range {
    uint32_t event, module;
    uint64_t start, end;
    int64_t hits, weight;
};
bool trace_range(struct trace *trace, const struct trace_range *range, struct error *error);

/* Say that the recorder found stacks by frame pointers. */
void trace_note_frame_pointers(struct trace *trace);

/* Count samples that the recorder itself says it lost. */
void trace_lost(struct trace *trace, uint64_t count);

/* Tell the user. A recording with thousands of like faults gets only the first few. */
void trace_warn(struct trace *trace, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The recording ends early, at this byte: warn, and mark it incomplete. The reader then succeeds
 * with what it has. */
void trace_cut_short(struct trace *trace, uint64_t offset);

/* For the importer, once the reader is done: write what was held back. */
bool trace_finish(struct trace *trace, struct error *error);
void trace_clear(struct trace *trace);
