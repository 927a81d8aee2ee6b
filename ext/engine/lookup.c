#include "ext/engine/lookup.h"

#include "schema/blocks/code_block.h"
#include "schema/blocks/file_block.h"
#include "schema/names/demangle.h"

enum { MALLOC_OVERHEAD = 24 };

struct question {
    uint64_t address;
    bool with_files;
    struct answer *answer;
};

void answer_release(struct answer *answer)
{
    for (size_t i = 0; i < answer->frames.count; i++) {
        block_unpin(answer->frames.items[i].function_block);
        block_unpin(answer->frames.items[i].file_block);
    }
    answer->frames.count = 0;
}

void answer_clear(struct answer *answer)
{
    answer_release(answer);
    free(answer->frames.items);
    *answer = (struct answer){0};
}

const struct function *layer_function(struct engine *engine, const struct build *build,
                                      struct layer *layer, uint32_t number,
                                      struct block **ret_block, struct error *error)
{
    *ret_block =
        engine_block(engine, build, layer, BLOCK_FUNCTIONS, number / FUNCTIONS_PER_BLOCK, error);
    if (!*ret_block)
        return NULL;
    const struct function_block *block = (*ret_block)->decoded;
    if (number % FUNCTIONS_PER_BLOCK < block->count)
        return &block->functions[number % FUNCTIONS_PER_BLOCK];
    engine_damaged(engine, build, error);
    return NULL;
}

const struct bytes *layer_file(struct engine *engine, const struct build *build,
                               struct layer *layer, uint32_t file, struct block **ret_block,
                               struct error *error)
{
    *ret_block =
        engine_block(engine, build, layer, BLOCK_FILES, (file - 1) / FILES_PER_BLOCK, error);
    if (!*ret_block)
        return NULL;
    const struct file_block *block = (*ret_block)->decoded;
    if ((file - 1) % FILES_PER_BLOCK < block->count)
        return &block->paths[(file - 1) % FILES_PER_BLOCK];
    engine_damaged(engine, build, error);
    return NULL;
}

/* Follow the stack from the outermost function in: each call site names the next function. */
static bool resolve_stack(struct engine *engine, const struct build *build, struct layer *layer,
                          const struct code_stack *stack, const struct question *question,
                          struct error *error)
{
    struct answer *answer = question->answer;
    if (!vec_reserve(&answer->frames, stack->depth))
        return fail_nomem(error);
    uint32_t number = stack->function;
    for (uint32_t depth = stack->depth; depth--;) {
        struct frame frame = {.function_number = number};
        frame.function = layer_function(engine, build, layer, number, &frame.function_block, error);
        if (!frame.function)
            return false;
        if (stack->sites[depth] >= frame.function->site_count) {
            engine_damaged(engine, build, error);
            return false;
        }
        frame.site = &frame.function->sites[stack->sites[depth]];
        if (question->with_files && frame.site->file) {
            const struct bytes *path =
                layer_file(engine, build, layer, frame.site->file, &frame.file_block, error);
            if (!path)
                return false;
            frame.file = *path;
        }
        answer->frames.items[depth] = frame;
        number = frame.site->callee;
    }
    for (uint32_t i = 0; i < stack->depth; i++) {
        answer->frames.items[i].function_block->pins++;
        if (answer->frames.items[i].file_block)
            answer->frames.items[i].file_block->pins++;
    }
    answer->frames.count = stack->depth;
    answer->function_offset = stack->function_offset;
    answer->digest = layer->record.digest;
    return true;
}

static bool read_frames(struct engine *engine, struct build *build, void *context,
                        struct error *error)
{
    const struct question *question = context;
    question->answer->build_known = build->layer_count > 0;
    for (size_t i = 0; i < build->layer_count; i++) {
        struct layer *layer = build->layers[i];
        const struct block_entry *entries = layer->directory->blocks;
        size_t before = directory_blocks_up_to(layer->directory, BLOCK_CODE, question->address);
        if (!before)
            continue;
        struct block *block =
            engine_block(engine, build, layer, BLOCK_CODE, (uint32_t)before - 1, error);
        if (!block)
            return false;
        struct code_stack stack;
        if (code_block_find(block->decoded, question->address - entries[before - 1].key, &stack))
            return resolve_stack(engine, build, layer, &stack, question, error);
    }
    return true;
}

bool lookup(struct engine *engine, const struct build_key *key, uint64_t address, bool with_files,
            struct answer *answer, struct error *error)
{
    answer_release(answer);
    struct question question = {address, with_files, answer};
    return engine_read(engine, key, read_frames, &question, error);
}

bool lookup_in_build(struct engine *engine, struct build *build, uint64_t address, bool with_files,
                     struct answer *answer, struct error *error)
{
    answer_release(answer);
    return read_frames(
        engine, build,
        &(struct question){.address = address, .with_files = with_files, .answer = answer}, error);
}

static void charge(struct engine *engine, struct block *block, size_t size)
{
    if (block->home)
        cache_resize(&engine->cache, &block->item, block->item.size + size);
}

const struct bytes *function_demangled(struct engine *engine, struct block *block,
                                       const struct function *function)
{
    const struct function_block *names = block->decoded;
    if (!block->demangled) {
        if (!(block->demangled = calloc(names->count, sizeof(*block->demangled))))
            return NULL;
        charge(engine, block, names->count * sizeof(*block->demangled));
    }
    struct bytes *name = &block->demangled[function - names->functions];
    if (name->data)
        return name;

    char *text;
    if (demangle(function->name, DEMANGLE_FULL, &text))
        return NULL;
    *name = bytes_of_string(text ? text : function->name);
    charge(engine, block, text ? name->size + MALLOC_OVERHEAD : 0);
    return name;
}
