/* Keeps a reader's place in a consumer group. The member that is given the topic's one partition is
 * the only one to read it, and does so with a Feed. Thread: its owner. */
#pragma once

#include "common/config/config.h"
#include "common/halt.h"

typedef struct Group Group;

typedef struct {
    int64_t offset; /* Or FEED_OLDEST. */
    char note[256];
} Bookmark;

/* The group of the apply with that name. */
#define GROUP_NAME_FORMAT "millrace.%s"
/* The note on an offset that is there only for lag tools. It is nobody's place to resume from. */
#define GROUP_NOTE_FOR_SHOW "the target keeps this apply's place"

bool group_note_is_for_show(const void *note, size_t size);

/* It does not join yet. Borrows all three. */
Group *group_open(const KafkaConfig *config, const char *name, const Halt *halt, Error *err);
void group_close(Group *group);
/* Needs no membership. */
bool group_read(Group *group, Bookmark *bookmark, Error *err);
bool group_count_members(Group *group, int *count, Error *err);
/* Joins, and waits, saying so, while another member has the partition. */
bool group_acquire(Group *group, Error *err);
/* Stores `bookmark` soon. Call it often: it fails with ERROR_AGAIN once the partition is lost. */
bool group_keep(Group *group, const Bookmark *bookmark, Error *err);
/* Whether the last one given is stored. */
bool group_is_stored(const Group *group);
