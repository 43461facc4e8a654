"""What is installed: from the Debian package, by `cmake --install`, and from a fresh clone."""

import os
import re
import shlex
import shutil
import subprocess

import pytest

from harness import PROGRAM, ROOT, TIMEOUT, millrace
from servers import run

BUILD = PROGRAM.parent
UNITS = "usr/lib/systemd/system"
# Nothing that could lead an installed program back to the checkout.
BARE = {"PATH": "/usr/bin:/bin"}


@pytest.fixture(scope="module")
def deb(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deb")
    run(["cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder])
    [path] = folder.glob("millrace_*.deb")
    return path


@pytest.fixture(scope="module")
def root(deb):
    run(["dpkg-deb", "-x", deb, deb.parent / "root"])
    return deb.parent / "root"


@pytest.fixture(scope="module")
def commands():
    """Each command's long options. The names come from the source, unlike those in the package."""
    source = "".join(path.read_text() for path in (ROOT / "cli").rglob("*.c"))
    names = re.findall(r'const Command COMMAND_\w+ = \{\s*\.name = "(.*?)"', source)
    assert {"capture", "errors retry"} < set(names)
    helps = {name: millrace(*name.split(), "--help").stdout for name in names}
    return {
        name: set(re.findall(r"^  (?:-\w,|   ) (--\S+)", text, re.M))
        for name, text in helps.items()
    }


def files(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}


def unit_settings(prefix, command):
    text = (prefix / f"lib/systemd/system/millrace-{command}@.service").read_text()
    return dict(re.findall(r"^(\w+)=(.*)", text, re.M))


def start_unit(pipe, prefix, command):
    """Runs the unit's command line, with the test's folder for /etc/millrace."""
    pipe.skip_without_a_broker("the units run capture and apply as two processes")
    pipe.config_file().rename(pipe.folder / "shop.yml")
    line = unit_settings(prefix, command)["ExecStart"]
    program, *words = line.replace("/etc/millrace/%i", str(pipe.folder / "shop")).split()
    return pipe.launch([prefix / "bin" / program, *words], command, cwd="/", env=BARE)


def assert_replicates(pipe, prefix):
    stages = {command: start_unit(pipe, prefix, command) for command in ("capture", "apply")}
    pipe.assert_equal()
    pipe.source.script("UPDATE item SET v = 'streamed' WHERE id = 2")
    pipe.wait()
    assert pipe.target.value("SELECT v FROM item WHERE id = 2") == "streamed"
    return stages


def test_the_package_replicates_and_reloads_by_its_units_commands(pipe, item, root):
    for stage in ("capture", "apply"):
        pipe.rules("{}", stage)
    for command, process in assert_replicates(pipe, root / "usr").items():
        reload = unit_settings(root / "usr", command)["ExecReload"]
        run(shlex.split(reload.replace("${MAINPID}", str(process.popen.pid))))
        process.await_log("reloaded the rules")


@pytest.mark.slow
def test_a_clone_builds_installs_and_replicates_by_the_manuals_commands(pipe, item, tmp_path):
    clone, prefix = tmp_path / "clone", tmp_path / "prefix"
    run(["git", "clone", ROOT.as_uri(), clone])
    line = re.search(r"^cmake --preset .*", (ROOT / "docs/deployment.md").read_text(), re.M)[0]
    line = f"{line.replace('sudo ', '')} --prefix {shlex.quote(str(prefix))}"
    run([line], shell=True, cwd=clone, timeout=10 * TIMEOUT)
    shutil.rmtree(clone)
    assert_replicates(pipe, prefix)


def test_cmake_installs_what_the_package_holds(root, tmp_path):
    run(["cmake", "--install", BUILD, "--prefix", tmp_path])
    assert files(tmp_path) == files(root / "usr")
    assert run([tmp_path / "bin/millrace", "--version"], env=BARE) == millrace("--version").stdout


def test_the_package_depends_on_what_the_program_links(deb, root):
    def field(name):
        return set(re.findall(r"(?:^|, )([^\s,]+)", run(["dpkg-deb", "-f", deb, name])))

    libraries = re.findall(r"NEEDED +(\S+)", run(["objdump", "-p", root / "usr/bin/millrace"]))
    owners = {run(["dpkg", "-S", f"*/{name}"]).split(":")[0] for name in libraries}
    assert "libpq5" in owners
    assert field("Depends") == owners
    assert "postgresql-client" in field("Recommends")


def test_configuring_the_package_makes_the_units_account(deb, root, tmp_path):
    run(["dpkg-deb", "-R", deb, tmp_path / "root"])
    (tmp_path / "root/etc").mkdir()
    run(
        [tmp_path / "root/DEBIAN/postinst", "configure"],
        env={**BARE, "DPKG_ROOT": str(tmp_path / "root")},
    )
    user = unit_settings(root / "usr", "capture")["User"]
    assert re.search(rf"^{user}:.*/nologin$", (tmp_path / "root/etc/passwd").read_text(), re.M)


@pytest.mark.parametrize("command", ["capture", "apply", "run"])
def test_systemd_accepts_the_unit_and_finds_it_confined(root, tmp_path, command):
    unit = tmp_path / f"millrace-{command}@shop.service"
    text = (root / UNITS / f"millrace-{command}@.service").read_text()
    unit.write_text(text.replace("ExecStart=", f"ExecStart={root}/usr/bin/"))
    done = subprocess.run(
        ["systemd-analyze", "verify", unit],
        env={**os.environ, "MANPATH": str(root / "usr/share/man")},
        capture_output=True,
        encoding="utf-8",
        check=False,
    )
    # It only warns of a setting that it does not know.
    assert done.returncode == 0 and "millrace" not in done.stderr, done.stderr
    run(["systemd-analyze", "security", "--offline=true", "--threshold=20", unit])


def test_the_units_do_not_restart_after_an_exit_that_needs_an_operator(pipe, picky, root):
    final = unit_settings(root / "usr", "apply")["RestartPreventExitStatus"].split()
    pipe.config["apply"]["disable_on_error"] = True
    pipe.backlog("INSERT INTO item VALUES (9, 'bad')")
    assert str(start_unit(pipe, root / "usr", "apply").await_exit()) in final
    pipe.config["apply"]["no_such_key"] = 1
    assert str(start_unit(pipe, root / "usr", "apply").await_exit()) in final


def test_the_man_page_has_every_command_and_option(root, commands):
    done = subprocess.run(
        ["man", "--warnings", "-M", root / "usr/share/man", "millrace"],
        env={**BARE, "MANWIDTH": "1000"},
        capture_output=True,
        encoding="utf-8",
        check=True,
    )
    assert done.stderr == ""
    common, *sections = re.split(r"^   (?=millrace )", done.stdout, flags=re.M)
    assert len(sections) == len(commands)
    for name, options in commands.items():
        [section] = [text for text in sections if text.startswith(f"millrace {name} ")]
        assert set(re.findall(r"^ +(?:-\w, )?(--\S+)", common + section, re.M)) >= options
        text = millrace(*name.split(), "--help").stdout
        description, example = re.search(
            r"\n\n(.*)\nOptions:.*\nExamples?:(.*)", text, re.S
        ).groups()
        for part in (description, example):
            assert " ".join(part.split()) in " ".join(section.split())


def bash_offers(root, lines, folder):
    script = f"source {root}/usr/share/bash-completion/completions/millrace\n"
    script += "read -r _ _ function _ < <(complete -p millrace)\n"
    for line in lines:
        words = re.split(" |(=)", f"millrace {line}")
        words = [word for word in words if word is not None]
        script += f"COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1}\n"
        script += '$function; echo "${COMPREPLY[*]}"\n'
    return run(["bash", "-c", script], cwd=folder, env=BARE)


def fish_offers(root, lines, folder):
    script = f"source {root}/usr/share/fish/vendor_completions.d/millrace.fish\n"
    for line in lines:
        script += (
            f"echo (complete -C 'millrace {line}' | string replace -r '^--[a-z-]+=|\\t.*' '')\n"
        )
    return run(
        ["fish", "--no-config", "-c", script], cwd=folder, env={**BARE, "HOME": str(folder.parent)}
    )


@pytest.mark.parametrize("offers", [bash_offers, fish_offers])
def test_completion_offers_commands_options_and_files(root, commands, tmp_path, offers):
    folder = tmp_path / "here"
    folder.mkdir()
    (folder / "shop.yml").touch()
    expected = {f"{name} --": options for name, options in commands.items()} | {
        "": {name.split()[0] for name in commands},
        "rules ": {name.split()[1] for name in commands if name.startswith("rules ")},
        "-c shop.yml errors ret": {"retry"},
        "capture -c ": {"shop.yml"},
        "capture --config=sh": {"shop.yml"},
        "enqueue ": {"shop.yml"},
        "enqueue --topic ": set(),
        "capture ": set(),
    }
    answers = offers(root, expected, folder).splitlines()
    assert {
        line: set(text.split()) for line, text in zip(expected, answers, strict=True)
    } == expected
