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

static bool is_copy_of(const struct copied_string *copied, const struct copied_string *wanted)
{
    return copied->number == wanted->number && copied->digest == wanted->digest &&
           copied->kind == wanted->kind;
}

/* Strings are told apart by their numbers, which outlast their time in the cache. */
static bool copy_string(struct result_builder *builder, struct text *text, enum string_kind kind,
                        const char **ret)
{
    struct copied_string wanted = {text->item.owner, (uint32_t)text->item.number, .kind = kind};
    uint64_t hash = hash_mix(wanted.digest + kind, wanted.number);
    const struct copied_string *known =
        hash_table_find(&builder->copied, hash, is_copy_of, &wanted);
    if (known) {
        *ret = offset_as_pointer(known->offset);
        return true;
    }
    if (kind == STRING_DEMANGLED && !(text = name_shown(builder->engine, text)))
        return false;
    wanted.offset = append_string(builder, text_bytes(text));
    *ret = offset_as_pointer(wanted.offset);
    return !builder->strings.failed && hash_table_add(&builder->copied, hash, wanted);
}

static bool copy_strings(struct result_builder *builder, const struct frame *frame,
                         struct symlite_frame *ret)
{
    if (frame->file && !copy_string(builder, frame->file, STRING_FILE, &ret->file))
        return false;
    if (!frame->name)
        return true;
    if (!(builder->flags & SYMLITE_NO_FUNCTION) &&
        !copy_string(builder, frame->name, STRING_DEMANGLED, &ret->function))
        return false;
    return builder->flags & SYMLITE_NO_LINKAGE_NAME ||
           copy_string(builder, frame->name, STRING_LINKAGE, &ret->linkage_name);
}

bool result_add_frame(struct result_builder *builder, size_t request, const struct batch_row *row)
{
    if (builder->frame_count == UINT32_MAX ||
        !buffer_reserve(&builder->memory, sizeof(struct symlite_frame)))
        return false;
    struct symlite_frame *out = (void *)(builder->memory.data + builder->memory.size);
    const struct frame *frame = row->frame;
    *out = (struct symlite_frame){.function_offset = row->function_offset,
                                  .line = frame->line,
                                  .column = frame->column,
                                  .discriminator = frame->discriminator,
                                  .decl_line = frame->decl_line,
                                  .inlined = row->is_inlined};
    if (!copy_strings(builder, frame, out))
        return false;
    builder->memory.size += sizeof(*out);
    builder->frame_count++;
    if (row->is_inlined)
        return true;
    ranges_of(builder)[request] = (struct symlite_range){
        (uint32_t)builder->first_frame, (uint32_t)(builder->frame_count - builder->first_frame)};
    builder->first_frame = builder->frame_count;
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

bool result_repeat(struct result_builder *builder, size_t request, size_t twin, size_t failure)
{
    ranges_of(builder)[request] = ranges_of(builder)[twin];
    if (failure == NO_FAILURE)
        return true;
    struct symlite_error repeated = builder->errors.items[failure];
    repeated.request = request;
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
    hash_table_clear(&builder->copied);
    free(builder->errors.items);
}

void symlite_result_free(struct symlite_result *result)
{
    free(result);
}
