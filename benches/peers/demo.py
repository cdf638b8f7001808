"""What the demo prints, from NumPy: `python demo.py FILE.safetensors`.

It maps the file and copies no tensor, which is quicker than the safetensors package.
"""

import json
import sys

import numpy as np

DTYPES = {"F16": "<f2", "F32": "<f4", "F64": "<f8", "I32": "<i4", "I64": "<i8"}


def main(path: str) -> None:
    file = np.asarray(np.memmap(path, dtype=np.uint8, mode="r"))
    start = 8 + int(file[:8].view("<u8")[0])
    header = json.loads(file[8:start].tobytes())
    header.pop("__metadata__", None)
    for name, tensor in sorted(header.items()):
        first, end = tensor["data_offsets"]
        x = file[start + first : start + end].view(DTYPES[tensor["dtype"]])
        at = x.argmax()
        place = [int(coordinate) for coordinate in np.unravel_index(at, tensor["shape"])]
        print(repr(name), x.mean(), x.std(), x.min(), x[at], place, np.count_nonzero(np.isnan(x)))


if __name__ == "__main__":
    main(sys.argv[1])
