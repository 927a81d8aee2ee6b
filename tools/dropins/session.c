#include "tools/dropins/session.h"

#include <err.h>
#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <unistd.h>

#define HAVE_DECL_BASENAME 1
#include <libiberty/libiberty.h>

#include "ext/query/archives.h"
#include "ext/query/handle.h"
#include "tools/output/text.h"

enum { READ_SIZE = 256 << 10, WRITE_SIZE = 64 << 10 };

/* Messages quote names, paths and arguments. */
static void complain(const char *message)
{
    struct buffer text = {0};
    put_terminal_text(&text, message);
    put_u8(&text, 0);
    warnx("%s", text.failed ? "out of memory" : (char *)text.data);
    free(text.data);
}

void die(int status, const char *format, ...)
{
    struct error error;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error.message, sizeof(error.message), format, arguments);
    va_end(arguments);
    complain(error.message);
    _exit(status);
}

void need_memory(bool ok)
{
    if (!ok)
        die(EXIT_FAILURE, "out of memory");
}

void expand_arguments(int *count, char ***arguments)
{
    /* They last as long as the process. */
    static char **volatile kept __attribute__((unused));
    expandargv(count, arguments);
    kept = *arguments;
}

/* Standard error hears of each failure once, however many requests meet it. */
static void note_failure(struct module *module, const char *message)
{
    if (module->failure && !strcmp(module->failure, message))
        return;
    free(module->failure);
    need_memory((module->failure = strdup(message)));
    complain(message);
}

static bool find_build(struct resolver *resolver, struct module *module, struct error *error)
{
    if (module->by_id)
        return (build_id_parse(bytes_of_string(module->name), &module->id) ||
                fail(error, FAULT_INVALID, "'%s' is not a build id", module->name)) &&
               resolver_find_id(resolver, &module->id, error);
    struct symlite_build_id id;
    if (!resolver_find(resolver, module->name, &id, error))
        return false;
    build_id_set(&module->id, (struct bytes){id.data, id.size});
    return true;
}

/* Clients send one address at a time, and a search for each would cost more than all else. */
static void search_archives_again(const struct session *session)
{
    struct engine *engine = resolver_handle(session->resolver)->engine;
    archives_watch_lazily(engine);
    archives_changed(engine);
}

/* Once a batch, since a file may be rebuilt while its client runs. */
static void check_module(struct session *session, struct module *module)
{
    struct error error;
    if (module->checked == session->batch)
        return;
    module->checked = session->batch;
    struct build_id before = module->id;
    if (!before.size)
        search_archives_again(session);
    if (!find_build(session->resolver, module, &error)) {
        module->id.size = 0;
        note_failure(module, error.message);
    }
    if (!bytes_equal(build_id_bytes(&before), build_id_bytes(&module->id)))
        search_archives_again(session);
}

/* Have each module found again when it is next used. */
static void forget_builds(struct session *session)
{
    session->batch++;
    search_archives_again(session);
}

bool session_recover(struct session *session, struct module *module)
{
    if (!resolver_detach(session->resolver))
        return false;
    forget_builds(session);
    check_module(session, module);
    return module->id.size;
}

struct module *session_module(struct session *session, const char *name, bool by_id)
{
    if (!session->resolver && !(session->resolver = resolver_create()))
        die(EXIT_FAILURE, "%s",
            *symlite_error_message() ? symlite_error_message() : "out of memory");
    struct module *module = NULL;
    for (size_t i = session->modules.count; !module && i--;)
        if (session->modules.items[i]->by_id == by_id &&
            !strcmp(session->modules.items[i]->name, name))
            module = session->modules.items[i];
    if (!module) {
        need_memory((module = malloc(sizeof(*module))));
        *module = (struct module){strdup(name), by_id, .checked = UINT64_MAX};
        need_memory(module->name && vec_push(&session->modules, module));
    }
    check_module(session, module);
    return module;
}

/* Wait for a descriptor that the client has made non-blocking. False if errno is another error. */
static bool may_retry(int descriptor, short event)
{
    if (errno != EAGAIN)
        return errno == EINTR;
    poll(&(struct pollfd){descriptor, event, 0}, 1, -1);
    return true;
}

void session_flush(struct session *session)
{
    need_memory(!session->out.failed);
    for (size_t done = 0; done < session->out.size;) {
        ssize_t size = write(STDOUT_FILENO, session->out.data + done, session->out.size - done);
        if (size >= 0)
            done += (size_t)size;
        else if (!may_retry(STDOUT_FILENO, POLLOUT))
            die(EXIT_FAILURE, "standard output: %s", strerror(errno));
    }
    session->out.size = 0;
}

static bool is_answerable(const struct request *request)
{
    return request->has_address && request->module && request->module->id.size;
}

/* NULL if there is nothing to ask. The others fail in their places, for want of an id. */
static struct symlite_result *ask(struct session *session, const struct request *requests,
                                  size_t count)
{
    struct symlite_request *asked = array_create(count, sizeof(*asked));
    struct symlite_result *result = NULL;
    bool any = false;
    need_memory(asked);
    for (size_t i = 0; i < count; i++) {
        if (requests[i].module)
            check_module(session, requests[i].module);
        if (!is_answerable(&requests[i]))
            continue;
        const struct build_id *id = &requests[i].module->id;
        asked[i] = (struct symlite_request){id->data, id->size, requests[i].address};
        any = true;
    }
    need_memory(!any || !symlite_symbolize(resolver_handle(session->resolver), asked, count,
                                           session->flags, &result));
    free(asked);
    return result;
}

static void answer(struct session *session, char **lines, size_t count)
{
    struct request *requests = array_create(count, sizeof(*requests));
    need_memory(requests);
    for (size_t i = 0; i < count; i++) {
        struct bytes text = bytes_trim(bytes_of_string(lines[i]));
        char *line = (char *)text.data;
        line[text.size] = 0;
        session->parse(session, line, &requests[i]);
    }
    /* Another process may evict a build between our finding it and our reading it. */
    struct symlite_result *result = ask(session, requests, count);
    for (int tries = 8; tries-- && result && resolver_repair(session->resolver, result);) {
        symlite_result_free(result);
        forget_builds(session);
        result = ask(session, requests, count);
    }
    for (size_t i = 0; result && i < result->error_count; i++)
        if (is_answerable(&requests[result->errors[i].request]))
            note_failure(requests[result->errors[i].request].module, result->errors[i].message);
    for (size_t i = 0; i < count; i++) {
        if (result) {
            requests[i].frames = &result->frames[result->ranges[i].offset];
            requests[i].frame_count = result->ranges[i].count;
        }
        session->reply(session, &requests[i]);
        if (!session->holds_output && (i + 1 == count || session->out.size >= WRITE_SIZE))
            session_flush(session);
    }
    symlite_result_free(result);
    free(requests);
    session->batch++;
}

/* Append what is waiting. At the end, finish the last line and give false. */
static bool read_more(struct buffer *input)
{
    need_memory(buffer_reserve(input, READ_SIZE));
    ssize_t size;
    while ((size = read(STDIN_FILENO, input->data + input->size, READ_SIZE)) < 0)
        if (!may_retry(STDIN_FILENO, POLLIN))
            die(EXIT_FAILURE, "standard input: %s", strerror(errno));
    input->size += (size_t)size;
    if (!size && input->size)
        put_u8(input, '\n');
    return size;
}

void session_run(struct session *session, char **lines, size_t count)
{
    if (count) {
        answer(session, lines, count);
        return;
    }
    struct buffer input = {0};
    strings waiting = {0};
    for (bool more = true; more; waiting.count = 0) {
        size_t searched = input.size;
        more = read_more(&input);
        uint8_t *start = input.data, *end = start + input.size;
        for (uint8_t *at = start + searched; (at = memchr(at, '\n', (size_t)(end - at)));
             start = ++at) {
            *at = 0;
            need_memory(vec_push(&waiting, (char *)start));
        }
        if (!waiting.count)
            continue;
        answer(session, waiting.items, waiting.count);
        input.size = (size_t)(end - start);
        memmove(input.data, start, input.size);
    }
    free(waiting.items);
    free(input.data);
}

void session_clear(struct session *session)
{
    for (size_t i = 0; i < session->modules.count; i++) {
        free(session->modules.items[i]->name);
        free(session->modules.items[i]->failure);
        free(session->modules.items[i]);
    }
    free(session->modules.items);
    free(session->out.data);
    sqlite3_finalize(session->variable_query);
    resolver_destroy(session->resolver);
}
