"""A page of the docs, whose code blocks are run as they are written."""

import ast
import json
import os
import re
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

_BLOCK = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.DOTALL | re.MULTILINE)
_TRY_DAGS = """
import json, runpy, sys
from airflow.utils.db import upgradedb

upgradedb()
from airflow.dag_processing.dagbag import DagBag

bag = DagBag(sys.argv[1])
assert not bag.import_errors, bag.import_errors
runs = {name: bag.dags[name].test() for name in sys.argv[2:]}
states = {f"{n}.{t.task_id}": str(t.state) for n, r in runs.items() for t in r.get_task_instances()}
print("States:", json.dumps(states))
"""


@dataclass
class Block:
    language: str
    text: str


def blocks_of(path):
    found = _BLOCK.findall(path.read_text())
    return [Block(language, textwrap.dedent(text)) for _, language, text in found]


class Page:
    """Its blocks share one set of Python names, and the working folder."""

    def __init__(self, path, exempt):
        self.path = path
        self.names = {"__name__": "sample"}
        self.runners = {"python": self._python, "sh": self._sh}
        self.left = [b for b in blocks_of(path) if b.language not in ("text", "json")]
        self._exempt = tuple(exempt)

    def take(self, part):
        """The text of the first block that has `part` in it, for the caller to put to use."""
        block = next(b for b in [*self.left, *blocks_of(self.path)] if part in b.text)
        if block in self.left:
            self.left.remove(block)
        return block.text

    def run(self, part):
        """Run that block, and give a shell's output or the value of Python's last expression."""
        block = next(block for block in self.left if part in block.text)
        return self.runners[block.language](self.take(block.text))

    def run_the_rest(self):
        for block in list(self.left):
            if block.language == "sh" or not block.text.startswith(self._exempt):
                assert block.language in self.runners, f"Neither run nor exempt:\n{block.text}"
                self.run(block.text)

    def _python(self, text):
        module = ast.parse(text)
        last = module.body.pop().value if isinstance(module.body[-1], ast.Expr) else None
        exec(compile(module, self.path, "exec"), self.names)
        return last and eval(compile(ast.Expression(last), self.path, "eval"), self.names)

    def _sh(self, text):
        lines = [line for line in text.splitlines() if not line.startswith(self._exempt)]
        return call("bash", "-euo", "pipefail", "-c", "\n".join(lines))


def call(*command, **variables):
    variables["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    done = subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, timeout=240
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def run_dags(file, *names):
    """Run those DAGs of the file in Airflow, in turn, and give the state of each `dag.task`."""
    output = call(
        *(sys.executable, "-c", _TRY_DAGS, Path(file).resolve(), *names),
        AIRFLOW_HOME=str(Path(file).resolve().parents[1]),
        AIRFLOW__CORE__DAGS_FOLDER=str(Path(file).resolve().parent),
        AIRFLOW__CORE__LOAD_EXAMPLES="false",
    )
    return json.loads(re.search("States: (.*)", output)[1])
