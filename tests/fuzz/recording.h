/* What the targets for recordings share. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Import the bytes into a database in memory, with a made-up archive that knows every other build,
 * and an --exe. Aborts if a failure has no message, or what was stored does not hang together. */
void import_recording(const uint8_t *data, size_t size);
