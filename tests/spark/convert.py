"""Parquet to and from pickled rows. Only the Spark environment's Python has pyarrow.

convert.py write ROWS TABLE ID_TYPE ADDRESS_TYPE, or convert.py read ROWS TABLE
"""

import pickle
import sys
from pathlib import Path

import pyarrow
from pyarrow import parquet

action, rows, table, *kinds = sys.argv[1:]
if action == "write":
    schema = pyarrow.schema([("sample", "int64"), ("build_id", kinds[0]), ("addr", kinds[1]),
                             ("thread.name", "string"), ("tags", pyarrow.list_(pyarrow.int32()))])
    parquet.write_table(pyarrow.Table.from_pylist(pickle.loads(Path(rows).read_bytes()), schema), table)
else:
    Path(rows).write_bytes(pickle.dumps(parquet.read_table(table).to_pylist()))
