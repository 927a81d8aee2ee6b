/* Mapping a file that may be truncated meanwhile: what is gone reads as zeros. This installs a
 * handler of SIGBUS, so it is for the commands and for one thread, and never for a library. */
#pragma once

#include "schema/base/bytes.h"

/* NULL if it cannot be mapped. */
uint8_t *guarded_map(int descriptor, size_t size);

/* Whether any of it has read as zeros for that reason. */
bool guarded_map_has_holes(const uint8_t *data);

void guarded_unmap(uint8_t *data);
