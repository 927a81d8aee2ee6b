#include "tools/cli/progress.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>
#include <unistr.h>

#include "schema/base/vec.h"
#include "tools/output/text.h"

enum { BAR_WIDTH = 20, DEFAULT_COLUMNS = 80 };

static const double first_delay = 0.1, redraw_interval = 0.08;

static struct {
    pthread_mutex_t lock;
    bool started, on_terminal, drawn;
    double next_draw;
} bar = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void draw(const char *label, const char *stage, uint64_t done, uint64_t total)
{
    char gauge[BAR_WIDTH + 64] = "";
    double share = total ? (double)MIN(done, total) / (double)total : 0;
    int full = (int)(share * BAR_WIDTH);
    if (total)
        snprintf(gauge, sizeof(gauge), "[%.*s%*s] %3d%% ", full, "####################",
                 BAR_WIDTH - full, "", (int)(share * 100));
    struct buffer line = {0};
    put_text(&line, gauge);
    put_text(&line, stage);
    put_text(&line, ": ");
    put_terminal_text(&line, label);

    /* A line that wraps cannot be wiped. No character is wider than its bytes are many. */
    struct winsize window;
    size_t columns = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) || !window.ws_col ? DEFAULT_COLUMNS
                                                                                 : window.ws_col;
    size_t size = MIN(line.size, columns - 1);
    const uint8_t *cut_character = size ? u8_check(line.data, size) : NULL;
    if (cut_character)
        size = (size_t)(cut_character - line.data);
    fprintf(stderr, "\r%.*s\033[K", (int)size, line.data ? (char *)line.data : "");
    free(line.data);
    bar.drawn = true;
}

void progress_show(const char *label, const char *stage, uint64_t done, uint64_t total)
{
    if (pthread_mutex_trylock(&bar.lock))
        return;
    if (!bar.started) {
        bar.started = true;
        /* A dumb terminal, such as an editor's, cannot wipe a line. */
        bar.on_terminal = isatty(STDERR_FILENO) && strcmp(getenv("TERM") ?: "", "dumb") != 0;
        bar.next_draw = seconds_now() + first_delay;
    }
    if (bar.on_terminal && seconds_now() >= bar.next_draw) {
        bar.next_draw = seconds_now() + redraw_interval;
        draw(label, stage, done, total);
    }
    pthread_mutex_unlock(&bar.lock);
}

void progress_interrupt(struct bytes text)
{
    pthread_mutex_lock(&bar.lock);
    if (bar.drawn)
        fputs("\r\033[K", stderr);
    bar.drawn = false;
    if (text.size)
        fwrite(text.data, 1, text.size, stderr);
    pthread_mutex_unlock(&bar.lock);
}
