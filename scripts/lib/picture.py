"""Runs a small migration under load, and draws some commands and their output as a terminal."""

from __future__ import annotations

import html
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from servers import Kafka, Postgres, example_environment, run, spawn

LINE_HEIGHT = 18
COLUMN_WIDTH = 7.9


def transcript(program: Path, postgres: Postgres, kafka: Kafka, folder: Path) -> list[str]:
    options: dict[str, Any] = {"cwd": folder, "env": example_environment(program, postgres, kafka)}

    def shown(command: str) -> list[str]:
        return [f"$ {command}", *run(command.split(), **options).splitlines()]

    postgres.psql("CREATE DATABASE shop; CREATE DATABASE replica")
    (folder / "millrace.yml").write_text(
        f"name: shop\nsource: shop\ntarget: replica\nkafka: {{brokers: '{kafka.address}'}}\n"
    )
    run(["pgbench", "-iq", "shop"], **options)
    run(["millrace", "copy-schema"], **options)
    pipeline = spawn(["millrace", "run"], folder / "run.log", **options)
    run(["millrace", "wait"], **options)
    load = spawn(["pgbench", "-n", "-R500", "-T8", "shop"], folder / "load.log", **options)
    time.sleep(6)  # Long enough for a rate to show.
    lines = shown("millrace status")
    load.wait()
    lines += shown("millrace verify") + shown("millrace cutover")
    pipeline.terminate()
    pipeline.wait()
    return lines


def draw(lines: list[str]) -> str:
    width = round(COLUMN_WIDTH * max(map(len, lines))) + 32
    height = LINE_HEIGHT * len(lines) + 24
    texts = "".join(
        f'<text x="16" y="{26 + LINE_HEIGHT * number}" xml:space="preserve"'
        f' fill="{"#8fd18f" if line.startswith("$") else "#e6e6e6"}">{html.escape(line)}</text>\n'
        for number, line in enumerate(lines)
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
        f' font-family="monospace" font-size="13">\n'
        f'<rect width="{width}" height="{height}" rx="6" fill="#1e2227"/>\n{texts}</svg>\n'
    )


def main() -> None:
    program, picture = map(Path, sys.argv[1:])
    with (
        Postgres({"wal_level": "logical"}) as postgres,
        Kafka() as kafka,
        tempfile.TemporaryDirectory() as folder,
    ):
        picture.write_text(draw(transcript(program, postgres, kafka, Path(folder))))


if __name__ == "__main__":
    main()
