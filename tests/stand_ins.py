"""Generated files with the names, columns and dates that the shipped configs expect."""

import json

import numpy as np
import pandas as pd

from lstm_jax.data.public import sources
from lstm_jax.data.table.table import as_tuple
from lstm_jax.run.config import load_config

DATES = {
    "series/airline-passengers.csv": ("1949", "1961", "MS"),
    "series/monthly-sunspots.csv": ("1900", "1984", "MS"),
    "series/ETTh1.csv": ("2017-04", "2018-03", "12h"),
    "camels/01031500_lump_cida_forcing_leap.txt": ("1999", "2015", "D"),
    "camels/01031500_05_model_output.txt": ("1999", "2015", "D"),
}


def write_stand_ins(config, root):
    task, random = load_config(config).task, np.random.default_rng(0)
    join = getattr(task, "join", None)
    settings = (getattr(task, key, None) for key in ("path", "test_path", "labels"))
    names = [name for setting in (*settings, join and join.path) for name in as_tuple(setting)]
    for name in filter(sources().__contains__, names):
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if name.startswith("jsb"):
            pieces = random.integers(40, 80, (3, 4, 30, 3)).tolist()
            path.write_text(json.dumps(dict(zip(("train", "valid", "test"), pieces, strict=True))))
        elif name.endswith(".json"):
            path.write_text(json.dumps({n: [["2014-01-20", "2014-01-21"]] for n in task.path}))
        elif name.endswith(".ts"):
            lines = (f"{random.random()},1,2:3,4,5:{row % 3}\n" for row in range(30))
            path.write_text("@classLabel true 0 1 2\n@data\n" + "".join(lines))
        elif not name.startswith("text"):
            joined = join.columns if join else ()
            own = [column for role in task.roles for column in role if column not in joined]
            time, columns = (join.time, joined) if join and name == join.path else (task.time, own)
            start, end, step = DATES.get(name, ("2014-01", "2014-02", "h"))
            dates = pd.date_range(start, end, freq=step)
            parts = [dates] if isinstance(time, str) else [dates.year, dates.month, dates.day]
            table = dict(zip(as_tuple(time), parts, strict=True))
            table |= {column: random.normal(size=len(dates)) for column in columns}
            pd.DataFrame(table).to_csv(path, index=False)
