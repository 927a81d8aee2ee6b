#include "schema/names/demangle.h"

#include <errno.h>
#include <libiberty/demangle.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "schema/names/confined_demangle.h"

enum {
    /* libiberty keeps its tree on the stack and so refuses longer C++ names, which real programs
     * have. Those get a thread whose stack is made to measure. */
    HOST_STACK_NAME_SIZE = 1024,
    STACK_BASE = 4 << 20,
    STACK_PER_BYTE = 1024,
    GUARD_SIZE = 64 << 10,
};

struct job {
    const char *name;
    int options;
    struct buffer out;
    void *scratch; /* from malloc */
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

/* A binder, "FG" or "DG" and a number, makes libiberty count to that number even where it prints
 * nothing. Real ones have one digit at most. The same letters also occur in identifiers, but those
 * still parse when the G is spoiled. */
static bool demangle_rust(struct job *job)
{
    static const char digits[] = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    for (const char *at = job->name; job->name[1] == 'R' && (at = strchr(at + 1, 'G'));) {
        if ((at[-1] != 'F' && at[-1] != 'D') || !at[1] || !at[2] || !strchr(digits, at[1]) ||
            !strchr(digits, at[2]))
            continue;
        job->out.failed |= !job->scratch && !(job->scratch = strdup(job->name));
        if (job->out.failed)
            return false;
        ((char *)job->scratch)[at - job->name] = 'W';
    }
    if (job->scratch && !rust_demangle_callback(job->scratch, 0, append, job))
        return false;
    job->out.size = 0;
    return rust_demangle_callback(job->name, 0, append, job);
}

/* Count down the nodes of a tree, shared ones as often as they are reached. The kinds that are
 * named here do not have two children. */
static bool count_nodes(const struct demangle_component *node, size_t *left)
{
    for (; node; node = node->u.s_binary.right) {
        if (!--*left)
            return false;
        switch (node->type) {
        case DEMANGLE_COMPONENT_NAME:
        case DEMANGLE_COMPONENT_TEMPLATE_PARAM:
        case DEMANGLE_COMPONENT_FUNCTION_PARAM:
        case DEMANGLE_COMPONENT_SUB_STD:
        case DEMANGLE_COMPONENT_BUILTIN_TYPE:
        case DEMANGLE_COMPONENT_EXTENDED_BUILTIN_TYPE:
        case DEMANGLE_COMPONENT_FIXED_TYPE:
        case DEMANGLE_COMPONENT_OPERATOR:
        case DEMANGLE_COMPONENT_CHARACTER:
        case DEMANGLE_COMPONENT_NUMBER:
        case DEMANGLE_COMPONENT_UNNAMED_TYPE:
            return true;
        case DEMANGLE_COMPONENT_LAMBDA:
        case DEMANGLE_COMPONENT_DEFAULT_ARG:
            return count_nodes(node->u.s_unary_num.sub, left);
        case DEMANGLE_COMPONENT_CTOR:
            return count_nodes(node->u.s_ctor.name, left);
        case DEMANGLE_COMPONENT_DTOR:
            return count_nodes(node->u.s_dtor.name, left);
        case DEMANGLE_COMPONENT_EXTENDED_OPERATOR:
            return count_nodes(node->u.s_extended_operator.name, left);
        default:
            if (!count_nodes(node->u.s_binary.left, left))
                return false;
        }
    }
    return true;
}

/* Before it prints a pack, libiberty searches all that the pack refers to, so the limit on output
 * comes too late. That takes long only in a name with many back-references. */
static bool demangle_cplus(struct job *job)
{
    const char *name = job->name;
    size_t left = DEMANGLED_MAX_SIZE;
    if (has_many_references(name) &&
        (strstr(name, "Dp") || strstr(name, "sp") || strstr(name, "sZ"))) {
        errno = 0;
        const struct demangle_component *tree =
            cplus_demangle_v3_components(name, job->options, &job->scratch);
        job->out.failed |= !tree && errno == ENOMEM;
        if (!tree || !count_nodes(tree, &left))
            return false;
    }
    job->out.size = 0;
    return cplus_demangle_v3_callback(name, job->options, append, job);
}

/* Of libiberty's forms, only those with callbacks are safe: the others exit when memory runs out.
 * Legacy Rust names are valid C++ names too, so Rust goes first. */
static void *run_job(void *context)
{
    struct job *job = context;
    if (setjmp(job->give_up))
        return NULL;
    if (job->name[1] == 'R' || (job->name[1] == 'Z' && strstr(job->name, "17h")))
        job->done = demangle_rust(job);
    if (!job->done && job->name[1] == 'Z')
        job->done = demangle_cplus(job);
    if (!job->done && job->name[1] != 'R')
        job->done = demangle_confined(job->name, job->options & DMGL_PARAMS, &job->out);
    return NULL;
}

static void run_in_thread(struct job *job, void *stack, size_t size)
{
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes))
        return;
    sigset_t all;
    sigfillset(&all);
    pthread_t thread;
    errno = 0;
    if (!pthread_attr_setstack(&attributes, stack, size) &&
        !pthread_attr_setsigmask_np(&attributes, &all) &&
        !pthread_create(&thread, &attributes, run_job, job))
        pthread_join(thread, NULL);
    else
        job->out.failed = errno == ENOMEM; /* in the heap, which the rest needs too */
    pthread_attr_destroy(&attributes);
}

/* Without a thread, or room for its stack, the job is left undone. */
static void run_on_own_stack(struct job *job, size_t name_size)
{
    size_t size = STACK_BASE + (name_size * STACK_PER_BYTE / GUARD_SIZE + 1) * GUARD_SIZE;
    uint8_t *guard =
        mmap(NULL, GUARD_SIZE + size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (guard == MAP_FAILED)
        return;
    job->options |= DMGL_NO_RECURSE_LIMIT;
    if (!mprotect(guard + GUARD_SIZE, size, PROT_READ | PROT_WRITE))
        run_in_thread(job, guard + GUARD_SIZE, size);
    munmap(guard, GUARD_SIZE + size);
}

/* "@plt" stays, and "@VERSION" or "@@VERSION" goes. Go puts '@' in paths, with a dot or slash
 * before it. */
static size_t size_before_suffix(const char *name)
{
    size_t size = strcspn(name, "@");
    return size && name[size] && !memchr(name, '/', size) ? size : strlen(name);
}

enum fault demangle(const char *name, enum demangle_style style, char **ret)
{
    size_t size = size_before_suffix(name);
    bool mangled = is_mangled(name), is_full = style == DEMANGLE_FULL;
    bool is_stub = !strcmp(name + size, "@plt"), versioned = name[size] && !is_stub;
    *ret = NULL;
    if (!mangled && !versioned)
        return FAULT_NONE;

    char *bare = strndup(name, size);
    if (!bare)
        return FAULT_NOMEM;
    struct job job = {.name = bare, .options = (is_full ? DMGL_PARAMS : 0) | DMGL_ANSI};
    if (mangled && size <= HOST_STACK_NAME_SIZE)
        run_job(&job);
    else if (mangled)
        run_on_own_stack(&job, size);

    job.done &= job.out.size > 0; /* a Rust crate may have the empty name */
    if (job.done && is_stub && is_full)
        put_text(&job.out, "@plt");
    if (!job.out.failed && (job.done || versioned)) {
        *ret = job.done ? strndup((const char *)job.out.data, job.out.size) : strdup(bare);
        job.out.failed = !*ret;
    }
    free(job.out.data);
    free(job.scratch);
    free(bare);
    return job.out.failed ? FAULT_NOMEM : FAULT_NONE;
}
