#include "common/config/config.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MINIMAL "name: shop\nsource: dbname=a\ntarget: dbname=b\nkafka:\n  brokers: k:9092\n"

static char folder[] = "/tmp/millrace-test-XXXXXX";
static Config config;
static Error err;

static void set_up(void)
{
    cr_assert(mkdtemp(folder) && chdir(folder) == 0 && mkdir("etc", 0700) == 0);
}

static void tear_down(void)
{
    config_free(&config);
    unlink("etc/m.yml");
    unlink("etc/secret");
    rmdir("etc");
    rmdir(folder);
}

TestSuite(config, .init = set_up, .fini = tear_down);

static void write_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");
    cr_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

/* Returns "ok", or the error. */
static const char *load(const char *text)
{
    config_free(&config);
    write_file("etc/m.yml", text);
    if (config_load(&config, "etc/m.yml", NEEDS_SOURCE | NEEDS_TARGET | NEEDS_KAFKA, &err))
        return "ok";
    cr_assert_eq(err.kind, ERROR_USAGE);
    return err.message;
}

Test(config, four_keys_are_enough)
{
    cr_assert_str_eq(load(MINIMAL), "ok");
    cr_assert_str_eq(config.kafka.topic, "millrace.shop");
    cr_assert_str_eq(config.apply.name, "shop");
    cr_assert_str_eq(config.apply.commit_serialization, "full");
    cr_assert_str_eq(config.capture.replica_identity, "auto");
    cr_assert(config.capture.copy && config.apply.parallelism == 4 &&
              config.kafka.retention_ms == RETENTION_FOREVER);
}

Test(config, json_and_loose_spellings_are_read)
{
    cr_assert_str_eq(
        load("\xef\xbb\xbf{\"name\": \"s\", \"source\": \"a\", \"target\": \"b\",\r\n"
             "\"kafka\": {\"brokers\": [\"x:1\", \"y:2\"], \"retention\": \"36h\"},\r\n"
             "\"capture\": {\"copy\": \"No\"}, \"apply\": {\"commit_serialization\": "
             "\"DEPENDENT\"}}"),
        "ok");
    cr_assert_str_eq(config.kafka.brokers, "x:1,y:2");
    cr_assert_eq(config.kafka.retention_ms, 129600000);
    cr_assert_not(config.capture.copy);
    cr_assert_str_eq(config.apply.commit_serialization, "dependent");
}

Test(config, limits_take_infinite_and_an_scn_takes_either_spelling)
{
    cr_assert_str_eq(load(MINIMAL "apply: {start_scn: 1/a, maximum_scn: 5000000000, rules: r.yml,\n"
                                  "  time_limit: INFINITE, transaction_limit: 7}\n"),
                     "ok");
    cr_assert_eq(config.apply.start_scn, 4294967306);
    cr_assert_eq(config.apply.maximum_scn, 5000000000);
    cr_assert_eq(config.apply.time_limit, CONFIG_INFINITE);
    cr_assert_eq(config.apply.transaction_limit, 7);
    cr_assert_str_eq(config.apply.rules, "etc/r.yml");
    cr_assert_str_neq(load(MINIMAL "apply: {start_scn: infinite}\n"), "ok");
    cr_assert_str_neq(load(MINIMAL "apply: {start_scn: 1/}\n"), "ok");
    cr_assert_str_neq(load(MINIMAL "apply: {maximum_scn: 1/100000000}\n"), "ok");
}

Test(config, variables_and_files_expand_once)
{
    setenv("SERVERS", "7", true);
    setenv("EMPTY", "", true);
    write_file("etc/secret", "p${SERVERS}\r\n");
    cr_assert_str_eq(load(MINIMAL "  topic: ${EMPTY:-t}${UNSET:-}\n  properties:\n    "
                                  "sasl.password: ${file:secret}$${x}$\n"
                                  "apply:\n  parallelism: ${SERVERS}\n"),
                     "ok");
    cr_assert_str_eq(config.kafka.topic, "t");
    cr_assert_str_eq(config.kafka.properties->value, "p${SERVERS}${x}$");
    cr_assert_eq(config.apply.parallelism, 7);
    cr_assert_str_eq(load(MINIMAL "  topic: ${UNSET}\n"),
                     "etc/m.yml:6: environment variable UNSET is not set");
    cr_assert_str_eq(load(MINIMAL "  topic: ${file:none}\n"),
                     "etc/m.yml:6: could not open \"etc/none\": No such file or directory");
}

Test(config, an_unknown_key_names_the_nearest)
{
    cr_assert_str_eq(load(MINIMAL "apply:\n  paralelism: 2\n"),
                     "etc/m.yml:7: unknown key \"apply.paralelism\"");
    cr_assert_str_eq(err.hint, "The nearest known key is \"apply.parallelism\".");
    load(MINIMAL "parallelism: 2\n");
    cr_assert_str_eq(err.hint, "The nearest known key is \"apply.parallelism\".");
    load(MINIMAL "Aply:\n  parallelism: 2\n");
    cr_assert_str_eq(err.hint, "The nearest known key is \"apply\".");
    load(MINIMAL "apply.parallelism: 2\n");
    cr_assert_str_eq(err.hint,
                     "Write \"parallelism\" on its own line, indented below its section.");
}

Test(config, a_key_of_a_missing_feature_is_refused_unless_it_asks_for_nothing)
{
    cr_assert_str_eq(
        load(MINIMAL "capture: {method: snapshot_log, messages: a}\n"),
        "etc/m.yml:1: capture.messages needs capture.method: wal, as messages are only in the WAL");
    cr_assert_str_eq(load(MINIMAL "capture: {ddl: no, method: wal}\napply: {captured: true}\n"),
                     "ok");
}

Test(config, a_wrong_value_gives_line_key_and_reason)
{
    static const char *const cases[][2] = {
        {MINIMAL "apply:\n  parallelism: 0\n",
         "7: apply.parallelism: \"0\" is not a whole number from 1 to 64"},
        {MINIMAL "apply:\n  parallelism:\n", "7: apply.parallelism: the value is missing"},
        {MINIMAL "capture:\n  copy: maybe\n",
         "7: capture.copy: \"maybe\" is neither true nor false"},
        {MINIMAL "capture: {replica_identity: fu}\n",
         "6: capture.replica_identity: \"fu\" is not one of: auto, full, keep"},
        {MINIMAL "  retention: 7\n", "6: kafka.retention: \"7\" is not a duration"},
        {MINIMAL "  topic: a/b\n", "6: kafka.topic: \"a/b\" is not a name that Kafka allows"},
        {MINIMAL "  properties:\n    acks: 1\n",
         "7: kafka.properties: \"acks\" cannot be set, because Millrace depends on its own value"},
        {MINIMAL "  properties:\n    nope: 1\n",
         "7: kafka.properties: No such configuration property: \"nope\""},
        {MINIMAL "name: again\n", "6: key \"name\" is already set on line 1"},
        {MINIMAL "apply: 4\n", "6: apply: expected lines of the form \"key: value\""},
        {MINIMAL "---\nname: two\n", "7: a second YAML document starts here; remove the ---"},
        {"name: My Shop\n", "1: name: \"My Shop\" cannot be used as a name"},
        {"name: shop\n", "1: key \"source\" is missing"},
        {"name: a\nkafka:\n\tbrokers: k\n",
         "3: not valid YAML: found character that cannot start any token"},
        {"name: a\nkafka: {brokers: 'k:99999'}\n",
         "2: kafka.brokers: expected host:port, or several with commas between"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        cr_expect_str_eq(load(cases[i][0]) + strlen("etc/m.yml:"), cases[i][1]);
}

Test(config, what_came_with_pasting_is_named)
{
    load("kafka:\xc2\xa0\n  brokers: k:9092\n");
    cr_assert_str_eq(err.hint, "The file has no-break spaces; replace them with ordinary ones.");
    load("```yaml\n" MINIMAL "```\n");
    cr_assert_str_eq(err.hint, "Remove the lines with ```.");
}

Test(config, no_error_repeats_a_password)
{
    static const char *const files[] = {
        "source: postgresql://app:hunter2%zz@db/shop\n",
        "source: postgresql://app:hunter2/x@db/shop\n",
        "source: postgresql://app:x@hunter2@db/shop\n",
        "source: password=x hunter2\n",
        "source: user= password=hunter2\n",
        "source:postgresql://app:hunter2@db/shop: x\n",
        "source: password=${hunter2!}\n",
        "kafka:\n  brokers: app:hunter2@k:9092\n",
    };
    for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
        cr_expect_null(strstr(load(files[i]), "missing"), "accepted %s", files[i]);
        cr_expect(!strstr(err.message, "hunter2") && !strstr(err.detail, "hunter2") &&
                      !strstr(err.hint, "hunter2"),
                  "%s", err.message);
    }
}
