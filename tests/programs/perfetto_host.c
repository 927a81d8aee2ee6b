/* perfetto_host LIBRARY: load the library as Perfetto does, with declarations of its own.
 * A line of input, "PATH<tab>ADDRESS<tab>...", is a batch. Its answer ends with a line "end". */
#include <assert.h>
#include <dlfcn.h>
#include <malloc.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct request {
    const char *path;
    uint32_t path_size;
    uint64_t address;
};

struct result {
    struct {
        const char *function, *file;
        uint32_t line;
    } * frames;
    uint32_t frame_count;
    struct {
        uint32_t offset, count;
    } * ranges;
    uint32_t range_count;
    struct {
        size_t request;
        const char *message;
    } * errors;
    uint32_t error_count;
};

static const char *inside(struct result result, const void *pointer)
{
    assert((uintptr_t)pointer - (uintptr_t)result.ranges < malloc_usable_size(result.ranges));
    return pointer;
}

static void print_result(struct result result)
{
    uint32_t seen = 0;
    for (uint32_t i = 0; i < result.range_count; i++) {
        assert(result.ranges[i].offset == seen);
        for (uint32_t k = 0; k < result.ranges[i].count; k++, seen++) {
            inside(result, &result.frames[seen]);
            printf("frame\t%u\t%s\t%s\t%u\n", i, inside(result, result.frames[seen].function),
                   inside(result, result.frames[seen].file), result.frames[seen].line);
        }
    }
    assert(seen == result.frame_count);
    for (uint32_t i = 0; i < result.error_count; i++) {
        inside(result, &result.errors[i]);
        printf("error\t%zu\t", result.errors[i].request);
        for (const char *at = inside(result, result.errors[i].message); *at; at++)
            putchar(*at == '\n' ? ' ' : *at);
        putchar('\n');
    }
    puts("end");
    fflush(stdout);
}

/* Every other path is given by its length, and is not terminated. */
static uint32_t parse(char *line, struct request *ret)
{
    uint32_t count = 0;
    for (char *tab; (tab = strchr(line, '\t')); line++, count++) {
        ret[count] = (struct request){line, count % 2 ? UINT32_MAX : (uint32_t)(tab - line), 0};
        *tab = count % 2 ? 0 : '!';
        ret[count].address = strtoull(tab + 1, &line, 0);
    }
    return count;
}

int main(int argc, char **argv)
{
    void *library = dlopen(argv[argc - 1], RTLD_NOW);
    assert(library);
    void *(*create)(void) = dlsym(library, "LlvmSymbolizer_Create");
    void (*destroy)(void *) = dlsym(library, "LlvmSymbolizer_Destroy");
    struct result (*symbolize)(void *, const struct request *, uint32_t) =
        dlsym(library, "LlvmSymbolizer_Symbolize");
    void (*release)(struct result) = dlsym(library, "LlvmSymbolizer_FreeBatchSymbolizationResult");
    void *handle = create();
    assert(handle);
    static char line[1 << 16];
    static struct request requests[1024];
    while (fgets(line, sizeof(line), stdin)) {
        uint32_t count = parse(line, requests);
        struct result result = symbolize(handle, requests, count);
        assert(result.range_count == count);
        assert(count || !(result.ranges || result.frames || result.errors));
        print_result(result);
        release(result);
    }
    destroy(handle);
    return 0;
}
