#include "ext/demangle.h"

#include <libiberty/demangle.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>

#include "schema/bytes.h"

enum {
    /* Back-references let a short name expand exponentially. */
    DEMANGLED_MAX_SIZE = 1 << 20,
    /* libiberty keeps its tree on the stack and so refuses longer C++ names, which real programs
     * have. Those get a thread whose stack is made to measure. */
    HOST_STACK_NAME_SIZE = 1024,
    STACK_BASE = 4 << 20,
    STACK_PER_BYTE = 1024,
};

struct job {
    const char *name;
    int options;
    struct buffer out;
    jmp_buf give_up;
    bool done;
};

static void append(const char *text, size_t size, void *context)
{
    struct job *job = context;
    put_bytes(&job->out, text, size);
    if (job->out.failed || job->out.size > DEMANGLED_MAX_SIZE)
        longjmp(job->give_up, 1);
}

/* Only the callback forms are safe: the others exit when memory runs out. Legacy Rust names are
 * valid C++ names too, so Rust goes first. */
static void *run_job(void *context)
{
    struct job *job = context;
    if (setjmp(job->give_up))
        return NULL;
    if (job->name[1] == 'R' || strstr(job->name, "17h"))
        job->done = rust_demangle_callback(job->name, 0, append, job);
    if (!job->done && job->name[1] == 'Z') {
        job->out.size = 0;
        job->done = cplus_demangle_v3_callback(job->name, job->options, append, job);
    }
    return NULL;
}

static bool run_on_own_stack(struct job *job, size_t name_size)
{
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes))
        return false;
    job->options |= DMGL_NO_RECURSE_LIMIT;
    sigset_t all;
    sigfillset(&all);
    pthread_t thread;
    bool ok = !pthread_attr_setstacksize(&attributes, STACK_BASE + name_size * STACK_PER_BYTE) &&
              !pthread_attr_setsigmask_np(&attributes, &all) &&
              !pthread_create(&thread, &attributes, run_job, job) && !pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
    return ok;
}

/* "@plt" stays, and "@VERSION" or "@@VERSION" goes. Go puts '@' in paths, with a dot or slash
 * before it. */
static size_t size_before_suffix(const char *name)
{
    size_t size = strcspn(name, "@");
    return size && name[size] && !memchr(name, '/', size) ? size : strlen(name);
}

enum fault demangle(const char *name, char **ret)
{
    size_t size = size_before_suffix(name);
    bool mangled = name[0] == '_' && (name[1] == 'Z' || name[1] == 'R');
    bool is_stub = !strcmp(name + size, "@plt"), versioned = name[size] && !is_stub;
    *ret = NULL;
    if (!mangled && !versioned)
        return FAULT_NONE;

    char *bare = strndup(name, size);
    if (!bare)
        return FAULT_NOMEM;
    struct job job = {.name = bare, .options = DMGL_PARAMS | DMGL_ANSI};
    if (mangled && size <= HOST_STACK_NAME_SIZE)
        run_job(&job);
    else if (mangled && !run_on_own_stack(&job, size))
        job.out.failed = true;

    if (job.done && is_stub)
        put_text(&job.out, "@plt");
    if (!job.out.failed && (job.done || versioned)) {
        *ret = job.done ? strndup((const char *)job.out.data, job.out.size) : strdup(bare);
        job.out.failed = !*ret;
    }
    free(job.out.data);
    free(bare);
    return job.out.failed ? FAULT_NOMEM : FAULT_NONE;
}
