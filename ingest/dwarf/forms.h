/* The sizes and raw values of DWARF's forms. */
#pragma once

#include "ingest/dwarf/units.h"

/* Real DIEs have a few dozen. Some forms take no room, so a DIE's size does not bound them. */
enum { DIE_MAX_ATTRIBUTES = 256 };

enum { FORM_VARIABLE = -1 };

/* The form's size in bytes, or FORM_VARIABLE, as also for an unknown one. */
int form_size(uint64_t form, struct encoding encoding);

/* Step over a value. Gives it if it is a number of up to 64 bits, else 0. An unknown form fails the
 * reader. */
uint64_t form_read(struct reader *reader, uint64_t form, struct encoding encoding);
