#include "tools/filter/annotator.h"

#include "tools/filter/words.h"
#include "tools/frames.h"
#include "tools/status.h"
#include "tools/text.h"

void annotator_begin_line(struct annotator *annotator, size_t indent, const char *ending)
{
    buffer_reset(&annotator->added);
    annotator->indent = indent;
    annotator->ending = ending;
}

static void report(struct annotator *annotator, const struct error *error)
{
    annotator->options->failed(annotator->options->context, error);
}

void annotator_out_of_memory(struct annotator *annotator)
{
    report(annotator, &(struct error){FAULT_NOMEM, "out of memory"});
}

/* A choice by the whole path comes before one by file name. */
static const struct build_id *chosen_build(const struct filter_options *options,
                                           const struct sighting *frame)
{
    if (frame->kind == MODULE_KERNEL && options->kernel.size)
        return &options->kernel;
    const struct build_id *by_name = NULL;
    for (size_t i = 0; i < options->modules.count; i++) {
        const struct chosen_build *choice = &options->modules.items[i];
        if (text_is(frame->module, choice->path))
            return &choice->id;
        if (text_is(module_file_name(frame->module), choice->path) ||
            bytes_equal(frame->module, module_file_name(bytes_of_string(choice->path))))
            by_name = &choice->id;
    }
    return by_name;
}

/* Set the candidates. False if a failure may have hidden one. */
static bool find_candidates(struct annotator *annotator, const struct sighting *frame)
{
    struct engine *engine = annotator->options->handle->engine;
    build_ids *candidates = &annotator->candidates;
    const struct build_id *id =
        frame->id.size ? &frame->id : chosen_build(annotator->options, frame);
    struct build_id stored;
    struct error error;
    candidates->count = 0;
    engine->statement++;
    bool ok = id ? inventory_find_id(engine, id, &stored, &error) &&
                       (!stored.size || vec_push(candidates, stored) || fail_nomem(&error))
                 : builds_match(&annotator->builds, engine, frame, candidates, &error);
    if (!ok)
        report(annotator, &error);
    return ok;
}

bool annotator_knows(struct annotator *annotator, struct bytes path)
{
    find_candidates(annotator, &(struct sighting){.module = path});
    return annotator->candidates.count;
}

/* Remember what a frame has shown of the current build, for the frames that cannot tell. */
static void set_refuted(struct annotator *annotator, bool is_refuted)
{
    build_ids *refuted = &annotator->refuted;
    const struct build_id *id = &annotator->place.build.id;
    for (size_t i = refuted->count; i--;)
        if (bytes_equal(build_id_bytes(&refuted->items[i]), build_id_bytes(id)))
            refuted->items[i] = refuted->items[--refuted->count];
    if (is_refuted && !vec_push(refuted, *id))
        annotator_out_of_memory(annotator);
}

/* For a build that was matched by name. Without `source`, it has no place for the frame. */
static bool is_credible(struct annotator *annotator, const struct sighting *frame, uint64_t address,
                        uint64_t looked_up, const struct symlite_result *source)
{
    struct place *place = &annotator->place;
    if (frame->function.size) {
        bool agrees = source && place_agrees(place, frame, address, looked_up, source);
        if (place->error.fault)
            return false;
        /* One stack runs one build, so there a later frame that agrees does so by chance. */
        annotator->stack_refutes |= !agrees;
        if (!agrees || !annotator->stack_refutes)
            set_refuted(annotator, !agrees);
    }
    if (!build_ids_hold(&annotator->refuted, annotator->refuted.count, &place->build.id))
        return true;
    tally_frame(&annotator->tally, frame, &place->build.id, 1);
    return false;
}

static void put_indent(struct annotator *annotator)
{
    put_format(&annotator->added, "%*s", (int)annotator->indent, "");
}

static void put_source(struct annotator *annotator, const struct sighting *frame,
                       const struct symlite_result *source)
{
    /* A name alone adds nothing to a frame that has one. */
    if (frame->function.size && source->frame_count == 1 && !source->frames->file)
        return;
    for (size_t i = 0; i < source->frame_count; i++) {
        put_indent(annotator);
        put_text(&annotator->added, i ? "inlined into " : "");
        put_frame_text(&annotator->added, &source->frames[i], (struct frame_style){0});
        put_text(&annotator->added, annotator->ending);
    }
}

static void put_variable(struct annotator *annotator, uint64_t address)
{
    size_t before = annotator->added.size;
    put_indent(annotator);
    if (place_put_variable(&annotator->place, address, &annotator->added))
        put_text(&annotator->added, annotator->ending);
    else
        annotator->added.size = before;
}

static struct symlite_result *look_up(struct place *place, uint64_t address)
{
    struct symlite_request request = {place->build.id.data, place->build.id.size, address};
    struct symlite_result *source = NULL;
    enum symlite_status status = symlite_symbolize(place->handle, &request, 1, 0, &source);
    if (succeeded(status, &place->error) && source->error_count)
        error_set(&place->error, (enum fault)source->errors->status, "%s", source->errors->message);
    return source;
}

static void annotate_code(struct annotator *annotator, const struct sighting *frame,
                          bool interrupted)
{
    struct place *place = &annotator->place;
    struct symlite_result *source = NULL;
    uint64_t address = 0, looked_up = 0;
    if (place_address(place, frame, &address)) {
        annotator->after_signal |= frame->minds_signals && place_is_signal_return(place, address);
        looked_up = address - (frame->is_return && !interrupted && !annotator->after_signal);
        source = look_up(place, looked_up);
    } else if (frame->origin == FROM_FUNCTION && place_has_namesakes(place, frame)) {
        tally_namesakes(&annotator->tally, frame);
        return;
    }
    if (!place->error.fault &&
        (frame->id.size || is_credible(annotator, frame, address, looked_up, source)) && source)
        put_source(annotator, frame, source);
    symlite_result_free(source);
}

void annotate(struct annotator *annotator, const struct sighting *frame)
{
    bool interrupted = annotator->after_signal && frame->minds_signals;
    annotator->after_signal =
        frame->minds_signals && (text_is(frame->function, "__restore_rt") ||
                                 text_is(frame->function, "__kernel_rt_sigreturn") ||
                                 text_is(frame->function, "__kernel_sigreturn"));
    annotator->stack_refutes &= frame->continues_stack;
    bool is_complete = find_candidates(annotator, frame);
    const build_ids *candidates = &annotator->candidates;
    if (candidates->count != 1) {
        if (candidates->count || (is_complete && !frame->is_doubtful))
            tally_frame(&annotator->tally, frame, candidates->items, candidates->count);
        return;
    }
    struct place *place = &annotator->place;
    place->handle = annotator->options->handle;
    place->build = build_key_of(candidates->items);
    place->error.fault = FAULT_NONE;
    if (frame->is_data)
        put_variable(annotator, frame->value);
    else
        annotate_code(annotator, frame, interrupted);
    if (place->error.fault)
        report(annotator, &place->error);
}

void annotator_clear(struct annotator *annotator)
{
    builds_clear(&annotator->builds);
    place_clear(&annotator->place);
    tally_clear(&annotator->tally);
    free(annotator->candidates.items);
    free(annotator->refuted.items);
    free(annotator->added.data);
}
