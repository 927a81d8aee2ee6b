/* Skips the text that no format can have a use for, without looking at its lines. */
#pragma once

#include "schema/base/bytes.h"

/* The offset of the first word that marks a frame or a line about modules, or the text's size. */
size_t find_marker(struct bytes text);
