#include "tools/report/coverage.h"

#include "schema/base/path.h"

/* Units reach one header by different ways, such as a/../x.h and b/../x.h. */
const char *coverage_file(struct coverage *coverage, const char *path)
{
    /* A relative path is taken from a directory that none has, to see whether it climbs out. */
    static const char base[] = "/\n/";
    if (!strstr(path, "./"))
        return text_pool_keep(&coverage->texts, path);
    char *plain = path_join(base, path);
    if (!plain)
        return NULL;
    if (path[0] == '/')
        path = plain;
    else if (!strncmp(plain, base, strlen(base)))
        path = plain + strlen(base);
    const char *file = text_pool_keep(&coverage->texts, path);
    free(plain);
    return file;
}

struct covered_line *coverage_line(struct coverage *coverage, const char *file, uint32_t number)
{
    const uint64_t key[] = {(uintptr_t)file, number};
    bool is_new;
    uint32_t found = intern_words(&coverage->line_keys, key, COUNT_OF(key), NULL, &is_new);
    struct covered_line line = {.file = file, .number = number};
    return found && (!is_new || vec_push(&coverage->lines, line))
               ? &coverage->lines.items[found - 1]
               : NULL;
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
static void choose_function_files(struct coverage *coverage)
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
    choose_function_files(coverage);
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
    intern_clear(&coverage->line_keys);
    text_pool_clear(&coverage->texts);
}
