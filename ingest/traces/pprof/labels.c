#include "ingest/traces/pprof/labels.h"

/* False if one of its texts has been cut off. */
static bool read_label(const struct pprof_file *file, const Pprof__Label *label,
                       struct trace_label *ret)
{
    const char *unit = pprof_file_text(file, label->unit_text);
    *ret = (struct trace_label){pprof_file_text(file, label->key_text),
                                label->value_text ? pprof_file_text(file, label->value_text) : NULL,
                                label->number, unit && *unit ? unit : NULL};
    return ret->key && (ret->text || !label->value_text);
}

static bool names_thread(const char *key)
{
    return !strcmp(key, "thread") || !strcmp(key, "thread_comm") || !strcmp(key, "thread_name");
}

bool pprof_labels_describe(const struct pprof_file *file, const Pprof__Sample *sample,
                           struct trace *trace, struct trace_sample *row, struct error *error)
{
    int64_t pid = TRACE_NONE, tid = TRACE_NONE;
    const char *name = NULL;
    const struct {
        const char *key;
        int64_t *value;
    } numbers[] = {
        {"pid", &pid}, {"tid", &tid}, {"cpu", &row->cpu}, {"timestamp_ns", &row->timestamp}};
    for (size_t i = 0; i < sample->n_labels; i++) {
        struct trace_label label;
        if (!read_label(file, sample->labels[i], &label))
            continue;
        if (label.text && names_thread(label.key))
            name = label.text;
        for (size_t k = 0; !label.text && k < COUNT_OF(numbers); k++)
            if (!strcmp(label.key, numbers[k].key))
                *numbers[k].value = label.number;
    }
    return (pid == TRACE_NONE && tid == TRACE_NONE && !name) ||
           trace_thread(trace, pid, tid, name, &row->thread, error);
}

bool pprof_labels_store(const struct pprof_file *file, const Pprof__Sample *sample,
                        struct trace *trace, struct error *error)
{
    for (size_t i = 0; i < sample->n_labels; i++) {
        struct trace_label label;
        if (read_label(file, sample->labels[i], &label) && !trace_label(trace, &label, error))
            return false;
    }
    return true;
}
