/* What the log formats share: what earlier lines have said, and how build ids are written. */
#pragma once

#include "schema/base/words.h"
#include "tools/filter/annotator.h"

/* Of modules, and of mappings, in one report. Any more are not remembered. */
enum { MAX_REMEMBERED = 8192 };
enum { RECENT_TOP_FRAMES = 8 };

struct log_module {
    uint64_t number;
    char *name;
    struct build_id id;
    uint64_t bias; /* where the log gives one */
};

typedef VEC(struct log_module) log_modules;

struct log_mapping {
    uint64_t start, size, module, address;
};

/* What earlier lines have said. A zeroed one, with an annotator, is that of a new log. */
struct log {
    struct annotator *annotator;
    struct {
        log_modules modules;
        bool in_stacks; /* so that a module line begins another report */
    } coredump;
    struct {
        log_modules modules;
        VEC(struct log_mapping) mappings;
        bool sanitizer_spoke; /* since the last reset */
        bool from_sanitizer;
    } markup;
    struct {
        char release[65];
        struct build_id id;
        uint64_t pc; /* a hash of the last register dump's, until a trace begins */
    } kernel;
    struct {
        struct top_frame {
            uint64_t hash, address;
        } frames[RECENT_TOP_FRAMES]; /* for the summary line */
        size_t count;
    } sanitizer;
    struct {
        log_modules modules; /* numbered by process */
    } valgrind;
    struct {
        bool in_stack, has_top;
    } java;
    struct {
        uint64_t pc; /* that a signal interrupted, if the log has said so */
        bool follows_signal;
    } bare;
};

/* Whether lines without a marker may matter now. */
static inline bool log_reads_every_line(const struct log *log)
{
    return log->annotator->options->map || log->valgrind.modules.count || log->java.in_stack;
}

/* Annotate a frame that has only its run-time address, by the user's map. */
void log_annotate_mapped(struct log *log, struct log_frame *frame);

/* Free all that it remembers. */
void log_forget(struct log *log);

void log_add_module(struct log *log, log_modules *modules, uint64_t number, struct bytes name,
                    const struct build_id *id);
void log_modules_clear(log_modules *modules);

/* Hex digits, and nothing else. */
bool parse_hex_id(struct bytes text, struct build_id *ret);

/* Take " (BuildId: ID)" and all after it off the line, if it is there. False if the id is cut off
 * or garbled: the frame is then not to be matched at all. */
bool take_build_id(struct bytes *line, struct build_id *ret);
