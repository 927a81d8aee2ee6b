#include "tools/filter/summary.h"

#include "tools/output/text.h"

enum { MAX_ENTRIES = 1000 };

/* 0 if the key is not there, and cannot be added. */
static uint32_t number_of(struct summary *summary, struct bytes key, bool *ret_is_new)
{
    *ret_is_new = false;
    if (summary->entries.count < MAX_ENTRIES)
        return vec_reserve(&summary->entries, summary->entries.count + 1)
                   ? intern_add(&summary->keys, key, ret_is_new)
                   : 0;
    for (uint32_t i = 1; i <= MAX_ENTRIES; i++)
        if (bytes_equal(intern_key(&summary->keys, i), key))
            return i;
    return 0;
}

static char *copy_name(struct bytes name)
{
    return name.size ? strndup((const char *)name.data, MIN(name.size, MAX_NAME)) : NULL;
}

/* Of one module's doubts, the weightiest is told. */
static void add(struct summary *summary, struct summary_entry entry, struct bytes path,
                struct bytes function)
{
    struct buffer key = {0};
    char hex[BUILD_ID_HEX_SIZE];
    put_format(&key, "%s %d %s %.*s\n", build_id_format(&entry.id, hex), entry.kind, entry.release,
               (int)MIN(path.size, MAX_NAME), path.data);
    put_bytes(&key, function.data, MIN(function.size, MAX_NAME));
    bool is_new = false;
    uint32_t number = key.failed ? 0 : number_of(summary, buffer_bytes(&key), &is_new);
    free(key.data);
    if (is_new) {
        entry.path = copy_name(path);
        entry.function = copy_name(function);
        summary->entries.items[summary->entries.count++] = entry;
    }
    if (!number) {
        summary->unlisted++;
        return;
    }
    struct summary_entry *known = &summary->entries.items[number - 1];
    known->frames++;
    known->doubt = MAX(known->doubt, entry.doubt);
}

void summary_count_frame(struct summary *summary, const struct module_clues *clues,
                         enum doubt doubt)
{
    struct summary_entry entry = {.doubt = doubt, .kind = clues->kind, .id = clues->id};
    if (clues->recorder)
        memcpy(entry.release, clues->recorder->release, sizeof(entry.release));
    add(summary, entry, bytes_of_string(clues->path), bytes_of_string(""));
}

void summary_count_namesakes(struct summary *summary, const struct log_frame *frame)
{
    add(summary, (struct summary_entry){0}, frame->module, frame->function);
}

static void put_sentence(const struct summary_entry *entry, struct finder *finder,
                         struct buffer *out)
{
    const char *path = entry->path ?: "";
    char count[64], detail[MACHINE_TEXT_SIZE + 96], hex[BUILD_ID_HEX_SIZE];
    snprintf(count, sizeof(count), " (%llu frame%s)", (unsigned long long)entry->frames,
             plural(entry->frames));
    snprintf(detail, sizeof(detail), "%s%s%s", entry->release[0] ? " of Linux " : "",
             entry->release, count);
    struct recorder recorder = {0};
    memcpy(recorder.release, entry->release, sizeof(recorder.release));
    struct module_clues clues = {entry->kind, path, .recorder = &recorder};
    if (entry->function)
        put_format(out, "ambiguous: %s%s: %s has several functions of that name", entry->function,
                   count, path);
    else if (entry->id.size)
        put_format(out, "missing build %s %s%s", build_id_format(&entry->id, hex), path, detail);
    else
        advice_put(finder, &clues, entry->doubt, detail, "give", out);
}

bool summary_lines(const struct summary *summary, struct finder *finder, strings *ret)
{
    for (size_t i = 0; i < summary->entries.count; i++) {
        struct buffer sentence = {0};
        put_sentence(&summary->entries.items[i], finder, &sentence);
        bool ok = !sentence.failed && strings_add(ret, "%.*s", (int)sentence.size, sentence.data);
        free(sentence.data);
        if (!ok)
            return false;
    }
    return !summary->unlisted || strings_add(ret, "and %llu frames in other modules",
                                             (unsigned long long)summary->unlisted);
}

void summary_clear(struct summary *summary)
{
    for (size_t i = 0; i < summary->entries.count; i++) {
        free(summary->entries.items[i].path);
        free(summary->entries.items[i].function);
    }
    intern_clear(&summary->keys);
    free(summary->entries.items);
}
