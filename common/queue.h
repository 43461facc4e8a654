/* Hands fixed-size messages from any threads to one, by copy. It has no bound: its users keep
 * their own. Thread: any; it locks itself. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

typedef struct Queue Queue;

Queue *queue_new(size_t message_size);
void queue_free(Queue *queue);
void queue_push(Queue *queue, const void *message);
/* Returns false if nothing came within `timeout_ms` (-1: for ever). */
bool queue_pop(Queue *queue, void *message, int timeout_ms);
