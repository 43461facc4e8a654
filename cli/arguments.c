#include "cli/arguments.h"

#include "common/text.h"

typedef struct {
    const Option *option;
    const char **slot;
    const char *attached; /* As in --timeout=5 or -n5. */
} Match;

static bool match_in(const char *word, const Option *options, size_t most, const char **slots,
                     Match *match)
{
    for (size_t i = 0; i < most; i++) {
        if (!options[i].name)
            continue;
        size_t length = strlen(options[i].name);
        const char *rest;
        if (word[1] == '-' && strncmp(word + 2, options[i].name, length) == 0 &&
            (!word[2 + length] || word[2 + length] == '='))
            rest = word[2 + length] ? word + 3 + length : NULL;
        else if (options[i].letter && word[1] == options[i].letter)
            rest = word[2] ? word + 2 : NULL;
        else
            continue;
        *match = (Match){&options[i], &slots[i], rest};
        return true;
    }
    return false;
}

static bool match_option(const char *word, const Command *command, Arguments *arguments,
                         Match *match)
{
    return match_in(word, COMMON_OPTIONS, COMMON_OPTION_COUNT, arguments->common, match) ||
           (command &&
            match_in(word, command->options, COMMAND_MAX_OPTIONS, arguments->options, match));
}

/* The command may come after its own options, so any command's can have a value to step over.
 * Once it is `known`, its own meaning counts: -f takes a value in one command and none in another.
 */
static bool takes_next_word(const char *word, const Command *known)
{
    Arguments unused;
    Match match;
    if (match_option(word, known, &unused, &match))
        return match.option->value && !match.attached;
    for (const Command *const *command = COMMANDS; *command; command++)
        if (match_option(word, *command, &unused, &match))
            return match.option->value && !match.attached;
    return false;
}

/* Takes a command's name, or the next word of it. */
static bool find_command(const char *word, Arguments *arguments, Error *err)
{
    const char *group = arguments->group;
    const char *name = group ? arena_format(&arguments->arena, "%s %s", group, word) : word;
    const char *nearest = NULL;
    for (const Command *const *command = COMMANDS; *command; command++) {
        const char *full = (*command)->name;
        const char *as_far = group ? full : arena_text(&arguments->arena, full, strcspn(full, " "));
        if (strcmp(name, full) == 0)
            arguments->command = *command;
        else if (command_is_in(*command, name))
            arguments->group = word;
        if (!nearest || text_distance(name, as_far) < text_distance(name, nearest))
            nearest = as_far;
    }
    if (arguments->command || arguments->group != group)
        return true;
    error_set(err, ERROR_USAGE, "unknown command \"%s\"", name);
    if (text_distance(name, nearest) <= 2)
        return FAIL_HINT(err, "Did you mean \"%s\"?", nearest);
    return FAIL_HINT(err, "\"millrace --help\" lists the commands.");
}

static bool take_positional_words(const char *const *words, Arguments *arguments, Error *err)
{
    for (const char **operand = arguments->operands; *words; words++) {
        if (**words == '-') {
            words += words[1] && takes_next_word(*words, arguments->command);
        } else if (strcmp(*words, "help") == 0) {
            arguments->common[OPTION_HELP] = "";
        } else if (!arguments->command) {
            if (!find_command(*words, arguments, err))
                return false;
        } else if (arguments->command->operands) {
            *operand++ = *words;
        } else {
            error_set(err, ERROR_USAGE, "\"%s\" takes no argument such as \"%s\"",
                      arguments->command->name, *words);
            return FAIL_HINT(err, "Name a configuration file with -c FILE.");
        }
    }
    return true;
}

static bool take_value(Arguments *arguments, const Match *match, const char *value, Error *err)
{
    Given *end = arguments->given;
    while (end->value)
        end++;
    bool is_own =
        match->slot >= arguments->options && match->slot < arguments->options + COMMAND_MAX_OPTIONS;
    if (is_own && *match->slot && match->option->value && !match->option->repeats)
        return FAIL(err, ERROR_USAGE, "option --%s may be given only once", match->option->name);
    if (is_own)
        *end = (Given){(size_t)(match->slot - arguments->options), value};
    *match->slot = value;
    return true;
}

/* One that is not in brackets must be there, once. */
static bool check_operands(const Arguments *arguments, Error *err)
{
    const Command *command = arguments->command;
    if (!command || !command->operands || *command->operands == '[' ||
        arguments->common[OPTION_HELP] || arguments->common[OPTION_VERSION] ||
        (arguments->operands[0] && !arguments->operands[1]))
        return true;
    error_set(err, ERROR_USAGE, "\"%s\" takes one %s", command->name, command->operands);
    return FAIL_HINT(err, "For example: %s", command->example);
}

bool arguments_parse(const char *const *words, Arguments *arguments, Error *err)
{
    size_t count = 0;
    while (words[count])
        count++;
    *arguments = (Arguments){0};
    arguments->given = ARENA_NEW(&arguments->arena, Given, count + 1);
    arguments->operands = ARENA_NEW(&arguments->arena, const char *, count + 1);
    if (!take_positional_words(words, arguments, err))
        return false;
    const Command *command = arguments->command;
    for (; *words; words++) {
        Match match;
        if (**words != '-')
            continue;
        if (!match_option(*words, command, arguments, &match)) {
            /* What follows an = might be a password. */
            error_set(err, ERROR_USAGE, "unknown option \"%.*s\"", (int)strcspn(*words, "="),
                      *words);
            return FAIL_HINT(err, "\"millrace %s%s--help\" lists the options.",
                             command ? command->name : "", command ? " " : "");
        }
        if (!match.option->value && match.attached)
            return FAIL(err, ERROR_USAGE, "option --%s takes no value", match.option->name);
        if (match.option->value && !match.attached && !words[1])
            return FAIL(err, ERROR_USAGE, "option --%s needs a value: %s", match.option->name,
                        match.option->value);
        if (match.option->value && !match.attached)
            match.attached = *++words;
        if (!take_value(arguments, &match, match.attached ? match.attached : "", err))
            return false;
    }
    return check_operands(arguments, err);
}
