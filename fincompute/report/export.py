"""Results as CSV and Parquet tables."""

from pathlib import Path

import pandas as pd

# What a spreadsheet would run as a formula, or turn into a number that reads differently (0700, 1E5).
NOT_SAFE_AS_TEXT = r"^(\s*[=+\-@]|[\t\r]|0\d+$|\d+[eE]\d+$)"


def write_csv(frame: pd.DataFrame, path: Path | str) -> None:
    """Write the columns of `frame`, with an apostrophe before text that a spreadsheet would not keep as text."""
    safe = frame.astype(dict.fromkeys(frame.select_dtypes("category"), object))
    safe = safe.replace(NOT_SAFE_AS_TEXT, r"'\1", regex=True)
    safe.columns = frame.columns.astype(str).str.replace(NOT_SAFE_AS_TEXT, r"'\1", regex=True)
    safe.to_csv(path, index=False)
