"""Reading herd lists that are small, in workbooks that are not."""

import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from benchmarks.memory import read_peak_megabytes
from benchmarks.tables import print_table
from herdsight.records.tables.errors import TableError
from herdsight.records.tables.reader import read_table
from tests.support.workbooks import build_formatted_rows, build_herd_rows, build_workbook


def measure_reading(data: bytes) -> list[object]:
    import openpyxl  # noqa: F401  (a running service has done this once)

    started_at = time.process_time()
    try:
        table = read_table(
            data, lambda cells: {"tag": 0} if cells[0] == "tag" else {}, None, 50_000
        )
        outcome = f"{len(table.rows)} rows"
    except TableError:
        outcome = "refused"
    return [outcome, f"{time.process_time() - started_at:.2f}", f"{read_peak_megabytes():.0f}"]


if __name__ == "__main__":
    workbooks = {
        "200 cows": build_workbook(build_herd_rows(200)),
        "200 cows, five columns formatted to the last row": build_workbook(
            build_herd_rows(200) + build_formatted_rows(202, 1_048_576)
        ),
        "one row of 12 million cells": build_workbook(
            f"<row>{'<c><v>1</v></c>' * 12_000_000}</row>"
        ),
    }
    rows = []
    for name, data in workbooks.items():
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            rows.append(
                [name, f"{len(data) / 1e6:.2f}", *pool.submit(measure_reading, data).result()]
            )
    print_table("Workbooks", ["", "MB", "outcome", "CPU seconds", "peak MB"], rows)
