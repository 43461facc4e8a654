/* Sets the source up for capture from the WAL, and keeps the publication as capture made it.
 * source/sql/publication_routines.sql has the design of the repair. Thread: the Source's. */
#pragma once
#include "capture/source/source.h"

/* These four are members of WAL_METHOD; see CaptureMethod. */
bool wal_setup_check_server(Source *source, Error *err);
/* Creates the event triggers that are missing, if the role may. */
bool wal_setup_install(Source *source, Error *err);
bool wal_setup_begin_stream(Source *source, ExportedSnapshot *export, Error *err);
/* Also requests a copy of the tables whose changes the altered publication has left out. */
bool wal_setup_repair(Source *source, Error *err);
