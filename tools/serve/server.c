#include "tools/serve/server.h"

#include <errno.h>
#include <malloc.h>
#include <netdb.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tools/serve/requests.h"

/* Connections past the limit are open for a moment too, while they are told so. */
enum { SPARE_CONNECTIONS = 256, HEADER_BYTES = 96 << 10, TICK_NS = 100 * 1000 * 1000 };

static bool resolve(const char *address, struct addrinfo **ret, struct error *error)
{
    const char *colon = strrchr(address, ':'), *port = colon ? colon + 1 : address;
    int brackets = address[0] == '[' && colon && colon[-1] == ']';
    char host[NI_MAXHOST] = "127.0.0.1";
    if (colon && colon > address)
        snprintf(host, sizeof(host), "%.*s", (int)(colon - address) - 2 * brackets,
                 address + brackets);
    if (!*port || port[strspn(port, "0123456789")] || strtoul(port, NULL, 10) > UINT16_MAX)
        return fail(error, FAULT_INVALID,
                    "cannot listen on '%s': write HOST:PORT, such as 127.0.0.1:8002", address);
    int code = getaddrinfo(
        host, port, &(struct addrinfo){.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM},
        ret);
    return !code ||
           fail(error, FAULT_INVALID, "cannot listen on %s: %s", address, gai_strerror(code));
}

static bool start_listening(const char *address, int *ret, struct error *error)
{
    struct addrinfo *found;
    if (!resolve(address, &found, error))
        return false;
    *ret = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool ok = (*ret >= 0 && !setsockopt(*ret, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) &&
               !bind(*ret, found->ai_addr, found->ai_addrlen) && !listen(*ret, SOMAXCONN)) ||
              fail(error, FAULT_IO, "cannot listen on %s: %s", address, strerror(errno));
    freeaddrinfo(found);
    return ok;
}

static void announce(const struct server_options *options, int listener)
{
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof(address);
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
    if (!getsockname(listener, (struct sockaddr *)&address, &size))
        getnameinfo((struct sockaddr *)&address, size, host, sizeof(host), port, sizeof(port),
                    NI_NUMERICHOST | NI_NUMERICSERV);
    bool is_v6 = address.ss_family == AF_INET6;
    options->say("serving %s at http://%s%s%s:%s", options->archive, is_v6 ? "[" : "", host,
                 is_v6 ? "]" : "", port);
}

/* Each thread would otherwise get a heap of its own, and the caches would leave gaps in them all.
 */
static void prepare_process(const struct server_options *options, sigset_t *ret_stops)
{
    struct rlimit files;
    if (!getrlimit(RLIMIT_NOFILE, &files))
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    mallopt(M_ARENA_MAX, (int)options->threads);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    sigemptyset(ret_stops);
    sigaddset(ret_stops, SIGTERM);
    sigaddset(ret_stops, SIGINT);
    sigprocmask(SIG_BLOCK, ret_stops, NULL);
}

static bool is_told_to_stop(struct service *service, const sigset_t *stops)
{
    clients_expire(&service->clients);
    return sigtimedwait(stops, NULL, &(struct timespec){0, TICK_NS}) > 0;
}

static bool serve(const struct server_options *options, struct service *service, int listener,
                  struct error *error)
{
    sigset_t stops;
    prepare_process(options, &stops);
    struct MHD_Daemon *daemon = http.MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL,
        on_request, service, MHD_OPTION_LISTEN_SOCKET, listener, MHD_OPTION_CONNECTION_LIMIT,
        options->connections + SPARE_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT,
        options->seconds + 2, MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)HEADER_BYTES,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, service, MHD_OPTION_NOTIFY_COMPLETED,
        on_request_end, service, MHD_OPTION_END);
    if (!daemon)
        return fail(error, FAULT_IO, "cannot start the server: %s", strerror(errno));
    announce(options, listener);
    while (!is_told_to_stop(service, &stops))
        continue;
    service->is_stopping = true;
    http.MHD_quiesce_daemon(daemon);
    shutdown(listener, SHUT_RDWR);
    if (service->running)
        options->say("stopping once the running requests have ended");
    while (service->running)
        if (is_told_to_stop(service, &stops))
            _exit(EXIT_FAILURE);
    http.MHD_stop_daemon(daemon);
    return true;
}

bool server_run(const struct server_options *options, struct error *error)
{
    struct service service = {
        .clients = {options->connections, options->seconds, .lock = PTHREAD_MUTEX_INITIALIZER},
        .files = {options->file_cache_bytes, options->say, .lock = PTHREAD_MUTEX_INITIALIZER,
                  .has_changed = PTHREAD_COND_INITIALIZER}};
    int listener = -1;
    bool ok =
        pool_open(&service.pool, options->archive, options->threads, options->cache_bytes, error) &&
        microhttpd_load(error) && start_listening(options->address, &listener, error) &&
        serve(options, &service, listener, error);
    if (listener >= 0)
        close(listener);
    file_cache_clear(&service.files);
    pool_close(&service.pool);
    return ok;
}
