#include "cli/help.h"

static void print_options(FILE *out, const Option *options, size_t most)
{
    for (const Option *option = options; option < options + most && option->name; option++) {
        char usage[64];
        snprintf(usage, sizeof usage, "%s %s", option->name, option->value ? option->value : "");
        if (option->letter)
            fprintf(out, "  -%c, --%-16s %s\n", option->letter, usage, option->help);
        else
            fprintf(out, "      --%-16s %s\n", usage, option->help);
    }
}

static void print_overview(FILE *out)
{
    fputs("Millrace replicates PostgreSQL to PostgreSQL through Kafka, whole transactions\n"
          "at a time and exactly once.\n\n"
          "Usage: millrace COMMAND [OPTIONS]\n\nCommands:\n",
          out);
    for (const Command *const *command = COMMANDS; *command; command++)
        fprintf(out, "  %-9s %s\n", (*command)->name, (*command)->summary);
    fputs("\nOptions:\n", out);
    print_options(out, COMMON_OPTIONS, COMMON_OPTION_COUNT);
    fputs("\nExample, with this in millrace.yml and the same tables, empty, on the target:\n"
          "  name: shop\n"
          "  source: postgresql://app@db1/shop\n"
          "  target: postgresql://app@db2/shop\n"
          "  kafka:\n"
          "    brokers: localhost:9092\n\n"
          "  millrace capture & millrace apply & millrace wait\n\n"
          "Exit status: 0 fine, 1 failed, 2 wrong usage or configuration, 3 timed out.\n",
          out);
}

void help_print(FILE *out, const Command *command)
{
    if (!command) {
        print_overview(out);
        return;
    }
    fprintf(out, "Usage: millrace %s [OPTIONS]\n\n%s\n\nOptions:\n", command->name,
            command->description);
    print_options(out, command->options, COMMAND_MAX_OPTIONS);
    print_options(out, COMMON_OPTIONS, COMMON_OPTION_COUNT);
    fprintf(out, "\nExample:\n  %s\n", command->example);
}

void help_print_version(FILE *out)
{
    fputs("millrace " MILLRACE_VERSION "\n", out);
}
