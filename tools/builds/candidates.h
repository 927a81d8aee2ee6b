/* The builds that a module without an id may be, going by its name. */
#pragma once

#include "tools/builds/finder.h"

/* How well a recorded path fits, from worst to best. */
enum name_fit { FITS_NOT, FITS_SONAME, FITS_FILE_NAME, FITS_TAIL, FITS_PATH, FITS_AS_PRESENT };

struct candidate {
    struct build_id id;
    enum name_fit fit; /* FITS_AS_PRESENT is the file that this machine has there now */
    int64_t date;      /* of its ingest, or of that file, in seconds since 1970 */
    int64_t arrival;   /* orders those of one date; set by advice_candidates() */
    int64_t written;   /* that file, in nanoseconds; else 0 */
    bool is_stored;
    char arch[ARCH_MAX_SIZE];
};

typedef VEC(struct candidate) candidate_list;

/* Append them all. A file of this machine is ingested if it was written by `stores_until`, in
 * nanoseconds since 1970; otherwise only its id is read. A failure may still give some. */
bool candidates_find(struct finder *finder, const struct module_clues *clues, int64_t stores_until,
                     candidate_list *ret, struct error *error);

bool candidates_hold(const candidate_list *list, const struct build_id *id);

/* Have the archives' paths listed again if the list is old, which bounds that to a tenth of the
 * time. */
void candidates_age(struct finder *finder);

/* The module's file name; for a library in an APK, the library's. */
struct bytes module_file_name(struct bytes path);
