#include "ingest/dwarf/split_files.h"

#include "ingest/dwarf/attributes.h"
#include "ingest/elf/open.h"

struct listed_unit {
    uint64_t id;
    size_t header;
};

struct split_file {
    pthread_mutex_t lock;
    bool is_listed;
    VEC(struct unit_header) headers;
    VEC(struct listed_unit) by_id;
    struct debug_sections sections; /* its file is NULL while it is not loaded */
    struct elf_file *owned;
    size_t borrowers, loans;
};

bool split_unit_id(struct handle *handle, const struct unit_header *header, uint64_t *ret)
{
    *ret = header->dwo_id;
    if (header->encoding.version >= 5)
        return header->type == DW_UT_split_compile;
    struct die die;
    struct attributes attributes;
    if (!handle_find_die(handle, header->first_die, &die) || !attributes_read(die, &attributes))
        return false;
    *ret = attribute_number(&attributes, AT_DWO_ID);
    return true;
}

/* The search takes the last of equal ids, which is to be the first in the file. */
static int compare_units(const void *left, const void *right)
{
    const struct listed_unit *a = left, *b = right;
    return COMPARE(a->id, b->id) ?: COMPARE(b->header, a->header);
}

static bool list_units(struct split_file *file)
{
    const struct debug_bytes *bytes = &file->sections.bytes;
    struct handle handle = {.bytes = *bytes};
    struct unit_header header = {0};
    file->headers.count = file->by_id.count = 0;
    bool ok = true;
    while (ok && unit_header_read(bytes->of[DEBUG_INFO], header.end, bytes->big_endian, &header)) {
        struct listed_unit unit = {.header = file->headers.count};
        ok = vec_push(&file->headers, header);
        if (ok && split_unit_id(&handle, &header, &unit.id))
            ok = vec_push(&file->by_id, unit);
    }
    file->is_listed = ok && !handle.out_of_memory;
    handle_close(&handle);
    vec_sort(&file->by_id, compare_units);
    return file->is_listed;
}

static void unload(struct split_file *file)
{
    debug_sections_clear(&file->sections);
    file->sections.file = NULL;
    elf_file_close(file->owned);
    file->owned = NULL;
}

/* It is listed again, since it may have been written since the last time. */
static bool load(struct split_file *file, const struct elf_file *elf, struct error *error)
{
    file->sections = (struct debug_sections){elf, .split = true};
    file->loans = 0;
    if (!debug_sections_load(&file->sections, error))
        return false;
    return list_units(file) || fail_nomem(error);
}

static const struct unit_header *find_header(const struct split_file *file, uint64_t id)
{
    size_t count = vec_count_up_to(&file->by_id, id);
    if (!count || file->by_id.items[count - 1].id != id)
        return NULL;
    return &file->headers.items[file->by_id.items[count - 1].header];
}

static bool lend(struct split_file *file, const struct elf_file *elf, uint64_t id,
                 struct split_loan *ret, struct error *error)
{
    bool loads = !file->sections.file && (!file->is_listed || find_header(file, id));
    if (loads && !load(file, elf, error)) {
        unload(file);
        return false;
    }
    const struct unit_header *header = find_header(file, id);
    if (!header) {
        if (loads)
            unload(file);
        return fail(error, FAULT_NOT_FOUND, "its unit id does not match");
    }
    file->borrowers++;
    file->loans++;
    *ret = (struct split_loan){
        file, &file->sections.bytes, {file->headers.items, file->headers.count}, header};
    return true;
}

/* NULL when memory runs out. */
static struct split_file *find_file(struct split_files *set, const struct elf_file *elf)
{
    struct split_file *fresh = calloc(1, sizeof(*fresh));
    bool is_new = false;
    uint32_t number = 0;
    if (fresh && vec_reserve(&set->files, set->files.count + 1))
        number = intern_words(&set->paths, &(uint64_t){elf->size}, 1, elf->path, &is_new);
    if (is_new) {
        pthread_mutex_init(&fresh->lock, NULL);
        set->files.items[set->files.count++] = fresh;
    } else {
        free(fresh);
    }
    return number ? set->files.items[number - 1] : NULL;
}

bool split_files_borrow(struct split_files *set, const struct elf_file *file, uint64_t id,
                        struct split_loan *ret, struct error *error)
{
    pthread_mutex_lock(&set->lock);
    struct split_file *known = find_file(set, file);
    pthread_mutex_unlock(&set->lock);
    if (!known)
        return fail_nomem(error);
    pthread_mutex_lock(&known->lock);
    bool ok = lend(known, file, id, ret, error);
    pthread_mutex_unlock(&known->lock);
    return ok;
}

void split_loan_adopt(const struct split_loan *loan, struct elf_file *file)
{
    /* Neither field changes while there is a borrower. */
    if (loan->file->sections.file == file)
        loan->file->owned = file;
    else
        elf_file_close(file);
}

void split_loan_return(struct split_loan *loan)
{
    struct split_file *file = loan->file;
    if (!file)
        return;
    pthread_mutex_lock(&file->lock);
    if (!--file->borrowers && file->loans >= file->by_id.count)
        unload(file);
    pthread_mutex_unlock(&file->lock);
    *loan = (struct split_loan){0};
}

void split_files_clear(struct split_files *set)
{
    for (size_t i = 0; i < set->files.count; i++) {
        struct split_file *file = set->files.items[i];
        unload(file);
        free(file->headers.items);
        free(file->by_id.items);
        free(file);
    }
    free(set->files.items);
    intern_clear(&set->paths);
}
