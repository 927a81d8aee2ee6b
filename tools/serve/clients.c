#include "tools/serve/clients.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "tools/builds/clock.h"
#include "tools/serve/microhttpd.h"

/* Closing a socket with unread input resets it, so a refused client gets a moment to read why. */
static const double LINGER_SECONDS = 1;

static void refuse(struct client *client, unsigned status, const char *message)
{
    char text[512];
    int size =
        snprintf(text, sizeof(text),
                 "HTTP/1.1 %u %s\r\nConnection: close\r\nContent-Type: "
                 "text/plain\r\nContent-Length: %zu\r\n\r\n%s\n",
                 status, http.MHD_get_reason_phrase_for(status), strlen(message) + 1, message);
    if (client->phase == CLIENT_ASKS && size < (int)sizeof(text))
        send(client->socket, text, (size_t)size, MSG_NOSIGNAL | MSG_DONTWAIT);
    shutdown(client->socket, SHUT_WR);
    client->phase = CLIENT_REFUSED;
    client->deadline = seconds_now() + LINGER_SECONDS;
}

struct client *clients_add(struct clients *clients, int socket)
{
    struct client *client = malloc(sizeof(*client));
    if (!client)
        return NULL;
    pthread_mutex_lock(&clients->lock);
    *client = (struct client){socket,
                              CLIENT_ASKS,
                              seconds_now() + clients->seconds,
                              clients->count < clients->limit,
                              clients->first,
                              &clients->first};
    if (client->next)
        client->next->link = &client->next;
    clients->first = client;
    clients->count += client->is_counted;
    if (!client->is_counted) {
        char message[80];
        snprintf(message, sizeof(message), "the server has its limit of %u connections; try again",
                 clients->limit);
        refuse(client, MHD_HTTP_SERVICE_UNAVAILABLE, message);
    }
    pthread_mutex_unlock(&clients->lock);
    return client;
}

void clients_remove(struct clients *clients, struct client *client)
{
    if (!client)
        return;
    pthread_mutex_lock(&clients->lock);
    *client->link = client->next;
    if (client->next)
        client->next->link = client->link;
    clients->count -= client->is_counted;
    pthread_mutex_unlock(&clients->lock);
    free(client);
}

bool client_enter(struct clients *clients, struct client *client, enum client_phase phase)
{
    pthread_mutex_lock(&clients->lock);
    bool is_in = client->phase != CLIENT_REFUSED;
    if (is_in && client->phase != phase) {
        client->phase = phase;
        client->deadline = seconds_now() + clients->seconds;
    }
    pthread_mutex_unlock(&clients->lock);
    return is_in;
}

void client_refuse(struct clients *clients, struct client *client, unsigned status,
                   const char *message)
{
    pthread_mutex_lock(&clients->lock);
    refuse(client, status, message);
    pthread_mutex_unlock(&clients->lock);
}

void clients_expire(struct clients *clients)
{
    char message[80];
    snprintf(message, sizeof(message), "no whole request came within %u seconds", clients->seconds);
    pthread_mutex_lock(&clients->lock);
    double now = seconds_now();
    for (struct client *client = clients->first; client; client = client->next) {
        if (client->phase == CLIENT_WAITS || now < client->deadline)
            continue;
        if (client->phase == CLIENT_ASKS)
            refuse(client, MHD_HTTP_REQUEST_TIMEOUT, message);
        else
            shutdown(client->socket, SHUT_RDWR);
    }
    pthread_mutex_unlock(&clients->lock);
}
