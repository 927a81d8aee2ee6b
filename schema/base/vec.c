#include "schema/base/vec.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

bool vec_grow(void *items, size_t *capacity, size_t needed, size_t item_size)
{
    size_t wanted = MAX(needed, *capacity + *capacity / 2 + 16);
    void *memory;
    memcpy(&memory, items, sizeof(memory));
    if (wanted > PTRDIFF_MAX / item_size || !(memory = realloc(memory, wanted * item_size)))
        return false;
    memcpy(items, &memory, sizeof(memory));
    *capacity = wanted;
    return true;
}

bool strings_add(strings *list, const char *format, ...)
{
    if (!vec_reserve(list, list->count + 1))
        return false;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&list->items[list->count], format, arguments);
    va_end(arguments);
    list->count += length >= 0;
    return length >= 0;
}

static int compare_strings(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void strings_sort(strings *list)
{
    vec_sort(list, compare_strings);
}

void strings_clear(strings *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (strings){0};
}

void strings_sort_unique(strings *list)
{
    strings_sort(list);
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        if (kept && !strcmp(list->items[kept - 1], list->items[i]))
            free(list->items[i]);
        else
            list->items[kept++] = list->items[i];
    }
    list->count = kept;
}

bool strings_share(const strings *a, const strings *b)
{
    for (size_t i = 0; i < a->count; i++)
        for (size_t k = 0; k < b->count; k++)
            if (!strcmp(a->items[i], b->items[k]))
                return true;
    return false;
}
