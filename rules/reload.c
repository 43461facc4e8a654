#include "rules/reload.h"

#include "common/log.h"

bool rulebook_open(Rulebook *book, const Config *config, Stage stage, atomic_bool *asked,
                   Error *err)
{
    *book = (Rulebook){config, asked};
    return rule_file_load_for(&book->current, config, stage, err);
}

void rulebook_close(Rulebook *book)
{
    rule_file_free(&book->current);
    rule_file_free(&book->next);
}

bool rulebook_consider(Rulebook *book, RulebookCheck *check, void *context, Error *err)
{
    if (book->has_next || !atomic_exchange(book->asked, false))
        return true;
    if (!book->current.path) {
        log_warning(
            "there is no rule file to reload; a change to the configuration takes a restart");
        return true;
    }
    book->has_next = rule_file_load_for(&book->next, book->config, book->current.stage, err) &&
                     check(context, &book->next, err);
    if (book->has_next)
        return true;
    rule_file_free(&book->next);
    if (err->kind != ERROR_USAGE && err->kind != ERROR_SETUP) {
        *book->asked = true;
        return false;
    }
    error_context(err, "keeping the old rules");
    log_error("WARNING", err);
    return true;
}

void rulebook_turn(Rulebook *book)
{
    if (!book->has_next)
        return;
    rule_file_free(&book->current);
    book->current = book->next;
    book->next = (RuleFile){0};
    book->has_next = false;
    log_info("reloaded the rules from \"%s\"", book->current.path);
}
