/* batches ARCHIVE BUILD_ID SIZE SECONDS < ADDRESSES
 *
 * Cuts the addresses into batches of SIZE, and gives each to the C API. Then does so again and
 * again for that long, and prints the seconds that a batch took. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "ext/include/symlite.h"

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + ((double)time.tv_nsec / 1e9);
}

static void ask(struct symlite *handle, const struct symlite_request *requests, size_t count)
{
    struct symlite_result *result;
    if (symlite_symbolize(handle, requests, count, 0, &result))
        errx(1, "%s", symlite_error_message());
    if (result->error_count)
        errx(1, "%s", result->errors->message);
    symlite_result_free(result);
}

int main(int argc, char **argv)
{
    enum { MOST = 1 << 20 };
    static struct symlite_request requests[MOST];
    struct symlite *handle;
    if (argc != 5 || symlite_open(argv[1], NULL, &handle))
        errx(1, "needs an archive, a build id, a size and seconds");
    size_t count = 0, size = strtoul(argv[3], NULL, 10), done = 0;
    for (char line[64]; count < MOST && fgets(line, sizeof(line), stdin); count++)
        requests[count] = (struct symlite_request){argv[2], SYMLITE_TEXT, strtoull(line, NULL, 16)};
    size_t batches = size ? count / size : 0;
    if (!batches)
        errx(1, "there are too few addresses");
    for (size_t i = 0; i < batches; i++)
        ask(handle, requests + (i * size), size);
    double start = now(), seconds = strtod(argv[4], NULL);
    while (!done || now() - start < seconds)
        ask(handle, requests + (done++ % batches * size), size);
    printf("%.9f\n", (now() - start) / (double)done);
    symlite_close(handle);
    return 0;
}
