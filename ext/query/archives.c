#include "ext/query/archives.h"

#include "ext/engine/engine.h"

bool archives_add(struct engine *engine, const char *path, struct error *error)
{
    engine_refresh(engine);
    return archive_set_add(&engine->archives, path, error);
}

bool archives_add_environment(struct engine *engine, struct error *error)
{
    engine_refresh(engine);
    return archive_set_add_environment(&engine->archives, error);
}

void archives_lend(struct engine *engine, struct archive *const lent[ARCHIVES_MAX_LENT])
{
    engine_refresh(engine);
    engine->archives.lent = lent;
    engine->archives.lent_count = ARCHIVES_MAX_LENT;
}

const char *archives_path(const struct engine *engine, size_t number)
{
    return number < engine->archives.paths.count ? engine->archives.paths.items[number].path : NULL;
}

void archives_changed(struct engine *engine)
{
    lock_wait_renew(&engine->archives.lock_wait);
    engine_refresh(engine);
}

void archives_watch_lazily(struct engine *engine)
{
    engine->watch.is_lazy = true;
}

bool archives_visit(struct engine *engine, const struct build_id *id, archive_visitor *visitor,
                    void *context, struct error *error)
{
    return engine_visit(engine, id, visitor, context, error);
}
