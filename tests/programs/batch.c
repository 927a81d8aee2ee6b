/* batch ARCHIVE FLAGS [ID ADDRESS]...: print one batch's answers, a line for each frame or error.
 * An ID of "raw:HEX" is passed as bytes. A second thread asks the same of a handle of its own. */
#include <assert.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ext/include/symlite.h"

static const char *archive;
static struct symlite_request requests[4096];
static size_t count;
static uint32_t flags;

static const char *checked(const struct symlite_result *result, const char *text)
{
    assert(!text || (text >= result->strings &&
                     text + strlen(text) < result->strings + result->strings_size));
    return text ? text : "None";
}

static void print_result(FILE *out, struct symlite_result *result)
{
    const void *parts[] = {result->ranges, result->frames, result->errors,
                           result->strings + result->strings_size};
    for (size_t i = 0; i < 4; i++)
        assert((uintptr_t)parts[i] - (uintptr_t)result <= malloc_usable_size(result));
    assert(result->range_count == count);
    for (size_t i = 0; i < count; i++) {
        struct symlite_range range = result->ranges[i];
        assert(range.offset + range.count <= result->frame_count);
        for (uint32_t k = 0; k < range.count; k++) {
            const struct symlite_frame *f = &result->frames[range.offset + k];
            fprintf(out, "frame\t%zu\t%s\t%s\t%u\t%s\t%u\t%u\t%u\t%u\t%llu\n", i,
                    checked(result, f->function), checked(result, f->file), f->line,
                    checked(result, f->linkage_name), f->column, f->discriminator, f->decl_line,
                    f->inlined, (unsigned long long)f->function_offset);
        }
    }
    for (const struct symlite_error *e = result->errors; e < result->errors + result->error_count;
         e++)
        fprintf(out, "error\t%zu\t%d\t%s\n", e->request, e->status, checked(result, e->message));
}

/* Gives the text of the answers, which are read after their handle has gone. */
static void *answer(void *options)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    struct symlite *handle = NULL;
    struct symlite_result *result = NULL;
    enum symlite_status status = symlite_open(archive, options, &handle);
    for (int round = 0; !status && round < 3; round++) {
        symlite_result_free(result);
        result = NULL;
        status = symlite_symbolize(handle, requests, count, flags, &result);
    }
    symlite_close(handle);
    if (status)
        fprintf(out, "failed\t%d\t%s\n", status, symlite_error_message());
    else
        print_result(out, result);
    symlite_result_free(result);
    fclose(out);
    return text;
}

int main(int argc, char **argv)
{
    archive = *argv[1] ? argv[1] : NULL;
    flags = (uint32_t)strtoul(argv[2], NULL, 0);
    for (int i = 3; i + 1 < argc; i += 2) {
        size_t size = SYMLITE_TEXT;
        if (!strncmp(argv[i], "raw:", 4))
            for (size = 0; argv[i][4 + 2 * size]; size++) {
                char digits[] = {argv[i][4 + 2 * size], argv[i][5 + 2 * size], 0};
                argv[i][size] = (char)strtoul(digits, NULL, 16);
            }
        requests[count++] = (struct symlite_request){argv[i], size, strtoull(argv[i + 1], NULL, 0)};
    }
    struct symlite_options tiny_cache = {.size = sizeof(tiny_cache), .cache_bytes = 1};
    pthread_t thread;
    if (pthread_create(&thread, NULL, answer, &tiny_cache))
        return 1;
    void *ours = answer(NULL), *theirs;
    pthread_join(thread, &theirs);
    assert(!strcmp(ours, theirs));
    fputs(ours, stdout);
    free(ours);
    free(theirs);
    return 0;
}
