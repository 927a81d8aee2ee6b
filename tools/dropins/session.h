/* What both drop-ins do: take the requests that are waiting, look them up as one batch, and write
 * a reply to each before waiting for more. */
#pragma once

#include "schema/base/vec.h"
#include "tools/dropins/resolver.h"

enum { EXIT_USAGE = 2 };

/* A binary as the client names it. */
struct module {
    char *name; /* a path, or an id in hex */
    bool by_id;
    struct build_id id; /* empty if it was not found */
    char *failure;      /* then, why */
    uint64_t checked;   /* the batch for which that holds */
};

enum request_kind { REQUEST_CODE, REQUEST_DATA, REQUEST_FRAME };

struct request {
    enum request_kind kind;
    struct module *module; /* NULL if it names none */
    const char *symbol;    /* if that was given in place of an address */
    bool has_address;
    uint64_t given, address; /* as written, and as looked up */

    const struct symlite_frame *frames; /* the answer */
    size_t frame_count;
};

/* Zero it, and set the first three. */
struct session {
    /* Fill in a zeroed request. `line` is trimmed, may be changed, and outlives the reply. */
    void (*parse)(struct session *session, char *line, struct request *ret);
    void (*reply)(struct session *session, const struct request *request);
    uint32_t flags; /* for symlite_symbolize() */

    struct buffer out;
    bool holds_output; /* `out` is left for the caller to write */
    struct resolver *resolver;
    struct sqlite3_stmt *variable_query; /* prepared on first use */
    VEC(struct module *) modules;
    uint64_t batch;
};

/* Say why on standard error, and exit. */
__attribute__((noreturn, format(printf, 2, 3))) void die(int status, const char *format, ...);

/* Exit if this is false. */
void need_memory(bool ok);

/* Replace each @FILE among the arguments with the words of that file. */
void expand_arguments(int *count, char ***arguments);

/* The module of that name, as it is now. A new failure is reported on standard error. */
struct module *session_module(struct session *session, const char *name, bool by_id);

/* After a query about `module` has failed or found nothing: the cache may have lost its build. True
 * if it has been found again, and the query is worth repeating. */
bool session_recover(struct session *session, struct module *module);

/* Answer these requests or, if there are none, standard input until it ends. */
void session_run(struct session *session, char **lines, size_t count);

void session_flush(struct session *session);
void session_clear(struct session *session);

/* Accepts NULL. */
static inline const char *shown_path(const char *path, bool basename_only)
{
    const char *slash = path && basename_only ? strrchr(path, '/') : NULL;
    return slash ? slash + 1 : path;
}
