#include "ingest/dwarf/origins.h"

#include "schema/base/hash.h"

/* Real chains have up to four links. */
enum { MAX_REFERENCES = 32 };

static bool add_file_table(struct worker *worker, const struct handle *handle, uint64_t offset,
                           struct file_table table, uint8_t address_size)
{
    table.header = calloc(1, sizeof(*table.header));
    if (!table.header || !vec_reserve(&worker->file_tables, worker->file_tables.count + 1)) {
        free(table.header);
        return false;
    }
    table.header->compilation_directory = table.directory;
    enum fault fault =
        line_header_read(&handle->bytes, &worker->shared.bytes, offset, address_size, table.header);
    if (fault) {
        line_header_clear(table.header);
        free(table.header);
        table.header = NULL;
    }
    worker->file_tables.items[worker->file_tables.count++] = table;
    return fault != FAULT_NOMEM;
}

static bool is_same_table(const uint32_t *position, const struct worker *worker,
                          const struct file_table *wanted)
{
    const struct file_table *table = &worker->file_tables.items[*position];
    return table->start == wanted->start && table->directory == wanted->directory;
}

bool origin_line_header(struct worker *worker, struct die_unit *unit, struct line_header **ret)
{
    const struct handle *handle = unit->handle;
    struct attributes attributes;
    *ret = NULL;
    if (!attributes_read(unit_first_die(unit), &attributes) ||
        !attribute_get(&attributes, AT_STMT_LIST))
        return true;
    uint64_t offset = attribute_raw(&attributes, AT_STMT_LIST);
    if (offset >= handle->bytes.of[DEBUG_LINE].size)
        return true;
    struct file_table wanted = {handle->bytes.of[DEBUG_LINE].data + offset, NULL,
                                attribute_string(&attributes, AT_COMP_DIR)};

    hash_index *index = &worker->file_table_index;
    uint64_t hash = hash_mix(hash_mix(0, offset), (uintptr_t)wanted.directory);
    const uint32_t *position = hash_table_find(index, hash, is_same_table, worker, &wanted);
    if (!position) {
        if (!add_file_table(worker, handle, offset, wanted, unit->header.encoding.address_size))
            return fail_nomem(&worker->error);
        position = hash_table_add(index, hash, (uint32_t)worker->file_tables.count - 1);
        if (!position)
            return fail_nomem(&worker->error);
    }
    *ret = worker->file_tables.items[*position].header;
    return true;
}

bool origin_add_file(struct worker *worker, struct line_header *header, struct line_file *file)
{
    line_header_path(header, file, &worker->path);
    if (!worker->path.failed)
        file->id = model_add_file(worker->model, buffer_bytes(&worker->path));
    return file->id || fail_nomem(&worker->error);
}

/* A file number counts in the table of the unit that holds the DIE. */
static bool declared_file(struct worker *worker, struct die die, uint64_t number, uint32_t *ret)
{
    if (die.unit == worker->unit.die.unit)
        return origin_file(worker, worker->unit.lines, number, ret);
    if (die.unit->handle == &worker->split.handle)
        return true;
    if (worker->last_unit != die.unit) {
        if (!origin_line_header(worker, die.unit, &worker->last_table))
            return false;
        worker->last_unit = die.unit;
    }
    return origin_file(worker, worker->last_table, number, ret);
}

bool origin_describe(struct worker *worker, struct die die, struct description *ret)
{
    *ret = (struct description){0};
    bool has_file = false;
    for (int links = 0; links < MAX_REFERENCES; links++) {
        struct attributes attributes;
        if (!worker_attributes(worker, die, "the DIE of a function", &attributes))
            return false;
        ret->name = ret->name ?: attribute_string(&attributes, AT_NAME);
        ret->linkage_name = ret->linkage_name ?: attribute_string(&attributes, AT_LINKAGE_NAME);
        ret->decl_line = ret->decl_line ?: (uint32_t)attribute_number(&attributes, AT_DECL_LINE);
        if (!has_file && attribute_get(&attributes, AT_DECL_FILE)) {
            has_file = true;
            if (!declared_file(worker, die, attribute_number(&attributes, AT_DECL_FILE),
                               &ret->decl_file))
                return false;
        }
        if ((ret->linkage_name && ret->decl_line && has_file) ||
            (!attribute_follow(&attributes, AT_ORIGIN, &die) &&
             !attribute_follow(&attributes, AT_SPECIFICATION, &die)))
            return true;
    }
    return fail(&worker->error, FAULT_CORRUPT,
                "a function's references form a cycle, or a chain above the limit of %d",
                MAX_REFERENCES);
}

bool origin_register(struct worker *worker, const char *name, const struct description *description,
                     struct identity *ret)
{
    struct bytes text = {(const uint8_t *)(name ?: ""), name ? strnlen(name, TEXT_MAX_SIZE) : 0};
    *ret = (struct identity){
        names_add(&worker->model->functions, text, description->decl_file, description->decl_line),
        description->decl_file, description->decl_line};
    return ret->function || fail_nomem(&worker->error);
}

bool origin_identify(struct worker *worker, struct die die, struct identity *ret)
{
    /* The next split unit may lie where this one is, so the unit is part of the key there. */
    uint64_t unit = worker->split.die.at ? worker->unit.number + 1 : 0;
    struct cached_origin *cached =
        &worker->origins[hash_mix(0, (uintptr_t)die.at) % ORIGIN_CACHE_SIZE];
    if (cached->die != die.at || cached->unit != (uint32_t)unit) {
        struct description description;
        cached->die = NULL;
        if (!origin_describe(worker, die, &description) ||
            !origin_register(worker, description.linkage_name ?: description.name, &description,
                             &cached->identity))
            return false;
        cached->die = die.at;
        cached->unit = (uint32_t)unit;
    }
    *ret = cached->identity;
    return true;
}

void origins_forget_tables(struct worker *worker)
{
    for (size_t i = 0; i < worker->file_tables.count; i++) {
        if (worker->file_tables.items[i].header)
            line_header_clear(worker->file_tables.items[i].header);
        free(worker->file_tables.items[i].header);
    }
    worker->file_tables.count = 0;
    hash_table_clear(&worker->file_table_index);
    worker->last_unit = NULL;
}

void origins_clear(struct worker *worker)
{
    origins_forget_tables(worker);
    free(worker->file_tables.items);
    free(worker->path.data);
    free(worker->origins);
}
