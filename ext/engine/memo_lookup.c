#include "ext/engine/memo_lookup.h"

#include "schema/names/demangle.h"

struct question {
    uint64_t address;
    unsigned wanted;
    struct recalled *recalled;
};

static bool store_text(struct memo *memo, struct memo_key key, struct bytes text,
                       struct memo_text *ret)
{
    struct buffer repaired = {0};
    if (!is_ascii(text)) {
        put_valid_utf8(&repaired, text.data);
        text = buffer_bytes(&repaired);
    }
    memo_ref entry = repaired.failed ? 0 : memo_allocate(memo, sizeof(struct memo_name));
    *ret = (struct memo_text){entry ? memo_allocate(memo, text.size + 1) : 0, (uint32_t)text.size};
    if (ret->at) {
        *(struct memo_name *)memo_at(memo, entry) = (struct memo_name){key, *ret};
        *(char *)mempcpy(memo_at(memo, ret->at), text.data, text.size) = 0;
    }
    free(repaired.data);
    return ret->at && memo_enter(memo, &memo->names, entry);
}

static bool keep_text(struct memo *memo, const struct answer *answer, const struct frame *frame,
                      enum wanted_texts which, struct memo_text *ret)
{
    struct bytes text = which == WANT_FILE ? frame->file : function_name(frame->function);
    if (!text.size)
        return true;
    struct memo_key key = {(uint64_t)answer->digest,
                           (uint64_t)which << 32 |
                               (which == WANT_FILE ? frame->site->file : frame->function_number)};
    const struct memo_name *known = memo_find(memo, &memo->names, key);
    if (known) {
        *ret = known->text;
        return true;
    }
    char *demangled = NULL;
    bool ok =
        (which != WANT_FUNCTION || !demangle(frame->function->name, DEMANGLE_FULL, &demangled)) &&
        store_text(memo, key, demangled ? bytes_of_string(demangled) : text, ret);
    free(demangled);
    return ok;
}

/* NULL when memory runs out. */
static const struct memo_answer *remember(struct memo *memo, struct memo_key key, unsigned wanted,
                                          const struct answer *answer)
{
    uint32_t count = (uint32_t)answer->frames.count;
    memo_ref entry =
        memo_allocate(memo, sizeof(struct memo_answer) + count * sizeof(struct memo_frame));
    if (!entry)
        return NULL;
    struct memo_answer *kept = memo_at(memo, entry);
    *kept = (struct memo_answer){key, answer->function_offset, count,
                                 count && answer->frames.items[count - 1].function->name_size};
    for (uint32_t i = 0; i < count; i++) {
        const struct frame *frame = &answer->frames.items[i];
        const struct site *site = frame->site;
        struct memo_frame *out = &kept->frames[i];
        *out = (struct memo_frame){
            .line = site->line,
            site->column,
            frame->function->decl_line,
            site->file || site->line ? MIN(site->discriminator, UINT32_MAX - 1) + 1 : 0};
        if ((wanted & WANT_FUNCTION &&
             !keep_text(memo, answer, frame, WANT_FUNCTION, &out->function)) ||
            (wanted & WANT_LINKAGE_NAME &&
             !keep_text(memo, answer, frame, WANT_LINKAGE_NAME, &out->linkage_name)) ||
            !keep_text(memo, answer, frame, WANT_FILE, &out->file))
            return NULL;
    }
    return memo_enter(memo, &memo->answers, entry) ? kept : NULL;
}

static bool read_answer(struct engine *engine, struct build *build, void *context,
                        struct error *error)
{
    const struct question *question = context;
    struct recalled *recalled = question->recalled;
    if (!build->layer_count)
        return true;
    if (engine->memo && memo_is_full(engine->memo))
        engine_forget(engine);
    struct memo *memo = engine->memo ?: (engine->memo = memo_create());
    if (!memo)
        return fail_nomem(error);
    if (recalled->memo != memo) {
        memo_unref(recalled->memo);
        recalled->memo = memo;
        memo->references++;
    }
    struct memo_key key = {build->signature + question->wanted, question->address};
    if ((recalled->answer = memo_find(memo, &memo->answers, key)))
        return true;
    if (!lookup_in_build(engine, build, question->address, question->wanted & WANT_FILE,
                         &recalled->scratch, error))
        return false;
    size_t size = memo->size;
    recalled->answer = remember(memo, key, question->wanted, &recalled->scratch);
    engine->cache.size += memo->size - size;
    answer_release(&recalled->scratch);
    return recalled->answer || fail_nomem(error);
}

bool recall(struct engine *engine, const struct build_key *key, uint64_t address, unsigned wanted,
            struct recalled *recalled, struct error *error)
{
    recalled->answer = NULL;
    return engine_read(engine, key, read_answer, &(struct question){address, wanted, recalled},
                       error);
}

void recalled_clear(struct recalled *recalled)
{
    memo_unref(recalled->memo);
    answer_clear(&recalled->scratch);
    *recalled = (struct recalled){0};
}
