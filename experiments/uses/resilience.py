"""Kills `train` and `sweep` at random moments, or damages one file, and resumes each time.

    python experiments resilience [--trials 100] [--seed 0]

Every resumed folder must equal that of the run which nothing disturbed, but for its timings. A
process that is stopped leaves on the disk what a kill would, so one run gives all the kills: it is
stopped whenever its folder changes, and the folder is copied. The seed chooses among the copies,
and chooses the damage.
"""

import argparse
import contextlib
import csv
import io
import json
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np

import lstm_jax as lj

RUN = {
    "task": {"type": "classify", "path": "strings.csv"},
    "model": {"cell": {"type": "rnn", "features": 4}, "dropout": 0.1},
    "optimizer": {"learning_rate": 0.03},
    "train": {"steps": 14, "batch_size": 4, "eval_every": 4},
}
SWEEP = RUN | {"sweep": {"optimizer.learning_rate": [1e-3, 0.03, 0.1]}, "search": {"halving": 2}}
COMMANDS = {"train": (lj.train, RUN, "config.yaml"), "sweep": (lj.sweep, SWEEP, "sweep.yaml")}


def flipped(content: bytes, rng: random.Random) -> bytes:
    """With one bit changed."""
    changed = bytearray(content or b"\0")
    changed[rng.randrange(len(changed))] ^= 1 << rng.randrange(8)
    return bytes(changed)


def renamed(content: bytes, rng: random.Random) -> bytes:
    """With another letter at the end of one key, if it has keys."""
    ends = [key.start() for key in re.finditer(rb'[a-y]"?: ', content)]
    end = rng.choice(ends or [0])
    return content[:end] + b"z" + content[end + 1 :]


DAMAGES: dict[str, Callable[[bytes, random.Random], bytes | None]] = {
    "deleted": lambda content, rng: None,
    "emptied": lambda content, rng: b"",
    "cut": lambda content, rng: content[: rng.randrange(len(content) + 1)],
    "overwritten": lambda content, rng: rng.randbytes(len(content)),
    "flipped": flipped,
    "renamed": renamed,
}


def killed_copies(command: str) -> list[Path]:
    """Runs the command to its end, and returns copies of its folder on the way there."""
    arguments = command, f"{command}.json", "--out", command
    process = subprocess.Popen(
        [sys.executable, "-m", "lstm_jax.run", *arguments], stdout=subprocess.DEVNULL
    )
    copies, seen = [], []
    while process.poll() is None:
        time.sleep(0.002)
        if (now := sorted(name for _, _, names in os.walk(command) for name in names)) != seen:
            process.send_signal(signal.SIGSTOP)
            if process.returncode is None:
                os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
            copies.append(Path(shutil.copytree(command, f"{command}-killed-{len(copies)}")))
            seen = now
            process.send_signal(signal.SIGCONT)
    if process.returncode:
        sys.exit(f"the undisturbed {command} failed")
    return copies


def damage(folder: Path, rng: random.Random) -> str:
    """Of one file. Checkpoints have most of the files, so the kind of file is chosen first."""
    kinds: dict[str, list[Path]] = {}
    for path in sorted(filter(Path.is_file, folder.rglob("*"))):
        place = path.relative_to(folder).as_posix()
        kinds.setdefault(re.sub(r"(checkpoints/\d+|\.spare)/.*", r"\1", place), []).append(path)
    path, how = rng.choice(kinds[rng.choice(list(kinds))]), rng.choice(list(DAMAGES))
    content = DAMAGES[how](path.read_bytes(), rng)
    path.unlink()
    if content is not None:
        path.write_bytes(content)
    return f"{path.relative_to(folder)} {how}"


def outcome(folder: Path) -> dict[str, object]:
    """Every file that a user sees, without timings, and the step of each last checkpoint."""
    found: dict[str, object] = {}
    for path in (*folder.glob("[!.]*"), *folder.glob("members/[!.]*"), *folder.glob("*/[0-9]/*")):
        name = path.relative_to(folder).as_posix()
        if path.name == "checkpoints":
            found[name] = max(int(step.name) for step in path.iterdir() if step.name.isdecimal())
        elif path.name == "results.csv":
            rows = csv.DictReader(path.read_text("utf-8").splitlines())
            found[name] = [row | {"seconds_per_step": ""} for row in rows]
        elif path.suffix == ".npz":
            with np.load(path) as arrays:
                found[name] = {key: array.tobytes() for key, array in arrays.items()}
        elif path.is_file() and not name.startswith("checkpoints") and path.name[0] != ".":
            found[name] = re.sub(rb'"seconds\w*": [\w.-]+', b"", path.read_bytes())
    return found


def trial(command: str, source: Path, damaged: bool, rng: random.Random) -> bool:
    """Resumes a copy of `source`, from the user's config or its own, and prints what came of it."""
    start, _, marker = COMMANDS[command]
    folder = Path(shutil.copytree(source, "trial"))
    own = (folder / marker).exists() and rng.random() < 0.5
    what = damage(folder, rng) if damaged else source.name
    try:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            start(folder / marker if own else f"{command}.json", out=folder, resume=True)
        wanted, found = outcome(Path(command)), outcome(folder)
        wrong = [name for name in wanted | found if wanted.get(name) != found.get(name)]
    except Exception as error:
        wrong = [repr(error)]
    verdict = f"DIFFERS: {', '.join(wrong)}" if wrong else "same"
    print(f"{command}: {what}, {printed.getvalue().count('note: ')} notes: {verdict}", flush=True)
    shutil.rmtree(folder)
    return not wrong


def main() -> None:
    """Exits with 1 unless every trial comes to the same result."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng = random.Random(options.seed)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        cache = {
            "jax_compilation_cache_dir": f"{scratch}/compiled",
            "jax_persistent_cache_min_compile_time_secs": 0,
        }
        for name, value in cache.items():
            jax.config.update(name, value)
            os.environ[name.upper()] = str(value)
        rows = (
            f"{''.join(rng.choices('abc' if n % 2 else 'axy', k=6))},{n % 2}" for n in range(80)
        )
        Path("strings.csv").write_text("\n".join(["text,label", *rows]))
        kills = {}
        for command, (_, config, _) in COMMANDS.items():
            Path(f"{command}.json").write_text(json.dumps(config))
            kills[command] = killed_copies(command)
        same = 0
        for number in range(options.trials):
            command, damaged = list(COMMANDS)[number % 2], number % 4 >= 2
            source = Path(command) if damaged else rng.choice(kills[command])
            same += trial(command, source, damaged, rng)
    print(f"{same} of {options.trials} resumed to the same result")
    sys.exit(same < options.trials)


if __name__ == "__main__":
    main()
