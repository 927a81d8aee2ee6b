/* An input is a perf.data file, in file or pipe mode. */
#include "tests/fuzz/harness.h"
#include "tests/fuzz/recording.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    import_recording(data, size);
    return 0;
}
