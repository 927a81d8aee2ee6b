/* symlite stack */
#include "ext/query/status.h"
#include "tools/builds/advice.h"
#include "tools/cli/finder_flags.h"
#include "tools/cli/module_table.h"
#include "tools/cli/processes.h"
#include "tools/cli/progress.h"
#include "tools/cli/thread_stacks.h"
#include "tools/output/frames.h"
#include "tools/output/text.h"

enum { WRITE_SIZE = 60 << 10 };

struct stacks {
    struct finder_flags finder_flags;
    struct symlite_process *process;
    const char *core;
    pid_t pid, tid;
    bool json, modules, groups;
    thread_stacks threads;
    uint32_t flags;
    size_t shown; /* threads whose stack could be had */
    bool failed;
    struct intern checked; /* modules that have frames */
    strings notes;
    struct buffer out;
    struct json rows;
};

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
    json_string(json, "build_id", module_id_format(frame->module, hex));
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

static const struct thread_stack *next_equal(const struct stacks *work,
                                             const struct thread_stack *stack)
{
    return stack->next_equal ? &work->threads.items[stack->next_equal] : NULL;
}

static void put_json_heading(struct stacks *work, const struct thread_stack *stack)
{
    const struct symlite_thread *thread = &stack->thread;
    struct json *json = &work->rows;
    uint64_t address;
    json_open_row(json);
    json_signed(json, "pid", symlite_process_id(work->process));
    json_signed(json, "tid", thread->tid);
    json_string(json, "name", thread->name);
    json_optional(json, "signal", (uint64_t)thread->signal, thread->signal);
    if (thread->signal && symlite_process_fault_address(work->process, &address))
        json_hex(json, "fault_address", address);
    else
        json_null(json, "fault_address");
    if (work->groups) {
        json_open_array(json, "tids");
        for (; stack; stack = next_equal(work, stack))
            json_signed(json, NULL, stack->thread.tid);
        json_close_array(json);
    }
    json_open_array(json, "frames");
}

static void put_equal_threads(struct stacks *work, const struct thread_stack *first)
{
    size_t count = 0;
    for (const struct thread_stack *stack = first; (stack = next_equal(work, stack));)
        count++;
    put_format(&work->out, "and %zu more thread%s with this stack:", count, plural(count));
    for (const struct thread_stack *stack = first; (stack = next_equal(work, stack));) {
        put_format(&work->out, " %d", stack->thread.tid);
        if (strcmp(stack->thread.name, first->thread.name) != 0) {
            put_text(&work->out, " (");
            put_terminal_text(&work->out, stack->thread.name);
            put_u8(&work->out, ')');
        }
    }
    put_u8(&work->out, '\n');
}

static void put_text_heading(struct stacks *work, const struct thread_stack *stack)
{
    const struct symlite_thread *thread = &stack->thread;
    struct buffer *out = &work->out;
    uint64_t address;
    put_format(out, "%spid: %d, tid: %d, name: ", stack == work->threads.items ? "" : "\n",
               symlite_process_id(work->process), thread->tid);
    put_terminal_text(out, thread->name);
    if (thread->signal)
        put_format(out, ", signal: %d (SIG%s)", thread->signal,
                   sigabbrev_np(thread->signal) ?: "?");
    if (thread->signal && symlite_process_fault_address(work->process, &address)) {
        put_text(out, ", fault address: ");
        put_hex(out, address);
    }
    put_u8(out, '\n');
    if (stack->next_equal)
        put_equal_threads(work, stack);
}

static void show_thread(struct stacks *work, const struct thread_stack *stack)
{
    const struct symlite_backtrace *backtrace = stack->backtrace;
    const char *message = backtrace ? backtrace->end_message : stack->problem;
    (work->json ? put_json_heading : put_text_heading)(work, stack);
    if (backtrace)
        put_frames(work, backtrace);
    if (work->json) {
        const char *end = symlite_end_name(backtrace ? backtrace->end : SYMLITE_END_FAILED);
        json_close_array(&work->rows);
        json_string(&work->rows, "end", stack->has_exited ? "exited" : end);
        json_string(&work->rows, "message", message);
        json_close_object(&work->rows);
    } else if (!backtrace || backtrace->end != SYMLITE_END_BOTTOM) {
        put_text(&work->out, backtrace ? "    the stack ends early: " : "    no stack: ");
        put_terminal_text(&work->out, message);
        put_u8(&work->out, '\n');
    }
    work->shown += backtrace != NULL;
    /* A thread that has gone meanwhile is no failure, unless it was asked for. */
    if (backtrace ? backtrace->end == SYMLITE_END_FAILED : !stack->has_exited || work->tid) {
        if (!work->failed)
            say("%s", message);
        work->failed = true;
    }
}

static void show_threads(struct stacks *work)
{
    struct error error;
    work->failed = !thread_stacks_take(work->process, work->tid, &work->threads, &error);
    if (work->failed)
        say_error(&error);
    if (work->groups)
        thread_stacks_group(&work->threads);
    for (size_t i = 0; i < work->threads.count; i++)
        if (!work->threads.items[i].is_repeat)
            show_thread(work, &work->threads.items[i]);
    thread_stacks_clear(&work->threads);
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

static void parse_options(struct stacks *work, const struct verb *verb, int argc, char **argv)
{
    static const struct option options[] = {{"pid", required_argument, NULL, 'p'},
                                            {"core", required_argument, NULL, 'c'},
                                            {"tid", required_argument, NULL, 't'},
                                            {"modules", no_argument, NULL, 'm'},
                                            {"group", no_argument, NULL, 'g'},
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
                parse_task_id(verb, option == 'p' ? "--pid" : "--tid", optarg);
        else if (option == 'c')
            work->core = optarg;
        else if (option == 'g')
            work->groups = true;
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
    work.modules
        ? put_modules(symlite_process_map(work.process), &work.out, work.json ? &work.rows : NULL)
        : show_threads(&work);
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
    "  --group              show threads with the same stack once\n"
    "  --modules            list the executable and libraries instead\n"
    "  --archive-only       take nothing from the modules' files\n"
    "  --json               one array, with an object for each thread or module\n" EVIDENCE_HELP
        SEARCH_HELP "\nExamples:\n"
    "  symlite stack --pid 4711\n"
    "  symlite stack symbols.db --core core.4711 --modules\n",
    run};
