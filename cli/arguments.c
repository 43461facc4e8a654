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
    for (size_t i = 0; i < most && options[i].name; i++) {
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

/* The command may come after its own options, so any command's can have a value to step over. */
static bool takes_next_word(const char *word)
{
    Arguments unused;
    Match match;
    for (const Command *const *command = COMMANDS; *command; command++)
        if (match_option(word, *command, &unused, &match))
            return match.option->value && !match.attached;
    return false;
}

static bool find_command(const char *name, Arguments *arguments, Error *err)
{
    const Command *nearest = COMMANDS[0];
    for (const Command *const *command = COMMANDS + 1; *command; command++)
        if (text_distance(name, (*command)->name) < text_distance(name, nearest->name))
            nearest = *command;
    if (strcmp(name, nearest->name) == 0) {
        arguments->command = nearest;
        return true;
    }
    error_set(err, ERROR_USAGE, "unknown command \"%s\"", name);
    if (text_distance(name, nearest->name) <= 2)
        return FAIL_HINT(err, "Did you mean \"%s\"?", nearest->name);
    return FAIL_HINT(err, "\"millrace --help\" lists the commands.");
}

static bool take_positional_words(const char *const *words, Arguments *arguments, Error *err)
{
    for (; *words; words++) {
        if (**words == '-') {
            words += words[1] && takes_next_word(*words);
        } else if (strcmp(*words, "help") == 0) {
            arguments->common[OPTION_HELP] = "";
        } else if (arguments->command) {
            error_set(err, ERROR_USAGE, "\"%s\" takes no argument such as \"%s\"",
                      arguments->command->name, *words);
            return FAIL_HINT(err, "Name a configuration file with -c FILE.");
        } else if (!find_command(*words, arguments, err)) {
            return false;
        }
    }
    return true;
}

bool arguments_parse(const char *const *words, Arguments *arguments, Error *err)
{
    *arguments = (Arguments){0};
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
        if (!match.option->value)
            *match.slot = "";
        else
            *match.slot = match.attached ? match.attached : *++words;
    }
    return true;
}
