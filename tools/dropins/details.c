#include "tools/dropins/details.h"

#include "ext/query/addresses.h"
#include "ext/query/declarations.h"
#include "ext/query/handle.h"
#include "ext/query/parts.h"
#include "ingest/elf/file.h"
#include "ingest/elf/open.h"
#include "schema/archive/archive.h"

static struct engine *engine_of(const struct session *session)
{
    return resolver_handle(session->resolver)->engine;
}

static sqlite3_stmt *prepare(const struct session *session, const char *sql)
{
    sqlite3_stmt *query;
    need_memory(!sqlite3_prepare_v2(resolver_handle(session->resolver)->db, sql, -1, &query, NULL));
    return query;
}

static char *copy_column(sqlite3_stmt *query, int column)
{
    const char *text = (const char *)sqlite3_column_text(query, column);
    char *copy = text ? strdup(text) : NULL;
    need_memory(!text || copy);
    return copy;
}

static bool query_variable(struct session *session, const struct request *request,
                           struct variable *ret)
{
    struct variable found = {0};
    if (!session->variable_query)
        session->variable_query = prepare(
            session, "SELECT name, linkage_name, file, addr, size, line FROM sym_symbols(?1, ?2)"
                     " ORDER BY size IS NULL, addr DESC, file IS NULL, size DESC");
    sqlite3_stmt *query = session->variable_query;
    bind_bytes(query, 1, build_id_bytes(&request->module->id));
    sqlite3_bind_int64(query, 2, (sqlite3_int64)request->address);
    int code = sqlite3_step(query);
    if (code == SQLITE_ROW)
        found = (struct variable){copy_column(query, session->flags & SYMLITE_NO_FUNCTION ? 1 : 0),
                                  copy_column(query, 2), (uint64_t)sqlite3_column_int64(query, 3),
                                  (uint64_t)sqlite3_column_int64(query, 4),
                                  (uint32_t)sqlite3_column_int64(query, 5)};
    sqlite3_reset(query);
    *ret = found;
    return code == SQLITE_ROW || code == SQLITE_DONE;
}

struct variable find_variable(struct session *session, const struct request *request)
{
    struct variable found = {0};
    if (!request->has_address || !request->module || !request->module->id.size)
        return found;
    if (!query_variable(session, request, &found) && session_recover(session, request->module))
        query_variable(session, request, &found);
    return found;
}

static bool try_declaring_files(const struct session *session, const struct request *request,
                                strings *ret)
{
    struct error error;
    if (query_declaring_files(engine_of(session), &request->module->id, request->address, ret,
                              &error))
        return ret->count == request->frame_count;
    need_memory(error.fault != FAULT_NOMEM);
    return false;
}

void find_declaring_files(struct session *session, const struct request *request, strings *ret)
{
    if (!request->frame_count)
        return;
    if (!try_declaring_files(session, request, ret) && session_recover(session, request->module))
        try_declaring_files(session, request, ret);
    while (ret->count < request->frame_count)
        need_memory(strings_add(ret, "%s", ""));
}

static bool query_symbol(const struct session *session, const char *text, struct request *request)
{
    struct build_key key = build_key_of(&request->module->id);
    struct maybe_address found;
    struct error ignored;
    if (!address_from_name(engine_of(session), &key, bytes_of_string(text), &found, &ignored) ||
        !found.known)
        return false;
    request->has_address = true;
    request->given = request->address = found.address;
    return true;
}

void find_symbol(struct session *session, const char *text, struct request *request)
{
    if (!request->module->id.size)
        return;
    if (!query_symbol(session, text, request) && session_recover(session, request->module))
        query_symbol(session, text, request);
}

static bool try_section(const struct session *session, const struct module *module,
                        struct section *section)
{
    struct error ignored;
    bool found;
    return query_section(engine_of(session), &module->id, section, &found, &ignored) && found;
}

bool find_section(struct session *session, struct module *module, const char *name,
                  uint64_t *ret_address, uint64_t *ret_size)
{
    struct section section = {.name = name};
    bool found = try_section(session, module, &section);
    if (!found && session_recover(session, module))
        found = try_section(session, module, &section);
    *ret_address = section.address;
    *ret_size = section.size;
    return found;
}

bool has_32_bit_addresses(const struct session *session, const struct module *module)
{
    struct elf_file *file = NULL;
    struct error ignored;
    bool narrow;
    if (elf_file_open(module->name, &file, &ignored)) {
        narrow = file->header.e_ident[EI_CLASS] == ELFCLASS32;
        elf_file_close(file);
        return narrow;
    }
    sqlite3_stmt *query =
        prepare(session, "SELECT 1 FROM sym_builds WHERE build_id = lower(hex(?1))"
                         " AND arch NOT LIKE '%64%' AND arch != 's390x'");
    bind_bytes(query, 1, build_id_bytes(&module->id));
    narrow = sqlite3_step(query) == SQLITE_ROW;
    sqlite3_finalize(query);
    return narrow;
}
