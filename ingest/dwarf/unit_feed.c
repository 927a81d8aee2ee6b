#include "ingest/dwarf/unit_feed.h"

#include "ingest/elf/section_stream.h"

enum {
    STEP_SIZE = 512 << 10,
    /* A thread that finds no whole unit ahead has to wait, and those of C++ have megabytes. */
    LEAD_SIZE = 8 << 20,
    FAULT_IN_LEAD = 2 * HUGE_PAGE_SIZE,
};

#define NO_UNIT UINT64_MAX

struct unit_feed {
    struct debug_bytes bytes;
    struct section_data room;      /* for all of .debug_info; empty if that came loaded */
    struct section_stream *stream; /* NULL likewise */
    bool forgets;
    unsigned threads;

    pthread_mutex_t lock; /* guards all that follows */
    pthread_cond_t changed;
    bool is_reading; /* a thread is using the stream, without the lock */
    bool has_failed;
    struct error error;
    size_t released, filled, faulted_in; /* offsets in .debug_info */
    struct unit_list list;
    size_t next;     /* the first unit that has not been taken */
    uint64_t held[]; /* where each thread's unit starts, or NO_UNIT */
};

static bool open_stream(struct unit_feed *feed, const struct debug_sections *sections,
                        struct error *error)
{
    const struct elf_section *info = sections->found[DEBUG_INFO];
    if (!section_stream_open(sections->file, info, &feed->stream, error))
        return false;
    if (!section_data_create(info, section_stream_size(feed->stream), &feed->room, error))
        return false;
    feed->bytes.of[DEBUG_INFO] = feed->room.bytes;
    return true;
}

bool unit_feed_open(struct job *job, const struct debug_sections *sections, struct unit_feed **ret,
                    struct error *error)
{
    struct unit_feed *feed = malloc(sizeof(*feed) + job->threads * sizeof(*feed->held));
    if (!feed)
        return fail_nomem(error);
    *feed = (struct unit_feed){
        .bytes = sections->bytes,
        .forgets = !sections->has_links,
        .threads = job->threads,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .filled = sections->bytes.of[DEBUG_INFO].size,
        .list = {job, .bytes = &feed->bytes},
    };
    for (unsigned i = 0; i < feed->threads; i++)
        feed->held[i] = NO_UNIT;
    if (!feed->filled && sections->found[DEBUG_INFO] && !open_stream(feed, sections, error)) {
        unit_feed_close(feed);
        return false;
    }
    *ret = feed;
    return true;
}

void unit_feed_close(struct unit_feed *feed)
{
    if (!feed)
        return;
    section_stream_close(feed->stream);
    section_data_clear(&feed->room);
    free(feed->list.headers.items);
    pthread_cond_destroy(&feed->changed);
    pthread_mutex_destroy(&feed->lock);
    free(feed);
}

const struct debug_bytes *unit_feed_bytes(const struct unit_feed *feed)
{
    return &feed->bytes;
}

bool unit_feed_forgets(const struct unit_feed *feed)
{
    return feed->forgets;
}

static void note_failure(struct unit_feed *feed, const struct error *cause)
{
    if (!feed->has_failed)
        feed->error = *cause;
    feed->has_failed = true;
}

/* This and the next three are called with the lock, and let go of it while they work. */
static void read_step(struct unit_feed *feed)
{
    uint8_t *out = (uint8_t *)feed->room.bytes.data;
    size_t start = feed->filled, size = MIN(STEP_SIZE, feed->bytes.of[DEBUG_INFO].size - start);
    struct error error;
    feed->is_reading = true;
    pthread_mutex_unlock(&feed->lock);
    bool ok = !feed->stream || section_stream_read(feed->stream, out + start, size, &error);
    pthread_mutex_lock(&feed->lock);
    feed->is_reading = false;
    feed->filled += size;
    if (ok)
        ok = unit_list_extend(&feed->list, feed->filled, &error);
    if (!ok)
        note_failure(feed, &error);
    pthread_cond_broadcast(&feed->changed);
}

/* Fresh pages can cost as much as inflating does, so a thread with nothing to do fetches them. */
static void help_or_wait(struct unit_feed *feed)
{
    size_t offset = MAX(feed->faulted_in, feed->filled + HUGE_PAGE_SIZE);
    if (offset >= MIN(feed->filled + FAULT_IN_LEAD, feed->room.bytes.size)) {
        pthread_cond_wait(&feed->changed, &feed->lock);
        return;
    }
    feed->faulted_in = offset + HUGE_PAGE_SIZE;
    pthread_mutex_unlock(&feed->lock);
    section_data_fault_in(&feed->room, offset);
    pthread_mutex_lock(&feed->lock);
}

/* Read on until that unit is listed. False if it never will be. */
static bool await_unit(struct unit_feed *feed, const size_t *number)
{
    while (!feed->has_failed && *number >= feed->list.headers.count && !feed->list.is_complete) {
        if (feed->is_reading)
            help_or_wait(feed);
        else
            read_step(feed);
    }
    return !feed->has_failed && *number < feed->list.headers.count;
}

static uint64_t first_untaken_byte(const struct unit_feed *feed)
{
    const struct unit_list *list = &feed->list;
    return feed->next < list->headers.count ? list->headers.items[feed->next].start : list->end;
}

static void release_finished(struct unit_feed *feed)
{
    uint64_t start = feed->released, end = first_untaken_byte(feed);
    for (unsigned i = 0; i < feed->threads; i++)
        end = MIN(end, feed->held[i]);
    if (end < start + HUGE_PAGE_SIZE)
        return;
    feed->released = (size_t)end;
    pthread_mutex_unlock(&feed->lock);
    section_data_release(&feed->room, (size_t)start, (size_t)end);
    pthread_mutex_lock(&feed->lock);
}

/* Reading is the one part that threads cannot share, so it comes before taking a unit. */
static bool should_read_ahead(const struct unit_feed *feed)
{
    if (feed->has_failed || feed->is_reading || feed->list.is_complete || feed->threads == 1)
        return false;
    /* What will be kept anyway may as well be read at once. */
    return !feed->forgets || feed->list.end - first_untaken_byte(feed) < LEAD_SIZE;
}

bool unit_feed_take(struct unit_feed *feed, unsigned thread, struct unit_header *ret,
                    size_t *ret_number)
{
    pthread_mutex_lock(&feed->lock);
    feed->held[thread] = NO_UNIT;
    bool found = false;
    while (!found) {
        if (feed->forgets)
            release_finished(feed);
        while (should_read_ahead(feed))
            read_step(feed);
        if (!await_unit(feed, &feed->next))
            break;
        *ret_number = feed->next++;
        *ret = feed->list.headers.items[*ret_number];
        found = unit_may_have_code(ret);
    }
    if (found)
        feed->held[thread] = ret->start;
    pthread_mutex_unlock(&feed->lock);
    return found;
}

bool unit_feed_header(struct unit_feed *feed, size_t number, struct unit_header *ret)
{
    pthread_mutex_lock(&feed->lock);
    bool found = await_unit(feed, &number);
    if (found)
        *ret = feed->list.headers.items[number];
    pthread_mutex_unlock(&feed->lock);
    return found;
}

void unit_feed_stop(struct unit_feed *feed, const struct error *cause)
{
    pthread_mutex_lock(&feed->lock);
    note_failure(feed, cause);
    pthread_mutex_unlock(&feed->lock);
}

bool unit_feed_check(const struct unit_feed *feed, struct error *error)
{
    if (feed->has_failed)
        *error = feed->error;
    return !feed->has_failed;
}
