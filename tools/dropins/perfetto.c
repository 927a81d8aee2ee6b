/* Perfetto's batch ABI on top of symlite_symbolize(). */
#include "tools/dropins/perfetto.h"

#include "schema/base/hash.h"
#include "schema/base/hash_table.h"
#include "schema/base/vec.h"
#include "tools/dropins/resolver.h"

static const char invalid[] = "<invalid>";

/* One of a batch's distinct paths. */
struct module {
    struct bytes path;
    struct symlite_build_id id; /* empty if it failed */
    size_t message;             /* then, the offset of why */
};

struct batch {
    uint32_t count;
    VEC(struct module) modules;
    hash_index module_index;
    uint32_t *module_of; /* each request's */
    struct buffer messages;
    struct symlite_result *answers;
};

LlvmSymbolizer *LlvmSymbolizer_Create(void)
{
    return (LlvmSymbolizer *)resolver_create();
}

void LlvmSymbolizer_Destroy(LlvmSymbolizer *symbolizer)
{
    resolver_destroy((struct resolver *)symbolizer);
}

static bool add_module(struct batch *batch, struct resolver *resolver, struct bytes path)
{
    char *text = strndup((const char *)path.data, path.size);
    if (!text)
        return false;
    struct module module = {path, .message = batch->messages.size};
    struct error error;
    if (*text ? !resolver_find(resolver, text, &module.id, &error)
              : !fail(&error, FAULT_INVALID, "the request has no binary path")) {
        module.id.size = 0;
        put_bytes(&batch->messages, error.message, strlen(error.message) + 1);
    }
    free(text);
    return !batch->messages.failed && vec_push(&batch->modules, module);
}

static bool has_path(const uint32_t *position, const struct batch *batch, struct bytes path)
{
    return bytes_equal(batch->modules.items[*position].path, path);
}

static bool find_module(struct batch *batch, struct resolver *resolver,
                        const SymbolizationRequest *request, uint32_t *ret)
{
    const char *text = request->binary_path ?: "";
    struct bytes path = {(const uint8_t *)text, strnlen(text, request->binary_path_len)};
    uint64_t hash = hash64(path.data, path.size, 0);
    const uint32_t *known = hash_table_find(&batch->module_index, hash, has_path, batch, path);
    if (known) {
        *ret = *known;
        return true;
    }
    *ret = (uint32_t)batch->modules.count;
    if (!add_module(batch, resolver, path))
        return false;
    return hash_table_add(&batch->module_index, hash, *ret) != NULL;
}

static bool ask(struct batch *batch, struct resolver *resolver,
                const SymbolizationRequest *requests)
{
    struct symlite_request *asked = array_create(batch->count, sizeof(*asked));
    bool ok = asked && (batch->module_of = array_create(batch->count, sizeof(*batch->module_of)));
    for (uint32_t i = 0; ok && i < batch->count; i++) {
        if (i && requests[i].binary_path == requests[i - 1].binary_path &&
            requests[i].binary_path_len == requests[i - 1].binary_path_len)
            batch->module_of[i] = batch->module_of[i - 1];
        else
            ok = find_module(batch, resolver, &requests[i], &batch->module_of[i]);
    }
    /* A module that failed has no id, so its requests fail too, each in its place. */
    for (uint32_t i = 0; ok && i < batch->count; i++) {
        const struct symlite_build_id *id = &batch->modules.items[batch->module_of[i]].id;
        asked[i] =
            (struct symlite_request){id->size ? id->data : NULL, id->size, requests[i].address};
    }
    ok = ok && !symlite_symbolize(resolver_handle(resolver), asked, batch->count,
                                  SYMLITE_NO_LINKAGE_NAME, &batch->answers);
    free(asked);
    return ok;
}

/* `text` starts with the answers' strings, which `invalid` and the modules' messages follow. */
static void fill(const struct batch *batch, const char *text, BatchSymbolizationResult *ret)
{
    const struct symlite_result *answers = batch->answers;
    const char *unknown = text + answers->strings_size, *messages = unknown + sizeof(invalid);
    for (uint32_t i = 0; i < batch->count; i++) {
        ret->ranges[i] = (SymbolizationResultRange){ret->total_frames, 0};
        const struct symlite_error *error = &answers->errors[ret->num_errors];
        if (ret->num_errors < answers->error_count && error->request == i) {
            const struct module *module = &batch->modules.items[batch->module_of[i]];
            ret->errors[ret->num_errors++] =
                (SymbolizationError){i, module->id.size ? text + (error->message - answers->strings)
                                                        : messages + module->message};
            continue;
        }
        LlvmSymbolizedFrame *out = &ret->frames[ret->total_frames];
        out[0] = (LlvmSymbolizedFrame){unknown, unknown, 0};
        const struct symlite_frame *in = &answers->frames[answers->ranges[i].offset];
        for (uint32_t k = 0; k < answers->ranges[i].count; k++)
            out[k] = (LlvmSymbolizedFrame){
                in[k].function ? text + (in[k].function - answers->strings) : unknown,
                in[k].file ? text + (in[k].file - answers->strings) : unknown, in[k].line};
        ret->total_frames += ret->ranges[i].num_frames = MAX(answers->ranges[i].count, 1);
    }
}

static BatchSymbolizationResult lay_out(const struct batch *batch)
{
    const struct symlite_result *answers = batch->answers;
    uint64_t frames = 0;
    for (uint32_t i = 0; i < batch->count; i++)
        frames += MAX(answers->ranges[i].count, 1);
    frames -= answers->error_count;
    BatchSymbolizationResult result = {0};
    if (frames > UINT32_MAX)
        return result;
    result.ranges = malloc(batch->count * sizeof(*result.ranges) + frames * sizeof(*result.frames) +
                           answers->error_count * sizeof(*result.errors) + answers->strings_size +
                           sizeof(invalid) + batch->messages.size);
    if (!result.ranges)
        return result;
    result.num_ranges = batch->count;
    result.frames = (LlvmSymbolizedFrame *)(result.ranges + batch->count);
    result.errors = (SymbolizationError *)(result.frames + frames);
    char *text = (char *)(result.errors + answers->error_count);
    char *rest =
        mempcpy(mempcpy(text, answers->strings, answers->strings_size), invalid, sizeof(invalid));
    if (batch->messages.size)
        memcpy(rest, batch->messages.data, batch->messages.size);
    fill(batch, text, &result);
    return result;
}

static void batch_reset(struct batch *batch)
{
    symlite_result_free(batch->answers);
    free(batch->modules.items);
    hash_table_clear(&batch->module_index);
    free(batch->module_of);
    free(batch->messages.data);
    *batch = (struct batch){.count = batch->count};
}

BatchSymbolizationResult LlvmSymbolizer_Symbolize(LlvmSymbolizer *symbolizer,
                                                  const SymbolizationRequest *requests,
                                                  uint32_t count)
{
    struct resolver *resolver = (struct resolver *)symbolizer;
    struct batch batch = {.count = count};
    bool ok = resolver && requests && count && ask(&batch, resolver, requests);
    if (ok && resolver_repair(resolver, batch.answers)) {
        batch_reset(&batch);
        ok = ask(&batch, resolver, requests);
    }
    BatchSymbolizationResult result = ok ? lay_out(&batch) : (BatchSymbolizationResult){0};
    batch_reset(&batch);
    return result;
}

void LlvmSymbolizer_FreeBatchSymbolizationResult(BatchSymbolizationResult result)
{
    free(result.ranges);
}
