#include "ext/api/result.h"

#include "schema/base/hash.h"

enum string_kind { STRING_DEMANGLED, STRING_LINKAGE, STRING_FILE };

static struct symlite_range *ranges_of(const struct result_builder *builder)
{
    return (struct symlite_range *)(builder->memory.data + sizeof(struct symlite_result));
}

bool result_start(struct result_builder *builder)
{
    size_t size =
        sizeof(struct symlite_result) + builder->request_count * sizeof(struct symlite_range);
    if (!buffer_reserve(&builder->memory,
                        size + 2 * builder->request_count * sizeof(struct symlite_frame)))
        return false;
    memset(builder->memory.data, 0, size);
    builder->memory.size = size;
    return true;
}

static const char *offset_as_pointer(size_t offset)
{
    return (const char *)(offset + 1); // NOLINT(performance-no-int-to-ptr)
}

static size_t append_string(struct result_builder *builder, struct bytes text)
{
    size_t offset = builder->strings.size;
    put_bytes(&builder->strings, text.data, text.size + 1);
    return offset;
}

static bool is_copy_of(const uint32_t *position, const struct result_builder *builder,
                       int64_t digest, uint64_t number)
{
    const struct copied_string *copied = &builder->copied.items[*position];
    return copied->number == number && copied->digest == digest;
}

/* Strings are told apart by their numbers, so one that was seen before is not even read. */
static bool copy_string(struct result_builder *builder, int64_t digest, const struct frame *frame,
                        enum string_kind kind, const char **ret)
{
    uint64_t number =
        (uint64_t)kind << 32 | (kind == STRING_FILE ? frame->site->file : frame->function_number);
    uint64_t hash = hash_mix((uint64_t)digest, number);
    const uint32_t *known =
        hash_table_find(&builder->copied_index, hash, is_copy_of, builder, digest, number);
    if (known) {
        *ret = offset_as_pointer(builder->copied.items[*known].offset);
        return true;
    }
    struct bytes text = kind == STRING_FILE ? frame->file : function_name(frame->function);
    if (kind == STRING_DEMANGLED) {
        const struct bytes *name =
            function_demangled(builder->engine, frame->function_block, frame->function);
        if (!name)
            return false;
        text = *name;
    }
    struct copied_string copied = {digest, number, append_string(builder, text)};
    if (!vec_push(&builder->copied, copied))
        return false;
    if (!hash_table_add(&builder->copied_index, hash, (uint32_t)builder->copied.count - 1))
        return false;
    *ret = offset_as_pointer(copied.offset);
    return !builder->strings.failed;
}

static bool copy_strings(struct result_builder *builder, int64_t digest, const struct frame *frame,
                         struct symlite_frame *ret)
{
    bool named = frame->function->name_size;
    return (!named || builder->flags & SYMLITE_NO_FUNCTION ||
            copy_string(builder, digest, frame, STRING_DEMANGLED, &ret->function)) &&
           (!named || builder->flags & SYMLITE_NO_LINKAGE_NAME ||
            copy_string(builder, digest, frame, STRING_LINKAGE, &ret->linkage_name)) &&
           (!frame->file.size || copy_string(builder, digest, frame, STRING_FILE, &ret->file));
}

bool result_add_frames(struct result_builder *builder, size_t request, const struct answer *answer)
{
    size_t count = answer->frames.count;
    if (count > UINT32_MAX - builder->frame_count ||
        !buffer_reserve(&builder->memory, count * sizeof(struct symlite_frame)))
        return false;
    struct symlite_frame *out = (void *)(builder->memory.data + builder->memory.size);
    for (size_t i = 0; i < count; i++) {
        const struct frame *frame = &answer->frames.items[i];
        out[i] = (struct symlite_frame){
            .function_offset = i + 1 == count ? answer->function_offset : 0,
            .line = frame->site->line,
            .column = frame->site->column,
            .discriminator = frame->site->discriminator,
            .decl_line = frame->function->decl_line,
            .inlined = i + 1 < count,
        };
        if (!copy_strings(builder, answer->digest, frame, &out[i]))
            return false;
    }
    ranges_of(builder)[request] =
        (struct symlite_range){(uint32_t)builder->frame_count, (uint32_t)count};
    builder->memory.size += count * sizeof(struct symlite_frame);
    builder->frame_count += count;
    return true;
}

static const struct symlite_error *last_error(const struct result_builder *builder)
{
    return builder->errors.count && builder->errors.items
               ? &builder->errors.items[builder->errors.count - 1]
               : NULL;
}

bool result_add_error(struct result_builder *builder, size_t request, const struct error *error)
{
    /* The requests of one build come together, and mostly fail alike. */
    const struct symlite_error *last = last_error(builder);
    struct symlite_error added = {request, status_of(error->fault), last ? last->message : NULL};
    if (!added.message ||
        strcmp((char *)builder->strings.data + (uintptr_t)added.message - 1, error->message) != 0)
        added.message = offset_as_pointer(append_string(builder, bytes_of_string(error->message)));
    return !builder->strings.failed && vec_push(&builder->errors, added);
}

bool result_repeat(struct result_builder *builder, size_t request, size_t twin)
{
    ranges_of(builder)[request] = ranges_of(builder)[twin];
    const struct symlite_error *last = last_error(builder);
    if (!last || last->request != twin)
        return true;
    struct symlite_error repeated = {request, last->status, last->message};
    return vec_push(&builder->errors, repeated);
}

static int compare_errors(const void *a, const void *b)
{
    return COMPARE(((const struct symlite_error *)a)->request,
                   ((const struct symlite_error *)b)->request);
}

static void rebase_string(const char **pointer, const char *strings_start)
{
    if (*pointer)
        *pointer = strings_start + (uintptr_t)*pointer - 1;
}

bool result_finish(struct result_builder *builder, struct symlite_result **ret)
{
    struct buffer *memory = &builder->memory;
    size_t errors_size = builder->errors.count * sizeof(struct symlite_error);
    size_t size = memory->size + errors_size + builder->strings.size;
    uint8_t *exact = realloc(memory->data, size);
    if (!exact)
        return false;
    memory->data = exact;
    memory->capacity = size;
    vec_sort(&builder->errors, compare_errors);
    put_bytes(memory, builder->errors.items, errors_size);
    put_bytes(memory, builder->strings.data, builder->strings.size);

    struct symlite_frame *frames = (void *)(ranges_of(builder) + builder->request_count);
    struct symlite_error *errors = (void *)(frames + builder->frame_count);
    const char *text = (const char *)(errors + builder->errors.count);
    for (size_t i = 0; i < builder->frame_count; i++) {
        rebase_string(&frames[i].function, text);
        rebase_string(&frames[i].linkage_name, text);
        rebase_string(&frames[i].file, text);
    }
    for (size_t i = 0; i < builder->errors.count; i++)
        rebase_string(&errors[i].message, text);
    *ret = (struct symlite_result *)memory->data;
    **ret = (struct symlite_result){ranges_of(builder),
                                    builder->request_count,
                                    frames,
                                    builder->frame_count,
                                    errors,
                                    builder->errors.count,
                                    text,
                                    builder->strings.size};
    *memory = (struct buffer){0};
    return true;
}

void result_builder_clear(struct result_builder *builder)
{
    free(builder->memory.data);
    free(builder->strings.data);
    free(builder->copied.items);
    hash_table_clear(&builder->copied_index);
    free(builder->errors.items);
}

void symlite_result_free(struct symlite_result *result)
{
    free(result);
}
