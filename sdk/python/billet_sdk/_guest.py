"""Binds the exported scorer to the WIT contract. This is the module that is componentized."""

import importlib
import io
import json
import os
import sys
from collections.abc import Callable
from typing import Any, get_type_hints

from componentize_py_types import Err
from wit_world import exports
from wit_world.imports import host, types

from . import _columns, _config, _scorer
from ._inputs import Setup

# Everything is imported while building, since a running plugin has no files to import from.
importlib.import_module("scorer")
if len(_scorer.exported) != 1:
    raise TypeError("scorer.py must mark exactly one Scorer with @export")
PLUGIN: Any = _scorer.exported[0]
CONFIG = get_type_hints(PLUGIN.__init__).get("config")
if CONFIG is None:
    raise TypeError("a scorer needs __init__(self, config: Config, setup: Setup)")
MANIFEST = types.Manifest(
    name=PLUGIN.name,
    version=PLUGIN.version,
    description=(PLUGIN.__doc__ or "").strip().partition("\n")[0].rstrip("."),
    config_schema=json.dumps(_config.schema(CONFIG)),
)


class Log(io.TextIOBase):
    """Sends what is printed to the host's log, line by line."""

    pending = ""

    def write(self, text: str) -> int:
        *lines, self.pending = (self.pending + text).split("\n")
        for line in lines:
            host.log(line)
        return len(text)


def _sentence(error: BaseException) -> str:
    """The exception, and the innermost line of the author's code that it passed through."""
    place, frame = "", error.__traceback__
    while frame is not None:
        code = frame.tb_frame.f_code
        is_own = os.path.basename(code.co_filename) == "scorer.py"
        place = f" (scorer.py:{frame.tb_lineno}, in {code.co_name})" if is_own else place
        frame = frame.tb_next
    return f"{type(error).__name__}: {error}{place}"


class Running:
    """The one configured scorer. The runtime makes a new `Scorer` below for every call."""

    scorer: _scorer.Scorer
    setup: Setup


def _each(method: Callable[[Any], Any], batch: types.Batch, *kinds: type) -> list[Any]:
    try:
        answers = list(map(method, _columns.nodes(Running.setup.declared, batch)))
    except BaseException as error:
        raise Err(_sentence(error)) from error
    for kind in set(map(type, answers)):
        if not issubclass(kind, kinds):
            raise Err(f"{method.__name__} returned {kind.__name__}, and not {kinds[0].__name__}")
    return answers


class Scorer(exports.Scorer):
    def describe(self) -> types.Manifest:
        return MANIFEST

    def configure(self, config_json: str) -> types.Setup:
        sys.stdout = sys.stderr = Log()
        Running.setup = setup = Setup()
        try:
            Running.scorer = PLUGIN(_config.read(CONFIG, json.loads(config_json)), setup)
        except ValueError as error:
            raise Err(str(error)) from error
        except BaseException as error:
            raise Err(_sentence(error)) from error
        return types.Setup(
            inputs=[it.name for it in setup.declared if not it.for_reasons],
            reason_inputs=[it.name for it in setup.declared if it.for_reasons],
            lowest=setup.lowest,
            highest=setup.highest,
            may_veto=setup.vetoes,
        )

    def score(self, batch: types.Batch) -> list[float]:
        return list(map(float, _each(Running.scorer.score, batch, float, int)))

    def explain(self, batch: types.Batch) -> list[str]:
        return _each(Running.scorer.explain, batch, str)
