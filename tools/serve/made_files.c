#include "tools/serve/made_files.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ingest/scratch.h"
#include "schema/base/path.h"

/* In a process group of its own, so that Ctrl-C lets it finish as it does the request. Gives an
 * errno. */
static int start(char *const *words, int output, int messages, pid_t *ret)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);
    posix_spawnattr_setsigmask(&attributes, &none);
    int code = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO) ?: posix_spawn_file_actions_adddup2(&actions, messages, STDERR_FILENO)
        ?: posix_spawn(ret, "/proc/self/exe", &actions, &attributes, words, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return code;
}

static bool fail_as_said(int messages, int status, struct error *error)
{
    static const char lead[] = "symlite: ";
    char text[sizeof(error->message)] = "";
    if (pread(messages, text, sizeof(text) - 1, 0) <= (ssize_t)strlen(lead))
        return fail(error, FAULT_IO, "its maker was ended: %s", strsignal(WTERMSIG(status)));
    return fail(error, FAULT_IO, "%.*s", (int)strcspn(text + strlen(lead), "\n"),
                text + strlen(lead));
}

static bool no_room(struct error *error)
{
    return fail(error, FAULT_IO, "%s: %s", temporary_directory(), strerror(errno));
}

/* `output` may be -1. */
static bool run_self(const char *const *words, int output, struct error *error)
{
    int messages = scratch_create(NULL), status = 0;
    if (messages < 0)
        return no_room(error);
    pid_t child;
    int code = start((char *const *)words, output < 0 ? messages : output, messages, &child);
    if (!code && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        code = errno;
    bool ok = code ? fail(error, FAULT_IO, "cannot run symlite %s: %s", words[1], strerror(code))
                   : !status || fail_as_said(messages, status, error);
    close(messages);
    return ok;
}

static bool make_debug_file(const char *archive, const char *id, int *ret, struct error *error)
{
    if ((*ret = scratch_create(NULL)) < 0)
        return no_room(error);
    if (run_self((const char *[]){"symlite", "export", "-o", "-", "--", archive, id, NULL}, *ret,
                 error))
        return true;
    close(*ret);
    return false;
}

/* SQLite needs a name, and room for a journal beside it. */
static bool make_archive(const char *archive, const char *id, int *ret, struct error *error)
{
    char *path;
    if (asprintf(&path, "%s/symlite-XXXXXX/build.db", temporary_directory()) < 0)
        return fail_nomem(error);
    char *slash = strrchr(path, '/');
    *slash = 0;
    bool has_directory = mkdtemp(path) || no_room(error);
    *slash = '/';
    bool ok =
        has_directory &&
        run_self((const char *[]){"symlite", "merge", "--build", id, "--", path, archive, NULL}, -1,
                 error) &&
        ((*ret = open(path, O_RDONLY | O_CLOEXEC)) >= 0 || no_room(error));
    if (has_directory) {
        unlink(path);
        *slash = 0;
        rmdir(path);
    }
    free(path);
    return ok;
}

bool make_file(const struct route *route, const char *archive, int *ret, struct error *error)
{
    char hex[BUILD_ID_HEX_SIZE];
    return (route->kind == ROUTE_ARCHIVE ? make_archive : make_debug_file)(
        archive, build_id_format(&route->id, hex), ret, error);
}
