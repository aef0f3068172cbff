"""Time of `regress` on simulated rows with two crossed random intercepts, from a warehouse."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from agreebase import Warehouse
from agreebase.analyses import regress

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from support.simulated import EFFECTS, FIXED, crossed_rows, store

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=69_000)
    parser.add_argument("--verbs", type=int, default=2_000)
    parser.add_argument("--nouns", type=int, default=6_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        warehouse = Warehouse(Path(folder, "agreebase.duckdb"), create=True)
        store(
            warehouse, crossed_rows(arguments.items, arguments.verbs, arguments.nouns, slope_sd=0)
        )
        for response in ("y", "is_right"):
            for random in ("", " + (1|verb) + (1|noun)"):
                formula = f"{response} ~ {FIXED}{random}"
                start = time.process_time()
                rows = regress(warehouse, formula, relation="mine")
                print(f"{formula}: {time.process_time() - start:.1f} CPU seconds")
                for term, estimate, error in rows.select("term", "estimate", "std_error").rows()[
                    1:
                ]:
                    print(f"  {term}: {estimate:.3f} ({error:.3f}), planted {EFFECTS[term]}")
