#!/usr/bin/env python3
"""Checks the manual's links, and runs its commands.

Usage: tests/docs/run.py PATH_TO_BILLET [PAGE...]

Each page runs in a temporary folder of its own, which holds a copy of examples/.

- A fenced block whose first line is a comment with a file name, such as `# fleet.yaml`, is written
  to that file before any command runs.
- The `sh` blocks run in order under `bash -e -o pipefail`. Exported variables carry over.
- An `sh` block that starts with `billet serve` runs in the background, in place of the page's
  previous server. It listens on a free loopback port, which replaces 7373 throughout the page.
- A `text` block right after an `sh` block must be part of its output. `…` stands for any text.

These HTML comments change that. The first two go on the line before a block.

    <!-- exit status: 3 -->
    <!-- not run: REASON -->
    <!-- page not run: REASON -->
"""

import contextlib
import http.client
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

CHECKOUT = Path(__file__).resolve().parents[2]
BLOCK_TIMEOUT_S = 120
SERVER_START_TIMEOUT_S = 120
SERVER_STOP_TIMEOUT_S = 30

FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
CODE_SPAN = re.compile(r"`[^`]*`")
LINK_TARGET = re.compile(r"\]\(([^)\s]+)\)")
HEADING = re.compile(r"^#+ +(.+)$", re.MULTILINE)
FILE_NAME = re.compile(r"# ([\w./-]+\.\w+)\n")
BLOCK_MARKER = re.compile(r"<!-- (exit status|not run): ((?:(?!-->).)+) -->\s*\Z", re.DOTALL)
PAGE_MARKER = re.compile(r"^<!-- page not run: (.+?) -->", re.MULTILINE | re.DOTALL)
DEFAULT_ADDRESS = re.compile(r"(localhost|127\.0\.0\.1):7373")


class Failure(Exception):
    """A block did not do what its page says."""


@dataclass
class Block:
    """A fenced block of a page."""

    line: int
    language: str
    body: str
    exit_status: int = 0
    not_run: str | None = None
    shown_output: str | None = None


def name_of(page: Path) -> str:
    return page.relative_to(CHECKOUT).as_posix()


def line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def blank_out(pattern: re.Pattern[str], text: str) -> str:
    """Removes each match but for its line breaks, so that line numbers stay right."""
    return pattern.sub(lambda match: "\n" * match[0].count("\n"), text)


def anchors_of(page: Path) -> set[str]:
    """The anchors that GitHub gives the page's headings."""
    anchors: set[str] = set()
    for heading in HEADING.findall(blank_out(FENCE, page.read_text("utf-8"))):
        slug = re.sub(r"[^\w\- ]", "", LINK_TARGET.sub("", heading).lower()).replace(" ", "-")
        anchor = slug
        repeats = 0
        while anchor in anchors:
            repeats += 1
            anchor = f"{slug}-{repeats}"
        anchors.add(anchor)
    return anchors


def broken_links(page: Path) -> list[str]:
    prose = blank_out(CODE_SPAN, blank_out(FENCE, page.read_text("utf-8")))
    problems = []
    for link in LINK_TARGET.finditer(prose):
        if re.match(r"[a-z]+:", link[1]):
            continue
        path, _, anchor = unquote(link[1]).partition("#")
        target = page.parent / path if path else page
        where = f"{name_of(page)}:{line_at(prose, link.start())}"
        if not target.exists():
            problems.append(f"{where}: the link {link[1]} names no file")
        elif anchor and target.suffix == ".md" and anchor not in anchors_of(target):
            problems.append(f"{where}: the link {link[1]} names no heading")
    return problems


def blocks_of(text: str) -> list[Block]:
    blocks: list[Block] = []
    previous_end = 0
    for fence in FENCE.finditer(text):
        before = text[previous_end : fence.start()]
        previous_end = fence.end()
        block = Block(line_at(text, fence.start()), fence[2], textwrap.dedent(fence[3]))
        if marker := BLOCK_MARKER.search(before):
            if marker[1] == "exit status":
                block.exit_status = int(marker[2])
            else:
                block.not_run = " ".join(marker[2].split())
        if block.language == "text" and blocks and not before.strip():
            blocks[-1].shown_output = block.body
        blocks.append(block)
    return blocks


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])


def signal_group(process: subprocess.Popen[bytes], number: signal.Signals) -> None:
    """Signals a block's shell, and whatever that has started."""
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, number)


def shows(output: str, shown: str) -> bool:
    """Whether the output has each part of `shown`, in order."""
    position = 0
    for part in re.split(r"…\n?", shown):
        position = output.find(part, position)
        if position < 0:
            return False
        position += len(part)
    return True


class Terminal:
    """Where one page's commands run: a folder, an environment, and at most one server."""

    def __init__(self, billet: Path, scratch: Path) -> None:
        self.scratch = scratch
        self.folder = scratch / "work"
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.server: subprocess.Popen[bytes] | None = None
        build_products = shutil.ignore_patterns("target", "node_modules", ".venv")
        shutil.copytree(CHECKOUT / "examples", self.folder / "examples", ignore=build_products)
        (scratch / "exports").touch()

        # The caller's own server and token must not reach the manual's commands.
        self.environment = {
            name: value
            for name, value in os.environ.items()
            if name == "BILLET_CACHE" or not name.startswith("BILLET_")
        }
        self.environment |= {
            "PATH": f"{CHECKOUT / 'tests/docs/bin'}{os.pathsep}{os.environ['PATH']}",
            "DOCS_BILLET": str(billet),
            "DOCS_ADDRESS": self.address,
            "DOCS_EXPORTS": str(scratch / "exports"),
            "no_proxy": "127.0.0.1",
            "NO_PROXY": "127.0.0.1",
        }

    def write_file(self, name: str, contents: str) -> None:
        path = self.folder / name
        if not path.resolve().is_relative_to(self.folder.resolve()):
            raise Failure(f"the file {name} is outside the page's folder")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(contents, "utf-8")

    def spawn(self, script: str, log: Path) -> subprocess.Popen[bytes]:
        script = 'source "$DOCS_EXPORTS"\n' + DEFAULT_ADDRESS.sub(self.address, script)
        with log.open("wb") as output:
            return subprocess.Popen(
                ["bash", "-e", "-o", "pipefail", "-c", script],
                cwd=self.folder,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def run(self, block: Block) -> None:
        log = self.scratch / "block.log"
        process = self.spawn("trap 'export -p > \"$DOCS_EXPORTS\"' EXIT\n" + block.body, log)
        try:
            status = process.wait(BLOCK_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            raise Failure(f"still running after {BLOCK_TIMEOUT_S} s") from None
        finally:
            signal_group(process, signal.SIGKILL)
            process.wait()
        output = log.read_text("utf-8", errors="replace")
        if status != block.exit_status:
            raise Failure(f"exit status {status}, expected {block.exit_status}:\n{output}")
        if block.shown_output and not shows(output, block.shown_output):
            raise Failure(f"the page shows:\n{block.shown_output}but the output is:\n{output}")

    def start_server(self, block: Block) -> None:
        self.stop_server()
        log = self.scratch / "server.log"
        self.server = self.spawn(f"exec {block.body}", log)
        deadline = time.monotonic() + SERVER_START_TIMEOUT_S
        while not self.server_is_ready():
            if self.server.poll() is not None or time.monotonic() > deadline:
                raise Failure(f"the server did not start:\n{log.read_text('utf-8')}")
            time.sleep(0.05)

    def server_is_ready(self) -> bool:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=5)
        try:
            connection.request("GET", "/readyz")
            return connection.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False
        finally:
            connection.close()

    def stop_server(self) -> None:
        if self.server is None:
            return
        self.server.terminate()
        try:
            self.server.wait(SERVER_STOP_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            signal_group(self.server, signal.SIGKILL)
            self.server.wait()
        self.server = None


def run_page(billet: Path, page: Path, blocks: list[Block]) -> list[str]:
    """Runs the blocks until one fails, since those after it would fail for the same reason."""
    with tempfile.TemporaryDirectory(prefix="billet-docs-") as scratch:
        terminal = Terminal(billet, Path(scratch))
        try:
            for block in blocks:
                if block.language != "sh" and (name := FILE_NAME.match(block.body)):
                    terminal.write_file(name[1], block.body)
            for block in blocks:
                if block.language != "sh" or block.not_run:
                    continue
                if re.match(r"billet serve\s", block.body):
                    terminal.start_server(block)
                else:
                    terminal.run(block)
        except Failure as failure:
            return [f"{name_of(page)}:{block.line}: {failure}"]
        finally:
            terminal.stop_server()
    return []


def main(arguments: list[str]) -> int:
    if not arguments or not Path(arguments[0]).is_file():
        print(__doc__, file=sys.stderr)
        return 2
    billet = Path(arguments[0]).resolve()
    pages = [Path(argument).resolve() for argument in arguments[1:]]
    if not pages:
        pages = [CHECKOUT / "README.md", CHECKOUT / "CONTRIBUTING.md"]
        pages += sorted((CHECKOUT / "docs").rglob("*.md"))

    problems = []
    to_run = 0
    left_out = 0
    for page in pages:
        problems += broken_links(page)
        text = page.read_text("utf-8")
        blocks = blocks_of(text)
        commands = [block for block in blocks if block.language == "sh"]
        marker = PAGE_MARKER.search(blank_out(FENCE, text))
        if marker:
            reason = marker[1]
            print(f"not run  {name_of(page)}, {len(commands)} blocks: {' '.join(reason.split())}")
            left_out += len(commands)
            continue
        for block in commands:
            if block.not_run:
                print(f"not run  {name_of(page)}:{block.line}: {block.not_run}")
                left_out += 1
            else:
                to_run += 1
        if any(not block.not_run for block in commands):
            problems += run_page(billet, page, blocks)

    for problem in problems:
        print(f"\nFAILED   {problem}")
    print(f"\n{len(pages)} pages, {to_run} blocks, {left_out} left out, {len(problems)} failed.")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
