"""Runs an experiment by its name: python experiments NAME [ARGUMENTS].

Started so, Python finds `common` beside this file, and the installed lstm_jax with its kernel.
`python -m` from the checkout would find the source folder instead, which has none.
"""

import ast
import runpy
import sys
from pathlib import Path

SCRIPTS = {
    path.stem: path
    for path in sorted(Path(__file__).parent.glob("*/*.py"))
    if 'if __name__ == "__main__":' in path.read_text("utf-8")
}


def usage() -> str:
    lines = ["usage: python experiments NAME [--help]", ""]
    for name, path in SCRIPTS.items():
        summary = ast.get_docstring(ast.parse(path.read_text("utf-8"))) or ""
        lines.append(f"  {name:14}{summary.splitlines()[0]}")
    return "\n".join(lines)


if len(sys.argv) < 2 or sys.argv[1] not in SCRIPTS:
    sys.exit(usage())
script = SCRIPTS[sys.argv.pop(1)]
runpy.run_module(f"{script.parent.name}.{script.stem}", run_name="__main__", alter_sys=True)
