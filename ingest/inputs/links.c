#include "ingest/inputs/links.h"

#include "schema/base/path.h"

/* BusyBox has some hundreds of names. */
enum { MAX_PATHS = 1024 };

static bool add_link(links *list, const char *path, const char *target)
{
    struct link link = {strdup(path), strdup(target)};
    if (link.path && link.target && vec_push(list, link))
        return true;
    free(link.path);
    free(link.target);
    return false;
}

bool links_add(links *list, const char *path, const char *target, bool is_hard)
{
    char *directory = strndup(path, is_hard ? 0 : (size_t)(basename(path) - path));
    char *resolved = directory ? path_join(directory, target) : NULL;
    bool ok =
        resolved && add_link(list, path, resolved) && (!is_hard || add_link(list, resolved, path));
    free(directory);
    free(resolved);
    return ok;
}

static int compare_links(const void *left, const void *right)
{
    const struct link *a = left, *b = right;
    return strcmp(a->target, b->target) ?: strcmp(a->path, b->path);
}

static size_t first_link_to(const links *list, const char *target)
{
    size_t low = 0;
    for (size_t high = list->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(list->items[middle].target, target) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool links_record(links *list, struct input_set *set, size_t first)
{
    vec_sort(list, compare_links);
    for (size_t i = first; i < set->inputs.count; i++) {
        struct input *input = &set->inputs.items[i];
        /* The paths grow as this goes, which follows links to links. */
        for (size_t k = 0; k < input->paths.count; k++) {
            const char *target = input->paths.items[k];
            for (size_t at = first_link_to(list, target);
                 at < list->count && !strcmp(list->items[at].target, target) &&
                 input->paths.count < MAX_PATHS;
                 at++)
                if (!strstr(list->items[at].path, "/.build-id/") &&
                    !input_add_path(input, list->items[at].path))
                    return false;
        }
    }
    return true;
}

void links_clear(links *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free(list->items[i].path);
        free(list->items[i].target);
    }
    free(list->items);
}
