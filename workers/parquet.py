"""How fleet writes and opens any Parquet file."""

from __future__ import annotations

from typing import Any, Final

import pyarrow as pa
import pyarrow.parquet as pq

COMPRESSION: Final = "zstd"


def parquet(table: pa.Table, **options: Any) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression=COMPRESSION, **options)
    return sink.getvalue().to_pybytes()


def reader(content: bytes) -> pq.ParquetReader:
    file = pq.ParquetReader()
    file.open(pa.BufferReader(content))
    return file
