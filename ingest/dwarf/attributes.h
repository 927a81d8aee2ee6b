/* The attributes of a DIE that symbolizing needs, found in one pass, and their values. */
#pragma once

#include <dwarf.h>

#include "ingest/dwarf/forms.h"
#include "ingest/dwarf/handle.h"

enum attribute {
    AT_OTHER,
    AT_NAME,
    AT_LINKAGE_NAME,
    AT_ORIGIN,
    AT_SPECIFICATION,
    AT_DECL_FILE,
    AT_DECL_LINE,
    AT_LOW_PC,
    AT_HIGH_PC,
    AT_RANGES,
    AT_ENTRY_PC,
    AT_CALL_FILE,
    AT_CALL_LINE,
    AT_CALL_COLUMN,
    AT_DISCRIMINATOR,
    AT_LANGUAGE,
    AT_STMT_LIST,
    AT_COMP_DIR,
    AT_ADDR_BASE,
    AT_RNGLISTS_BASE,
    AT_STR_OFFSETS_BASE,
    AT_GNU_RANGES_BASE,
    AT_DWO_NAME,
    AT_DWO_ID,
    AT_COUNT
};

struct attribute_value {
    const uint8_t *at; /* in the unit; for DW_FORM_implicit_const, in its abbreviation */
    uint16_t form;     /* never DW_FORM_indirect */
};

struct attributes {
    struct die_unit *unit;
    uint32_t present; /* a bit for each */
    uint32_t tag;
    struct attribute_value of[AT_COUNT];
};

/* Which one a DW_AT_ number is. */
enum attribute attribute_classify(uint64_t code);

/* False if the DIE is damaged. */
bool attributes_read(struct die die, struct attributes *ret);

static inline const struct attribute_value *attribute_get(const struct attributes *attributes,
                                                          enum attribute which)
{
    return attributes->present >> which & 1 ? &attributes->of[which] : NULL;
}

/* A constant; 0 if it is absent or something else. */
uint64_t attribute_number(const struct attributes *attributes, enum attribute which);

/* NULL if it is absent, empty or out of reach. */
const char *attribute_string(const struct attributes *attributes, enum attribute which);

/* The number, address, offset or index as it is written; 0 if it is absent. */
uint64_t attribute_raw(const struct attributes *attributes, enum attribute which);

/* The DIE that it refers to. False if it leads nowhere that we can reach, or names a type by its
 * signature. */
bool attribute_follow(const struct attributes *attributes, enum attribute which, struct die *ret);
