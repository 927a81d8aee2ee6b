#include "tools/import/trace_builds.h"

#include <inttypes.h>
#include <stdio.h>

#include "ext/query/addresses.h"
#include "ext/query/parts.h"
#include "ext/query/sampled_stacks.h"
#include "ext/query/status.h"
#include "tools/builds/apk.h"
#include "tools/builds/choose.h"
#include "tools/builds/names.h"

/* Enough to tell builds apart. */
enum { MAX_NAMES_COMPARED = 4096 };

static struct engine *engine_of(void *finder)
{
    return ((struct finder *)finder)->handle->engine;
}

static bool from_offset(void *context, const struct build_id *id, const struct file_mapping *range,
                        uint64_t offset, bool *ret_known, uint64_t *ret, struct error *error)
{
    struct build_key key = build_key_of(id);
    struct mapped_address found = {0};
    bool ok = address_from_mapping(engine_of(context), &key, range, offset, &found, error);
    *ret_known = found.known;
    *ret = found.address;
    return ok;
}

struct named_module_frames {
    struct finder *finder;
    const struct module_clues *clues;
    const named_offsets *names;
};

/* Code of which the build knows nothing is no evidence either way. */
static bool judge_name(const struct named_module_frames *module, const struct build_id *id,
                       const struct named_offset *named, enum verdict *ret, struct error *error)
{
    struct symlite_request request = {id->data, id->size, 0};
    bool is_known;
    if (!from_offset(module->finder, id, &module->clues->range, named->file_offset, &is_known,
                     &request.address, error))
        return false;
    *ret = VERDICT_DISAGREES;
    if (!is_known)
        return true;
    struct symlite_result *result;
    if (!succeeded(symlite_symbolize(module->finder->handle, &request, 1, 0, &result), error))
        return false;
    if (!result->frame_count)
        *ret = VERDICT_SILENT;
    for (size_t i = 0; i < result->frame_count; i++)
        if (names_agree(named->function, result->frames[i].function,
                        result->frames[i].linkage_name))
            *ret = VERDICT_AGREES;
    symlite_result_free(result);
    return true;
}

static bool judge_names(void *context, struct finder *source, const struct build_id *id,
                        bool has_its_path, enum verdict *ret, uint64_t *ret_answer,
                        struct error *error)
{
    struct named_module_frames *module = context;
    module->finder = source;
    *ret = VERDICT_SILENT;
    *ret_answer = 0;
    for (size_t i = 0; i < MIN(module->names->count, MAX_NAMES_COMPARED); i++) {
        const struct named_offset *named = &module->names->items[i];
        enum verdict verdict;
        if (!judge_name(module, id, named, &verdict, error))
            return false;
        if (verdict == VERDICT_DISAGREES) {
            *ret = verdict;
            break;
        }
        if (verdict == VERDICT_AGREES &&
            (has_its_path || !is_in_every_program(bytes_of_string(named->function))))
            *ret = verdict;
    }
    return true;
}

static bool choose(void *context, const struct module_clues *clues, const named_offsets *names,
                   bool has_frames, struct build_choice *ret, struct error *error)
{
    if (!has_frames)
        return finder_choose_idle(context, clues, ret, error);
    struct named_module_frames module = {context, clues, names};
    struct frame_judge judge = {judge_names, &module, .has_names = true,
                                .written = clues->recorder->modified};
    return finder_choose(context, clues, names->count ? &judge : NULL, ret, error);
}

static bool from_name(void *context, const struct build_id *id, const char *name, bool *ret_known,
                      uint64_t *ret, struct error *error)
{
    struct build_key key = build_key_of(id);
    struct maybe_address found = {0};
    bool ok = address_from_name(engine_of(context), &key, bytes_of_string(name), &found, error);
    *ret_known = found.known;
    *ret = found.address;
    return ok;
}

static bool segments(void *context, const struct build_id *id, segment_list *ret,
                     bool *ret_true_offsets, struct error *error)
{
    return query_segments(engine_of(context), id, ret, ret_true_offsets, error);
}

static bool symbol_at(void *context, const struct build_id *id, uint64_t address,
                      char ret[SYMBOL_START_SIZE], struct error *error)
{
    struct finder *finder = context;
    struct symlite_request request = {id->data, id->size, address};
    struct symlite_result *result;
    if (!succeeded(symlite_symbolize(finder->handle, &request, 1, SYMLITE_NO_FUNCTION, &result),
                   error))
        return false;
    const char *name =
        result->frame_count ? result->frames[result->frame_count - 1].linkage_name : NULL;
    snprintf(ret, SYMBOL_START_SIZE, "%s", name ?: "");
    bool ok = !result->error_count || result->errors->status == SYMLITE_UNKNOWN_BUILD;
    if (!ok)
        error_set(error, (enum fault)result->errors->status, "%s", result->errors->message);
    symlite_result_free(result);
    return ok;
}

static bool unwind_stack(void *context, const struct sampled_stack *stack, enum stack_end *ret,
                         struct error *error)
{
    return unwind_sampled_stack(engine_of(context), stack, ret, error);
}

static bool name_kernel_code(void *context, const struct module_clues *clues, const char *symbol,
                             uint64_t distance, const char **ret, struct error *error)
{
    struct finder *finder = context;
    return machine_name_kernel_code(&finder->machine, clues, symbol, distance, ret, error);
}

static bool find_jit_map(void *context, const struct jit_process *process, char ret[PATH_MAX])
{
    struct finder *finder = context;
    if (machine_find_jit_map(&finder->machine, process, ret))
        return true;
    snprintf(ret, PATH_MAX, "/tmp/perf-%" PRId64 ".map", process->pid);
    return finder->trusts_paths;
}

static bool find_in_apk(void *context, const struct module_clues *clues, struct zip_member *ret,
                        struct build_id *ret_id, struct error *error)
{
    return apk_find_library(context, clues, ret, ret_id, error);
}

struct trace_builds builds_of(struct finder *finder)
{
    return (struct trace_builds){finder,       choose,     from_offset,      from_name,
                                 segments,     symbol_at,  name_kernel_code, find_jit_map,
                                 unwind_stack, find_in_apk};
}

bool attach_builds(sqlite3 *db, struct finder *finder, struct engine **ret, struct error *error)
{
    return connection_add_functions(db, ret, error) && finder_share(finder, *ret, error);
}
