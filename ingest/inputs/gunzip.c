#include "ingest/inputs/gunzip.h"

#include <stdlib.h>
#define ZLIB_CONST
#include <zlib.h>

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
    struct gunzip *gunzip = calloc(1, sizeof(*gunzip));
    if (!gunzip)
        return fail_nomem(error);
    if (inflateInit2(&gunzip->stream, GZIP_WINDOW_BITS) != Z_OK) {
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
        inflateEnd(&gunzip->stream);
    free(gunzip);
}

static bool fail_damaged(struct gunzip *gunzip, int result, struct error *error)
{
    gunzip->ended_early = result == Z_BUF_ERROR;
    const char *cause = gunzip->ended_early ? "it ends early" : gunzip->stream.msg;
    return fail(error, FAULT_CORRUPT, "the %s is truncated or damaged: gzip: %s", gunzip->noun,
                cause ?: "bad data");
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
        int result = inflate(stream, Z_NO_FLUSH);
        gunzip->between_streams = result == Z_STREAM_END;
        if (result == Z_STREAM_END)
            inflateReset(stream);
        else if (result == Z_MEM_ERROR)
            return fail_nomem(error);
        else if (result == Z_BUF_ERROR && stream->avail_out < sizeof(gunzip->output))
            break;
        else if (result != Z_OK)
            return fail_damaged(gunzip, result, error);
    }
    *ret = (struct bytes){gunzip->output, sizeof(gunzip->output) - stream->avail_out};
    return true;
}

bool gunzip_ended_early(const struct gunzip *gunzip)
{
    return gunzip->ended_early;
}
