#include "admin/verify/catch_up.h"

#include "admin/wait.h"
#include "common/clock.h"

enum {
    STAGE_CHECK_MS = 15000
}; /* How long to wait before checking that the pipeline still runs. */

void catch_up_init(CatchUp *catch_up)
{
    *catch_up = (CatchUp){0};
    pthread_mutex_init(&catch_up->lock, NULL);
}

void catch_up_free(CatchUp *catch_up)
{
    pthread_mutex_destroy(&catch_up->lock);
}

static bool wait_while_running(CatchUp *catch_up, AdminSession *session, Waiter *waiter,
                               Cancel *timeout, Error *err)
{
    while (!catch_up->stopped_stage) {
        WaitResult wait;
        timeout->deadline_ms = clock_ms() + STAGE_CHECK_MS;
        if (waiter_wait(waiter, &wait, err)) {
            catch_up->parked = wait.parked > catch_up->parked ? wait.parked : catch_up->parked;
            break;
        }
        if (err->kind != ERROR_CANCELLED || !cancel_check(session->cancel, err))
            return false;
        if (!admin_find_stopped_stage(session, &catch_up->stopped_stage, err))
            return false;
    }
    return true;
}

bool catch_up_wait(CatchUp *catch_up, AdminSession *session, Error *err)
{
    Cancel timeout;
    cancel_init(&timeout, session->cancel);
    pthread_mutex_lock(&catch_up->lock);
    Waiter *waiter = waiter_new(&(WaitRequest){.config = session->config, .cancel = &timeout});
    bool ok = wait_while_running(catch_up, session, waiter, &timeout, err);
    waiter_free(waiter);
    pthread_mutex_unlock(&catch_up->lock);
    cancel_free(&timeout);
    return ok;
}
