/* symlite filter */
#include "tools/filter/filter.h"
#include "ingest/inputs/text_decoder.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "schema/base/path.h"
#include "tools/cli/finder_flags.h"
#include "tools/cli/progress.h"

enum { READ_SIZE = 128 << 10, MAX_MESSAGES = 10 };

struct filtering {
    const char *archive, *maps; /* may be NULL */
    struct saved_map map;
    struct finder_flags finder_flags;
    struct filter_options options;
    struct filter *filter;
    struct intern said;
    size_t said_count;
    bool failed, cannot_write;
};

static volatile sig_atomic_t interruption;

static void on_signal(int number)
{
    interruption = number;
}

/* The first signal ends the copy, so that the summary is still given; a second one ends all. */
static void catch_signal(int number)
{
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = (int)SA_RESETHAND}, old;
    if (!sigaction(number, NULL, &old) && old.sa_handler != SIG_IGN)
        sigaction(number, &action, NULL);
}

/* False once a signal has come. None is lost between that check and the wait. `limit` may be NULL.
 */
static bool wait_for(struct pollfd *file, const struct timespec *limit)
{
    sigset_t all, old;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &old);
    if (!interruption)
        ppoll(file, 1, limit, &old);
    sigprocmask(SIG_SETMASK, &old, NULL);
    return !interruption;
}

static void write_out(void *context, struct bytes text)
{
    struct filtering *work = context;
    progress_interrupt((struct bytes){0});
    while (text.size && !work->cannot_write) {
        ssize_t size = write(STDOUT_FILENO, text.data, text.size);
        if (size >= 0) {
            text = (struct bytes){text.data + size, text.size - (size_t)size};
        } else if (errno != EAGAIN && errno != EINTR) {
            say("standard output: %s", strerror(errno));
            work->failed = work->cannot_write = true;
        }
        if (text.size && !work->cannot_write)
            work->cannot_write = !wait_for(&(struct pollfd){STDOUT_FILENO, POLLOUT, 0}, NULL);
    }
}

static void say_once(void *context, const struct error *error)
{
    struct filtering *work = context;
    bool is_new = true;
    work->failed = true;
    if (work->said_count == MAX_MESSAGES)
        return;
    intern_add(&work->said, bytes_of_string(error->message), &is_new);
    if (is_new)
        say_error(error);
    work->said_count += is_new;
}

static void warn_unless_text(const char *name, const uint8_t *start, size_t size)
{
    if (is_utf16((struct bytes){start, size}))
        say("warning: %s is UTF-16, and is only copied; pass it through iconv -f UTF-16 -t UTF-8",
            name);
    else if (size >= 2 && !memcmp(start, "\x1f\x8b", 2))
        say("warning: %s is compressed, and is only copied; pass it through zcat", name);
}

static bool is_the_output(int file)
{
    struct stat in, out;
    return !fstat(file, &in) && !fstat(STDOUT_FILENO, &out) && S_ISREG(in.st_mode) && in.st_size &&
           in.st_dev == out.st_dev && in.st_ino == out.st_ino;
}

static int64_t time_of_writing(int file)
{
    struct stat status;
    return !fstat(file, &status) && S_ISREG(status.st_mode) ? nanoseconds_of(status.st_mtim) : 0;
}

/* A program that crashes is gone before its log is read, so the writers are looked at now and then
 * while they start. */
static bool wait_for_log(struct filtering *work, int file, long *pause)
{
    enum { FIRST_PAUSE = 500 * 1000, LAST_PAUSE = 600 * 1000 * 1000 };
    enum { PAUSE_IN_STACK = 100 * 1000 * 1000 };
    struct pollfd log = {file, POLLIN, 0};
    if (filter_is_holding(work->filter)) {
        if (wait_for(&log, &(struct timespec){0, PAUSE_IN_STACK}) && log.revents)
            return true;
        filter_release(work->filter);
    }
    while (*pause < LAST_PAUSE) {
        filter_watch_writers(work->filter, file);
        *pause = *pause ? 2 * *pause : FIRST_PAUSE;
        if (!wait_for(&log, &(struct timespec){*pause / SECOND, *pause % SECOND}))
            return false;
        if (log.revents)
            return true;
    }
    return wait_for(&log, NULL);
}

static void say_no_frame(const struct filtering *work, const char *name)
{
    if (work->maps)
        say("%s: no stack frame was recognised, or none lies in the code that %s lists", name,
            work->maps);
    else
        say("%s: no stack frame was recognised; bare addresses need --maps FILE, and valgrind's -v "
            "-v",
            name);
}

/* Gives what went wrong, or NULL. */
static const char *copy_file(struct filtering *work, int file, const char *name, bool more_follows)
{
    static uint8_t text[READ_SIZE];
    if (is_the_output(file))
        return "it is also the output";
    long pause = 0;
    for (bool is_first = true; !work->cannot_write && wait_for_log(work, file, &pause);) {
        ssize_t size = read(file, text, sizeof(text));
        if (size > 0) {
            filter_date_log(work->filter, time_of_writing(file));
            if (is_first)
                warn_unless_text(name, text, (size_t)size);
            is_first = false;
            filter_feed(work->filter, (struct bytes){text, (size_t)size});
        } else if (!size || (errno != EAGAIN && errno != EINTR)) {
            int cause = size ? errno : 0;
            if (!filter_end_log(work->filter, more_follows) && !is_first && !cause &&
                work->options.finder)
                say_no_frame(work, name);
            return cause ? strerror(cause) : NULL;
        }
    }
    return NULL;
}

static void copy_log(struct filtering *work, const char *path, bool more_follows)
{
    bool is_stdin = !strcmp(path, "-");
    const char *name = is_stdin ? "standard input" : path;
    int file = is_stdin ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    const char *problem = file < 0 ? strerror(errno) : copy_file(work, file, name, more_follows);
    if (problem) {
        say("%s: %s", name, problem);
        work->failed = true;
    }
    if (!is_stdin && file >= 0)
        close(file);
}

/* False if there is no point in reading the log. One that comes through a pipe may come only once,
 * so it is copied even without an archive. */
static bool open_archive(struct filtering *work, bool has_logs)
{
    bool log_is_typed = !has_logs && isatty(STDIN_FILENO);
    struct error error;
    if (!finder_flags_open(&work->finder_flags, work->archive, &error)) {
        say_once(work, &error);
        if (error.fault == FAULT_FORMAT && !has_logs)
            say("to filter a log without an archive, write: symlite filter < %s", work->archive);
        return !log_is_typed;
    }
    work->options.finder = &work->finder_flags.finder;
    if (finder_flags_take_names(&work->finder_flags, &error))
        return true;
    /* A damaged archive leaves the log to be copied, but a build must be named in another way. */
    say_once(work, &error);
    return error.fault != FAULT_NOT_FOUND && error.fault != FAULT_AMBIGUOUS;
}

static void parse_options(struct filtering *work, const struct verb *verb, int argc, char **argv)
{
    static const struct option options[] = {
        {"maps", required_argument, NULL, 'M'}, EVIDENCE_OPTIONS, SEARCH_OPTIONS, HELP_OPTION, {0}};
    for (int option; (option = next_option(verb, argc, argv, ":h", options)) != -1;)
        if (option == 'M')
            work->maps = optarg;
        else
            finder_flags_option(&work->finder_flags, verb, option);
    if (optind < argc && strcmp(argv[optind], "-") != 0)
        work->archive = argv[optind++];
}

static void copy_logs(struct filtering *work, char **paths, int count)
{
    work->filter = filter_create(&work->options);
    need_memory(work->filter);
    catch_signal(SIGINT);
    catch_signal(SIGTERM);
    if (!count)
        copy_log(work, "-", false);
    for (int i = 0; i < count && !interruption && !work->cannot_write; i++)
        copy_log(work, paths[i], i + 1 < count);
    strings summary = {0};
    need_memory(filter_summary(work->filter, &summary));
    for (size_t i = 0; i < summary.count; i++)
        say("%s", summary.items[i]);
    strings_clear(&summary);
    filter_destroy(work->filter);
}

static bool read_map(struct filtering *work)
{
    struct error error;
    if (!work->maps)
        return true;
    work->options.map = &work->map;
    if (saved_map_read(work->maps, &work->map, &error))
        return true;
    say_once(work, &error);
    return false;
}

static int run(const struct verb *verb, int argc, char **argv)
{
    struct filtering work = {
        .options = {
            .sees_processes = true, .context = &work, .write = write_out, .failed = say_once}};
    parse_options(&work, verb, argc, argv);
    if (open_archive(&work, optind < argc) && read_map(&work))
        copy_logs(&work, argv + optind, argc - optind);
    finder_flags_close(&work.finder_flags, NULL);
    saved_map_clear(&work.map);
    intern_clear(&work.said);
    if (interruption)
        raise(interruption);
    return work.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct verb filter_verb = {
    "filter", "put source lines under the stack frames of a log",
    "usage: symlite filter [OPTION...] [ARCHIVE [LOG...]]\n\n"
    "Copies each LOG, or standard input, to standard output as it comes, and adds the function,\n"
    "file, line and inlined calls under each frame whose build is known. It reads Android\n"
    "tombstones, sanitizer reports, glibc backtraces, systemd-coredump's stacks, the kernel's\n"
    "oopses and segfault lines, JVM hs_err files, valgrind -v -v and LLVM symbolizer markup.\n"
    "At the end it lists the missing builds on standard error.\n"
    "Without ARCHIVE, the builds come from SYMLITE_PATH and from this machine.\n\n"
    "  --maps FILE          the process's memory map, for the logs of glog, absl, gdb and "
    "Rust\n" EVIDENCE_HELP SEARCH_HELP "\nExamples:\n"
    "  ./server 2>&1 | symlite filter\n"
    "  symlite filter symbols.db tombstone_03\n"
    "  journalctl -f | symlite filter symbols.db\n",
    run};
