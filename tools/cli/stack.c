/* symlite stack */
#include "ext/query/status.h"
#include "tools/builds/advice.h"
#include "tools/cli/finder_flags.h"
#include "tools/cli/processes.h"
#include "tools/cli/progress.h"
#include "tools/output/frames.h"
#include "tools/output/text.h"

enum { WRITE_SIZE = 60 << 10 };

struct stacks {
    struct finder_flags finder_flags;
    struct symlite_process *process;
    const char *core;
    pid_t pid, tid;
    bool json, modules;
    uint32_t flags;
    size_t shown; /* threads whose stack could be had */
    bool failed;
    struct intern checked; /* modules that have frames */
    strings notes;
    struct buffer out;
    struct json rows;
};

/* NULL if there is no module, or it has no id. */
static const char *format_id(const struct symlite_module *module, char ret[BUILD_ID_HEX_SIZE])
{
    if (!module || !module->build_id_size)
        return NULL;
    hex_format((struct bytes){module->build_id, module->build_id_size}, ret);
    return ret;
}

static void put_text_module(struct buffer *out, const struct symlite_module *module)
{
    unsigned long long start = module->start, end = module->end, offset = module->file_offset;
    char bias[24] = "-", hex[BUILD_ID_HEX_SIZE];
    if (!(module->flags & SYMLITE_NO_BIAS))
        snprintf(bias, sizeof(bias), "0x%llx", (unsigned long long)module->load_bias);
    put_format(out, "0x%012llx 0x%012llx %#8llx %14s %-40s ", start, end, offset, bias,
               format_id(module, hex) ?: "-");
    put_terminal_text(out, module->path);
    put_text(out, module->flags & SYMLITE_DELETED ? " (deleted)\n" : "\n");
}

static void put_json_module(struct json *json, const struct symlite_module *module)
{
    char hex[BUILD_ID_HEX_SIZE];
    json_open_row(json);
    json_string(json, "path", module->path);
    json_hex(json, "start", module->start);
    json_hex(json, "end", module->end);
    json_hex(json, "file_offset", module->file_offset);
    if (module->flags & SYMLITE_NO_BIAS)
        json_null(json, "load_bias");
    else
        json_hex(json, "load_bias", module->load_bias);
    json_string(json, "build_id", format_id(module, hex));
    json_bool(json, "deleted", module->flags & SYMLITE_DELETED);
    json_close_object(json);
}

static void show_modules(struct stacks *work)
{
    if (!work->json)
        put_format(&work->out, "%-14s %-14s %8s %14s %-40s %s\n", "START", "END", "OFFSET", "BIAS",
                   "BUILD ID", "PATH");
    const struct symlite_module *module;
    for (size_t i = 0; (module = symlite_map_module(symlite_process_map(work->process), i)); i++) {
        if (work->json)
            put_json_module(&work->rows, module);
        else
            put_text_module(&work->out, module);
    }
}

/* Once for each module, after the stacks. */
static void check_module(struct stacks *work, const struct symlite_module *module)
{
    const uint64_t key = (uintptr_t)module;
    bool is_new;
    need_memory(intern_words(&work->checked, &key, 1, NULL, &is_new));
    if (!module || !is_new)
        return;
    if (module->flags & SYMLITE_UNPROVEN) {
        struct buffer text = {0};
        advice_put(&work->finder_flags.finder, &(struct module_clues){.path = module->path},
                   DOUBT_NO_EVIDENCE, "", "give", &text);
        need_memory(!text.failed && strings_add(&work->notes, "%.*s", (int)text.size, text.data));
        free(text.data);
    } else if (symlite_map_check(symlite_process_map(work->process), module)) {
        need_memory(strings_add(&work->notes, "%s", symlite_error_message()));
    }
}

static void put_text_frame(struct buffer *out, const struct symlite_stack_frame *frame,
                           const struct symlite_result *source)
{
    size_t size = symlite_frame_format(frame, NULL, 0) + 1;
    char *line = malloc(size);
    need_memory(line);
    symlite_frame_format(frame, line, size);
    put_text(out, "    ");
    put_terminal_text(out, line);
    put_u8(out, '\n');
    free(line);
    if (frame->method == SYMLITE_BY_FRAME_POINTER)
        put_text(out, "        found by frame pointer: frames may be missing above it\n");
    bool has_source = source->frame_count > 1 || (source->frame_count && source->frames->file);
    for (size_t i = 0; has_source && i < source->frame_count; i++) {
        put_text(out, i ? "        inlined into " : "        ");
        put_frame_text(out, &source->frames[i]);
        put_u8(out, '\n');
    }
}

static void put_json_frame(struct json *json, const struct symlite_stack_frame *frame,
                           const struct symlite_result *source)
{
    char hex[BUILD_ID_HEX_SIZE];
    json_open_row(json);
    json_unsigned(json, "number", frame->number);
    json_hex(json, "pc", frame->pc);
    json_hex(json, "sp", frame->sp);
    json_unsigned(json, "stack_size", frame->stack_size);
    json_string(json, "module", frame->module ? frame->module->path : NULL);
    json_string(json, "build_id", format_id(frame->module, hex));
    json_hex(json, "address", frame->address);
    json_string(json, "function", frame->function);
    json_optional(json, "function_offset", frame->function_offset, frame->function);
    json_string(json, "method", symlite_method_name(frame->method));
    json_bool(json, "signal_frame", frame->flags & SYMLITE_SIGNAL_FRAME);
    json_frames(json, "source", source->frames, source->frame_count);
    json_close_object(json);
}

static void put_frames(struct stacks *work, const struct symlite_backtrace *backtrace)
{
    for (size_t i = 0; i < backtrace->frame_count; i++) {
        struct symlite_result *source;
        need_memory(!symlite_backtrace_expand(backtrace, i, 0, &source));
        if (source->error_count && !work->failed)
            say("%s", source->errors->message);
        work->failed |= source->error_count > 0;
        if (work->json)
            put_json_frame(&work->rows, &backtrace->frames[i], source);
        else
            put_text_frame(&work->out, &backtrace->frames[i], source);
        symlite_result_free(source);
        check_module(work, backtrace->frames[i].module);
        if (work->out.size >= WRITE_SIZE)
            buffer_write(&work->out, stdout);
    }
}

static void put_heading(struct stacks *work, const struct symlite_thread *thread, bool first)
{
    struct buffer *out = &work->out;
    pid_t pid = symlite_process_id(work->process);
    if (work->json) {
        json_open_row(&work->rows);
        json_signed(&work->rows, "pid", pid);
        json_signed(&work->rows, "tid", thread->tid);
        json_string(&work->rows, "name", thread->name);
        json_optional(&work->rows, "signal", (uint64_t)thread->signal, thread->signal);
        json_open_array(&work->rows, "frames");
        return;
    }
    put_format(out, "%spid: %d, tid: %d, name: ", first ? "" : "\n", pid, thread->tid);
    put_terminal_text(out, thread->name);
    if (thread->signal)
        put_format(out, ", signal: %d (SIG%s)", thread->signal,
                   sigabbrev_np(thread->signal) ?: "?");
    put_u8(out, '\n');
}

static void show_thread(struct stacks *work, const struct symlite_thread *thread, bool first)
{
    struct symlite_backtrace *backtrace = NULL;
    struct error problem = {0};
    succeeded(symlite_backtrace(work->process, thread->tid, 0, &backtrace), &problem);
    bool has_exited = problem.fault == FAULT_GONE;
    const char *message = backtrace ? backtrace->end_message : problem.message;
    put_heading(work, thread, first);
    if (backtrace)
        put_frames(work, backtrace);
    if (work->json) {
        const char *end = symlite_end_name(backtrace ? backtrace->end : SYMLITE_END_FAILED);
        json_close_array(&work->rows);
        json_string(&work->rows, "end", has_exited ? "exited" : end);
        json_string(&work->rows, "message", message);
        json_close_object(&work->rows);
    } else if (!backtrace || backtrace->end != SYMLITE_END_BOTTOM) {
        put_text(&work->out, backtrace ? "    the stack ends early: " : "    no stack: ");
        put_terminal_text(&work->out, message);
        put_u8(&work->out, '\n');
    }
    work->shown += backtrace != NULL;
    /* A thread that has gone meanwhile is no failure, unless it was asked for. */
    if (backtrace ? backtrace->end == SYMLITE_END_FAILED : !has_exited || work->tid) {
        if (!work->failed)
            say("%s", message);
        work->failed = true;
    }
    symlite_backtrace_free(backtrace);
}

static void show_threads(struct stacks *work)
{
    struct symlite_thread *threads = NULL;
    size_t count = 0, chosen = 0;
    work->failed = symlite_process_threads(work->process, &threads, &count);
    if (work->failed)
        say("%s", symlite_error_message());
    for (size_t i = 0; i < count; i++)
        if (!work->tid || threads[i].tid == work->tid)
            show_thread(work, &threads[i], !chosen++);
    free(threads);
    pid_t pid = symlite_process_id(work->process);
    if (!work->shown && !work->failed && work->tid)
        say("process %d has no thread %d", pid, work->tid);
    else if (!work->shown && !work->failed)
        say("process %d has exited", pid);
    work->failed |= !work->shown;
}

static void warn_about_core(const struct stacks *work)
{
    uint64_t missing = symlite_process_missing_bytes(work->process);
    if (missing)
        say("warning: %s: the core dump is truncated: %llu bytes are missing", work->core,
            (unsigned long long)missing);
    struct symlite_map *map = symlite_process_map(work->process);
    const struct symlite_module *first = symlite_map_module(map, 0);
    if (!first || (!strcmp(first->path, "[vdso]") && !symlite_map_module(map, 1)))
        say("warning: %s: the core dump does not list its files, so its code is unknown",
            work->core);
}

static pid_t parse_id(const struct verb *verb, const char *option)
{
    char *end;
    long id = strtol(optarg, &end, 10);
    if (*end || id <= 0 || id > INT32_MAX)
        usage_error(verb, "%s takes a number above 0, not '%s'", option, optarg);
    return (pid_t)id;
}

static void parse_options(struct stacks *work, const struct verb *verb, int argc, char **argv)
{
    static const struct option options[] = {{"pid", required_argument, NULL, 'p'},
                                            {"core", required_argument, NULL, 'c'},
                                            {"tid", required_argument, NULL, 't'},
                                            {"modules", no_argument, NULL, 'm'},
                                            {"json", no_argument, NULL, 'J'},
                                            {"archive-only", no_argument, NULL, 'A'},
                                            EVIDENCE_OPTIONS,
                                            SEARCH_OPTIONS,
                                            HELP_OPTION,
                                            {0}};
    for (int option; (option = next_option(verb, argc, argv, ":hp:", options)) != -1;) {
        if (finder_flags_option(&work->finder_flags, verb, option))
            continue;
        if (option == 'p' || option == 't')
            *(option == 'p' ? &work->pid : &work->tid) =
                parse_id(verb, option == 'p' ? "--pid" : "--tid");
        else if (option == 'c')
            work->core = optarg;
        else if (option == 'A')
            work->flags |= SYMLITE_ARCHIVES_ONLY;
        else
            *(option == 'm' ? &work->modules : &work->json) = true;
    }
    if (argc - optind > 1 || !work->pid == !work->core)
        usage_error(verb, "stack needs either --pid or --core, and at most one archive");
    if (argc == optind && work->flags & SYMLITE_ARCHIVES_ONLY)
        usage_error(verb, "--archive-only needs an archive");
}

/* The list of modules is as the process has it, and needs no builds. */
static bool open_process(struct stacks *work, const char *archive, struct error *error)
{
    if (!finder_flags_open(&work->finder_flags, archive, error) ||
        !finder_flags_take_names(&work->finder_flags, error))
        return false;
    return process_open_with(&work->finder_flags.finder, work->core, work->pid, work->flags,
                             !work->modules, &work->process, error);
}

static int run(const struct verb *verb, int argc, char **argv)
{
    struct stacks work = {.flags = SYMLITE_MANUAL_REFRESH};
    parse_options(&work, verb, argc, argv);
    struct error error;
    if (!open_process(&work, optind < argc ? argv[optind] : NULL, &error)) {
        finder_flags_close(&work.finder_flags, NULL);
        return say_error(&error);
    }
    progress_interrupt((struct bytes){0});
    if (work.json)
        json_begin_rows(&work.rows, &work.out);
    work.modules ? show_modules(&work) : show_threads(&work);
    if (work.json)
        json_end_rows(&work.rows);
    need_memory(!work.out.failed);
    buffer_write(&work.out, stdout);
    fflush(stdout);
    if (work.core)
        warn_about_core(&work);
    for (size_t i = 0; i < work.notes.count; i++)
        say("%s", work.notes.items[i]);
    symlite_process_close(work.process);
    finder_flags_close(&work.finder_flags, work.modules ? NULL : "process");
    intern_clear(&work.checked);
    strings_clear(&work.notes);
    free(work.out.data);
    return work.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct verb stack_verb = {
    "stack", "show the stacks of a process or core dump",
    "usage: symlite stack [OPTION...] [ARCHIVE] --pid N\n"
    "       symlite stack [OPTION...] [ARCHIVE] --core FILE\n\n"
    "Prints each thread's frames, with their inlined calls and source lines. A running thread is\n"
    "stopped briefly with ptrace. Without ARCHIVE, the builds come from SYMLITE_PATH and from\n"
    "this machine. A module that ARCHIVE lacks gets only names and unwind rules from its file.\n\n"
    "  -p, --pid N          a running process\n"
    "  --core FILE          a core dump of x86-64 or AArch64\n"
    "  --tid N              only that thread\n"
    "  --modules            list the executable and libraries instead\n"
    "  --archive-only       take nothing from the modules' files\n"
    "  --json               one array, with an object for each thread or module\n" EVIDENCE_HELP
        SEARCH_HELP "\nExamples:\n"
    "  symlite stack --pid 4711\n"
    "  symlite stack symbols.db --core core.4711 --modules\n",
    run};
