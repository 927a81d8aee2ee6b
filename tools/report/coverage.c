#include "tools/report/coverage.h"

#include "schema/hash.h"
#include "schema/path.h"

const char *coverage_text(struct coverage *coverage, const char *text)
{
    bool is_new;
    uint32_t number = intern_add(&coverage->text_keys, bytes_of_string(text), &is_new);
    if (!number || !is_new)
        return number ? coverage->texts.items[number - 1] : NULL;
    const char *copy = arena_copy(&coverage->arena, bytes_of_string(text));
    return copy && vec_push(&coverage->texts, copy) ? copy : NULL;
}

/* Units reach one header by different ways, such as a/../x.h and b/../x.h. */
const char *coverage_file(struct coverage *coverage, const char *path)
{
    /* A relative path is taken from a directory that none has, to see whether it climbs out. */
    static const char base[] = "/\n/";
    if (!strstr(path, "./"))
        return coverage_text(coverage, path);
    char *plain = path_join(base, path);
    if (!plain)
        return NULL;
    if (path[0] == '/')
        path = plain;
    else if (!strncmp(plain, base, strlen(base)))
        path = plain + strlen(base);
    const char *file = coverage_text(coverage, path);
    free(plain);
    return file;
}

struct covered_line *coverage_line(struct coverage *coverage, const char *file, uint32_t number)
{
    struct index *index = &coverage->line_index;
    if (!index_reserve(index))
        return NULL;
    uint32_t hash = (uint32_t)hash_mix(hash_mix(0, (uintptr_t)file), number);
    struct index_slot *slot = index_first(index, hash);
    for (; slot->number; slot = index_next(index, slot)) {
        struct covered_line *line = &coverage->lines.items[slot->number - 1];
        if (slot->hash == hash && line->file == file && line->number == number)
            return line;
    }
    if (!vec_push(&coverage->lines, (struct covered_line){.file = file, .number = number}))
        return NULL;
    index_fill(index, slot, hash, (uint32_t)coverage->lines.count);
    return &coverage->lines.items[coverage->lines.count - 1];
}

static int compare_texts(const char *a, const char *b)
{
    return a == b ? 0 : strcmp(a, b);
}

static int compare_lines(const void *left, const void *right)
{
    const struct covered_line *a = left, *b = right;
    return compare_texts(a->file, b->file) ?: COMPARE(a->number, b->number);
}

static int compare_functions(const void *left, const void *right)
{
    const struct covered_function *a = left, *b = right;
    return compare_texts(a->file, b->file)  ?: compare_texts(a->name, b->name) ?: COMPARE(a->line, b->line);
}

static int compare_doubts(const void *left, const void *right)
{
    const struct covered_function *a = left, *b = right;
    return COMPARE((uintptr_t)a->name, (uintptr_t)b->name) ?: COMPARE(a->line, b->line) ?: COMPARE(a->doubt, b->doubt) ?: compare_texts(a->file, b->file);
}

/* What is left of an inlined call may all be on lines of another file. The function's other copies
 * then say where it is. */
static void settle_files(struct coverage *coverage)
{
    enum { MAX_DOUBT = 50 };
    vec_sort(&coverage->functions, compare_doubts);
    const struct covered_function *best = NULL;
    for (size_t i = 0; i < coverage->functions.count; i++) {
        struct covered_function *function = &coverage->functions.items[i];
        if (!best || best->name != function->name || best->line != function->line)
            best = function;
        else if (function->doubt > MAX_DOUBT)
            function->file = best->file;
    }
}

void coverage_sort(struct coverage *coverage)
{
    settle_files(coverage);
    vec_sort(&coverage->lines, compare_lines);
    vec_sort(&coverage->functions, compare_functions);
    struct covered_function *functions = coverage->functions.items;
    size_t kept = 0;
    for (size_t i = 0; i < coverage->functions.count; i++) {
        if (kept && !compare_functions(&functions[kept - 1], &functions[i]))
            functions[kept - 1].entries =
                add_counts(functions[kept - 1].entries, functions[i].entries);
        else
            functions[kept++] = functions[i];
    }
    coverage->functions.count = kept;
}

void coverage_clear(struct coverage *coverage)
{
    free(coverage->lines.items);
    free(coverage->functions.items);
    free(coverage->line_index.slots);
    intern_clear(&coverage->text_keys);
    free(coverage->texts.items);
    arena_clear(&coverage->arena);
}
