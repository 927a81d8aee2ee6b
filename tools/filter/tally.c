#include "tools/filter/tally.h"

#include "tools/filter/words.h"
#include "tools/text.h"

enum { MAX_SENTENCES = 1000, MAX_CANDIDATES = 8 };

/* The count of frames goes where the sentence has this, which no module's name has by then. */
#define COUNT_MARK "\n"

static void put_sentence(struct buffer *out, const struct sighting *frame,
                         const struct build_id *candidates, size_t count)
{
    char hex[BUILD_ID_HEX_SIZE];
    if (frame->id.size)
        put_format(out, "missing build %s ", build_id_format(&frame->id, hex));
    else
        put_text(out, count > 1 ? "ambiguous: "
                      : count   ? "wrong build for "
                                : "missing build for ");
    put_format(out, "%.*s", (int)MIN(frame->module.size, MAX_NAME), frame->module.data);
    if (frame->kind && frame->release[0])
        put_format(out, " of Linux %s", frame->release);
    put_text(out, COUNT_MARK);
    if (frame->id.size)
        return;
    put_text(out, count ? ": " : ": it has no id, and the archive has no such file");
    for (size_t i = 0; i < MIN(count, MAX_CANDIDATES); i++)
        put_format(out, "%s%s", i ? ", " : "", build_id_format(&candidates[i], hex));
    if (count > MAX_CANDIDATES)
        put_format(out, " and %zu more", count - MAX_CANDIDATES);
    if (count)
        put_text(out, count > 1 ? " have that name"
                                : " does not have the log's functions at those places");
    put_text(out, count > 1 ? "; give "
                  : count   ? "; ingest the right one, or give "
                            : "; ingest it, or give ");
    put_text(out, frame->kind == MODULE_KERNEL ? "--kernel BUILD" : "--module PATH=BUILD");
}

/* Frees the sentence. */
static void add(struct tally *tally, struct buffer sentence)
{
    uint32_t number = 0;
    bool is_new;
    if (tally->frames.count == MAX_SENTENCES) {
        for (uint32_t i = 1; i <= MAX_SENTENCES && !number; i++)
            number = bytes_equal(intern_key(&tally->sentences, i), buffer_bytes(&sentence)) ? i : 0;
    } else if (!sentence.failed && vec_reserve(&tally->frames, tally->frames.count + 1) &&
               (number = intern_add(&tally->sentences, buffer_bytes(&sentence), &is_new)) &&
               is_new) {
        tally->frames.items[tally->frames.count++] = 0;
    }
    ++*(number ? &tally->frames.items[number - 1] : &tally->unlisted);
    free(sentence.data);
}

void tally_frame(struct tally *tally, const struct sighting *frame,
                 const struct build_id *candidates, size_t count)
{
    struct buffer sentence = {0};
    put_sentence(&sentence, frame, candidates, count);
    add(tally, sentence);
}

void tally_namesakes(struct tally *tally, const struct sighting *frame)
{
    struct buffer sentence = {0};
    put_format(&sentence, "ambiguous: %.*s" COUNT_MARK ": %.*s has several functions of that name",
               (int)MIN(frame->function.size, MAX_NAME), frame->function.data,
               (int)MIN(frame->module.size, MAX_NAME), frame->module.data);
    add(tally, sentence);
}

bool tally_summary(const struct tally *tally, strings *ret)
{
    for (uint32_t i = 0; i < tally->frames.count; i++) {
        struct bytes rest = intern_key(&tally->sentences, i + 1), head = rest;
        unsigned long long frames = tally->frames.items[i];
        take_through(&rest, COUNT_MARK, &head);
        if (!strings_add(ret, "%.*s (%llu frame%s)%.*s", (int)head.size, head.data, frames,
                         plural(frames), (int)rest.size, rest.data))
            return false;
    }
    return !tally->unlisted || strings_add(ret, "and %llu frames in other modules",
                                           (unsigned long long)tally->unlisted);
}

void tally_clear(struct tally *tally)
{
    intern_clear(&tally->sentences);
    free(tally->frames.items);
}
