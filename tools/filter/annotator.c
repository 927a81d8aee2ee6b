#include "tools/filter/annotator.h"

#include "ext/query/status.h"
#include "schema/base/hash.h"
#include "schema/base/path.h"
#include "schema/base/words.h"
#include "schema/names/trampolines.h"
#include "tools/builds/candidates.h"
#include "tools/builds/choose.h"
#include "tools/builds/names.h"
#include "tools/output/frames.h"
#include "tools/output/text.h"

enum { MAX_TESTIMONIES = 4096 };

/* A frame that is being annotated. */
struct inquiry {
    struct annotator *annotator;
    const struct log_frame *frame;
    enum departure departure;
    struct module_clues clues;
    struct recorder recorder;
    char path[MAX_NAME];
    size_t judged, agreeing, disagreeing; /* of its candidates */
    bool has_namesakes;
};

/* What one build makes of it. */
struct reading {
    uint64_t address, looked_up;
    bool is_signal_return;
    struct symlite_result *source; /* NULL if the build has no address for it */
};

void annotator_begin_line(struct annotator *annotator, size_t indent, const char *ending)
{
    buffer_reset(&annotator->added);
    held_begin_line(&annotator->held);
    annotator->indent = indent;
    annotator->ending = ending;
    annotator->follows_frame = annotator->has_frame;
    annotator->has_frame = false;
}

static void report(struct annotator *annotator, const struct error *error)
{
    annotator->options->failed(annotator->options->context, error);
}

void annotator_out_of_memory(struct annotator *annotator)
{
    report(annotator, &(struct error){FAULT_NOMEM, "out of memory"});
}

static void inquiry_start(struct inquiry *inquiry, struct annotator *annotator,
                          const struct log_frame *frame)
{
    *inquiry = (struct inquiry){.annotator = annotator, .frame = frame};
    snprintf(inquiry->path, sizeof(inquiry->path), "%.*s", (int)MIN(frame->module.size, MAX_NAME),
             frame->module.size ? (const char *)frame->module.data : "");
    inquiry->clues = (struct module_clues){frame->kind, inquiry->path, .id = frame->id};
    if (frame->listed)
        inquiry->clues = saved_map_clues(annotator->options->map, frame->listed);
    else if (frame->origin == FROM_FILE)
        inquiry->clues.range = frame->range;
    if (frame->kind != MODULE_FILE) {
        snprintf(inquiry->recorder.release, MACHINE_TEXT_SIZE, "%s", frame->release);
        inquiry->clues.recorder = &inquiry->recorder;
    }
    archives_changed(annotator->options->finder->handle->engine);
}

bool annotator_knows(struct annotator *annotator, struct bytes path)
{
    struct inquiry inquiry;
    inquiry_start(&inquiry, annotator, &(struct log_frame){.module = path});
    candidate_list candidates = {0};
    struct error error;
    if (!candidates_find(annotator->options->finder, &inquiry.clues, 0, &candidates, &error))
        report(annotator, &error);
    free(candidates.items);
    return candidates.count;
}

static void put_indent(struct annotator *annotator, struct buffer *out)
{
    put_format(out, "%*s", (int)annotator->indent, "");
}

static void put_source(const struct inquiry *inquiry, const struct symlite_result *source,
                       struct buffer *out)
{
    /* A name alone adds nothing to a frame that has one. */
    if (!source ||
        (inquiry->frame->function.size && source->frame_count == 1 && !source->frames->file))
        return;
    for (size_t i = 0; i < source->frame_count; i++) {
        put_indent(inquiry->annotator, out);
        put_text(out, i ? "inlined into " : "");
        put_frame_text(out, &source->frames[i]);
        put_text(out, inquiry->annotator->ending);
    }
}

/* Never 0. */
static uint64_t hash_of_source(const struct inquiry *inquiry, const struct symlite_result *source)
{
    struct buffer text = {0};
    put_source(inquiry, source, &text);
    if (text.failed)
        annotator_out_of_memory(inquiry->annotator);
    uint64_t hash = text.size ? hash64(text.data, text.size, 0) : 0;
    free(text.data);
    return hash | 1;
}

static struct symlite_result *look_up(struct frame_check *check, uint64_t address)
{
    struct symlite_request request = {check->build.id.data, check->build.id.size, address};
    struct symlite_result *source = NULL;
    enum symlite_status status = symlite_symbolize(check->handle, &request, 1, 0, &source);
    if (succeeded(status, &check->error) && source->error_count)
        error_set(&check->error, (enum fault)source->errors->status, "%s", source->errors->message);
    return source;
}

static struct frame_check *enter_build(struct annotator *annotator, struct finder *source,
                                       const struct build_id *id)
{
    bool is_rival = source != annotator->options->finder;
    struct frame_check *check = is_rival ? &annotator->rival_check : &annotator->check;
    check->handle = source->handle;
    check->build = build_key_of(id);
    check->error.fault = FAULT_NONE;
    return check;
}

/* The caller frees the source. A failure is left in `check`. */
static struct reading read_frame(const struct inquiry *inquiry, struct frame_check *check)
{
    const struct log_frame *frame = inquiry->frame;
    struct reading reading = {0};
    if (!check_address(check, frame, &reading.address))
        return reading;
    reading.is_signal_return =
        frame->minds_signals &&
        (is_trampoline_name(frame->function) || check_is_signal_return(check, reading.address));
    bool is_moved =
        frame->is_return && inquiry->departure != LEFT_BY_SIGNAL && !reading.is_signal_return;
    reading.looked_up = reading.address - is_moved;
    reading.source = look_up(check, reading.looked_up);
    return reading;
}

/* Never 0. */
static uint64_t hash_of_module(const struct inquiry *inquiry)
{
    return hash64(inquiry->path, strlen(inquiry->path), 0) | 1;
}

static struct testimony *find_testimony(const struct inquiry *inquiry, const struct build_id *id)
{
    struct annotator *annotator = inquiry->annotator;
    uint64_t key = hash64(id->data, id->size, hash_of_module(inquiry));
    for (size_t i = annotator->testimonies.count; i--;)
        if (annotator->testimonies.items[i].key == key)
            return &annotator->testimonies.items[i];
    if (annotator->testimonies.count == MAX_TESTIMONIES)
        annotator->testimonies.count = 0;
    if (!vec_push(&annotator->testimonies, (struct testimony){.key = key}))
        return NULL;
    return &annotator->testimonies.items[annotator->testimonies.count - 1];
}

/* One process runs one build, so there a frame that agrees after one that did not does so by
 * chance. Agreement ends with its process. A contradiction holds until another process agrees. */
static enum verdict testify(const struct inquiry *inquiry, struct testimony *testimony,
                            const struct reading *reading, enum verdict own)
{
    uint64_t address = inquiry->frame->run_time_address, stack = inquiry->annotator->stack;
    bool has_bias = reading->source && is_random_address(address) && own != VERDICT_DISAGREES;
    uint64_t bias = has_bias ? address - reading->address : 0;
    bool is_same_process =
        bias && testimony->bias ? bias == testimony->bias : testimony->stack == stack;
    if (own == VERDICT_SILENT)
        return is_same_process || testimony->verdict == VERDICT_DISAGREES ? testimony->verdict
                                                                          : own;
    if (!is_same_process || testimony->verdict != VERDICT_DISAGREES)
        testimony->verdict = own;
    testimony->stack = stack;
    testimony->bias = bias ?: is_same_process ? testimony->bias : 0;
    return testimony->verdict;
}

static enum verdict own_verdict(struct inquiry *inquiry, struct frame_check *check,
                                const struct reading *reading, bool has_its_path)
{
    const struct log_frame *frame = inquiry->frame;
    if (!frame->function.size)
        return VERDICT_SILENT;
    if (check->has_namesakes) {
        inquiry->has_namesakes = true;
        return VERDICT_SILENT;
    }
    if (!reading->source ||
        !check_agrees(check, frame, reading->address, reading->looked_up, reading->source))
        return VERDICT_DISAGREES;
    /* Code of which the build knows nothing is no evidence. */
    if (!reading->source->frame_count || (!has_its_path && is_in_every_program(frame->function)))
        return VERDICT_SILENT;
    return VERDICT_AGREES;
}

static bool judge(void *context, struct finder *source, const struct build_id *id,
                  bool has_its_path, enum verdict *ret, uint64_t *ret_answer, struct error *error)
{
    struct inquiry *inquiry = context;
    struct testimony *testimony = find_testimony(inquiry, id);
    if (!testimony)
        return fail_nomem(error);
    struct frame_check *check = enter_build(inquiry->annotator, source, id);
    struct reading reading = read_frame(inquiry, check);
    enum verdict own = own_verdict(inquiry, check, &reading, has_its_path);
    *ret_answer = hash_of_source(inquiry, reading.source);
    if (!check->error.fault)
        *ret = testify(inquiry, testimony, &reading, own);
    symlite_result_free(reading.source);
    if (check->error.fault) {
        *error = check->error;
        return false;
    }
    inquiry->judged++;
    inquiry->agreeing += *ret == VERDICT_AGREES;
    inquiry->disagreeing += *ret == VERDICT_DISAGREES;
    return true;
}

/* Reading a file's id costs far more than a frame does, so the choice is kept with the mapping. */
static bool choose_by_process(struct inquiry *inquiry, struct build_choice *ret,
                              struct error *error)
{
    struct annotator *annotator = inquiry->annotator;
    *ret = (struct build_choice){0};
    if (!annotator->options->sees_processes || inquiry->clues.id.size)
        return true;
    struct seen_mapping *seen = processes_find(&annotator->processes, inquiry->frame);
    if (!seen)
        return true;
    struct stat status = {0};
    stat(seen->path, &status);
    if (seen->choice.is_stored && same_version(&status, &seen->status)) {
        *ret = seen->choice;
        return true;
    }
    struct module_clues clues = inquiry->clues;
    clues.mapped_path = seen->path;
    clues.range = seen->range;
    clues.pid = seen->pid;
    clues.device = seen->device;
    clues.inode = seen->inode;
    clues.seen_here = seen->time;
    if (!finder_choose(annotator->options->finder, &clues, NULL, ret, error))
        return false;
    if (ret->evidence != EVIDENCE_FILE)
        *ret = (struct build_choice){0};
    seen->choice = *ret;
    seen->status = status;
    return true;
}

/* Even the user's word yields to a frame that contradicts it. */
static bool choose(struct inquiry *inquiry, struct build_choice *ret, struct error *error)
{
    if (!choose_by_process(inquiry, ret, error))
        return false;
    if (ret->evidence)
        return true;
    struct finder *finder = inquiry->annotator->options->finder;
    struct frame_judge frames = {judge, inquiry, inquiry->frame->function.size, .is_of_log = true,
                                 .written = inquiry->annotator->written};
    if (!finder_choose(finder, &inquiry->clues, &frames, ret, error))
        return false;
    if (ret->evidence != EVIDENCE_OPTION || !ret->is_stored)
        return true;
    enum verdict verdict;
    uint64_t answer;
    if (!judge(inquiry, finder, &ret->id, true, &verdict, &answer, error))
        return false;
    if (verdict == VERDICT_DISAGREES)
        *ret = (struct build_choice){0};
    return true;
}

static void put_variable(struct annotator *annotator, uint64_t address)
{
    size_t before = annotator->added.size;
    put_indent(annotator, &annotator->added);
    if (check_put_variable(&annotator->check, address, &annotator->added))
        put_text(&annotator->added, annotator->ending);
    else
        annotator->added.size = before;
}

/* Where a signal may have come between, the address is a return address or exact. */
static bool is_certain(const struct inquiry *inquiry, struct frame_check *check,
                       const struct reading *reading)
{
    if (inquiry->departure != LEFT_BY_EITHER || reading->looked_up == reading->address)
        return true;
    struct symlite_result *exact = look_up(check, reading->address);
    bool is_same = hash_of_source(inquiry, exact) == hash_of_source(inquiry, reading->source);
    symlite_result_free(exact);
    return is_same;
}

static void put_code(struct inquiry *inquiry, struct frame_check *check)
{
    struct annotator *annotator = inquiry->annotator;
    struct reading reading = read_frame(inquiry, check);
    if (reading.is_signal_return)
        annotator->departure = LEFT_BY_SIGNAL;
    else if (annotator->departure == LEFT_BY_EITHER && check_has_rule(check, reading.address))
        annotator->departure = LEFT_BY_CALL;
    if (check->has_namesakes)
        summary_count_namesakes(&annotator->summary, inquiry->frame);
    else if (is_certain(inquiry, check, &reading) && !check->error.fault)
        put_source(inquiry, reading.source, &annotator->added);
    symlite_result_free(reading.source);
}

static void count_unknown(const struct inquiry *inquiry, const struct build_choice *choice)
{
    struct annotator *annotator = inquiry->annotator;
    if (inquiry->has_namesakes) {
        summary_count_namesakes(&annotator->summary, inquiry->frame);
        return;
    }
    if (inquiry->frame->is_doubtful && !inquiry->judged)
        return;
    enum doubt doubt = inquiry->agreeing > 1 ? DOUBT_AMBIGUOUS : DOUBT_NO_EVIDENCE;
    if (inquiry->judged && inquiry->disagreeing == inquiry->judged)
        doubt = DOUBT_CONTRADICTED;
    struct module_clues clues = inquiry->clues;
    clues.id = choice->id;
    size_t count = 1;
    if (inquiry->disagreeing && !inquiry->agreeing)
        count += held_withdraw(&annotator->held, hash_of_module(inquiry));
    while (count--)
        summary_count_frame(&annotator->summary, &clues, doubt);
}

/* glibc aligns its trampoline to 16 bytes, and does not export its name. */
static enum departure guess_departure(const struct log_frame *frame)
{
    if (!frame->minds_signals)
        return LEFT_BY_CALL;
    if (is_trampoline_name(frame->function))
        return LEFT_BY_SIGNAL;
    struct bytes name = module_file_name(frame->module);
    bool is_libc = take_prefix(&name, "libc.") || take_prefix(&name, "libc-") ||
                   take_prefix(&name, "libpthread");
    return is_libc && !frame->function.size && frame->value % 16 == 0 ? LEFT_BY_EITHER
                                                                      : LEFT_BY_CALL;
}

void annotate(struct annotator *annotator, const struct log_frame *frame)
{
    struct inquiry inquiry;
    inquiry_start(&inquiry, annotator, frame);
    inquiry.departure = frame->minds_signals ? annotator->departure : LEFT_BY_CALL;
    annotator->departure = guess_departure(frame);
    annotator->has_seen_frame = true;
    annotator->stack += !frame->continues_stack;
    held_begin_frame(&annotator->held, frame->continues_stack && annotator_is_in_stack(annotator));
    annotator->has_frame = !text_is(frame->function, "_start");
    struct build_choice choice;
    struct error error;
    if (!choose(&inquiry, &choice, &error)) {
        report(annotator, &error);
        return;
    }
    if (!choice.is_stored) {
        count_unknown(&inquiry, &choice);
        return;
    }
    struct frame_check *check = enter_build(annotator, annotator->options->finder, &choice.id);
    size_t start = annotator->added.size;
    if (frame->is_data)
        put_variable(annotator, frame->value);
    else
        put_code(&inquiry, check);
    if (check->error.fault)
        report(annotator, &check->error);
    if (choice.evidence == EVIDENCE_FRAMES &&
        !held_claim(&annotator->held, hash_of_module(&inquiry), start, annotator->added.size))
        annotator->added.failed = true;
}

void annotator_clear(struct annotator *annotator)
{
    processes_clear(&annotator->processes);
    check_clear(&annotator->check);
    check_clear(&annotator->rival_check);
    held_clear(&annotator->held);
    summary_clear(&annotator->summary);
    free(annotator->testimonies.items);
    free(annotator->added.data);
}
