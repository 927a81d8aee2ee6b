/* Perfetto's SQLite export, as it is in a file. */
#include "ingest/traces/formats.h"
#include "tests/fuzz/harness.h"
#include "tests/fuzz/recording.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size && perfetto_format.detect((struct bytes){data, size}))
        import_recording(data, size);
    return 0;
}
