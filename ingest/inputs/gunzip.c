#include "ingest/inputs/gunzip.h"

#include <stdlib.h>
#define ZLIB_CONST
#include <zlib.h>

#include "ingest/inputs/library.h"

#define LIBZ(F) F(inflateInit2_) F(inflate) F(inflateReset) F(inflateEnd)

static struct {
    LIBZ(LIBRARY_FIELD)
} lib;

enum { GZIP_FIRST_BYTE = 0x1f, GZIP_WINDOW_BITS = MAX_WBITS + 16 };

struct gunzip {
    const char *noun;
    gunzip_source *source;
    void *context;
    z_stream stream;
    bool between_streams, ended_early;
    uint8_t output[64 << 10];
};

bool gunzip_create(const char *noun, gunzip_source *source, void *context, struct gunzip **ret,
                   struct error *error)
{
    static const char *const names[] = {LIBZ(LIBRARY_NAME) NULL};
    if (!library_load("libz.so.1", "zlib1g", names, &lib, error))
        return false;
    struct gunzip *gunzip = calloc(1, sizeof(*gunzip));
    if (!gunzip || lib.inflateInit2_(&gunzip->stream, GZIP_WINDOW_BITS, ZLIB_VERSION,
                                     sizeof(z_stream)) != Z_OK) {
        free(gunzip);
        return fail_nomem(error);
    }
    gunzip->noun = noun;
    gunzip->source = source;
    gunzip->context = context;
    *ret = gunzip;
    return true;
}

void gunzip_destroy(struct gunzip *gunzip)
{
    if (gunzip)
        lib.inflateEnd(&gunzip->stream);
    free(gunzip);
}

bool gunzip_read(struct gunzip *gunzip, struct bytes *ret, struct error *error)
{
    z_stream *stream = &gunzip->stream;
    stream->next_out = gunzip->output;
    stream->avail_out = sizeof(gunzip->output);
    while (stream->avail_out) {
        if (!stream->avail_in) {
            struct bytes input;
            if (!gunzip->source(gunzip->context, &input, error))
                return false;
            stream->next_in = input.data;
            stream->avail_in = (uInt)input.size;
        }
        /* Padding may follow the last stream. */
        if (gunzip->between_streams && (!stream->avail_in || *stream->next_in != GZIP_FIRST_BYTE))
            break;
        int result = lib.inflate(stream, Z_NO_FLUSH);
        gunzip->between_streams = result == Z_STREAM_END;
        if (result == Z_STREAM_END)
            lib.inflateReset(stream);
        else if (result == Z_MEM_ERROR)
            return fail_nomem(error);
        else if (result == Z_BUF_ERROR && stream->avail_out < sizeof(gunzip->output))
            break;
        else if (result != Z_OK)
            return fail(error, FAULT_CORRUPT, "the %s is truncated or damaged: gzip: %s", gunzip->noun,
                        (gunzip->ended_early = result == Z_BUF_ERROR) ? "it ends early" : stream->msg ?: "bad data");
    }
    *ret = (struct bytes){gunzip->output, sizeof(gunzip->output) - stream->avail_out};
    return true;
}

bool gunzip_ended_early(const struct gunzip *gunzip)
{
    return gunzip->ended_early;
}
