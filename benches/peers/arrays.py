"""A job's tensors as NumPy arrays."""

from pathlib import Path

import ml_dtypes
import numpy as np

from job import Job


def read(file: Path, dtype: str) -> np.ndarray:
    return np.fromfile(file, dtype=getattr(ml_dtypes, dtype, dtype))


def view(job: Job) -> np.ndarray:
    buffer = read(job.file, job.dtype)[job.offset :]
    strides = [stride * buffer.itemsize for stride in job.strides]
    return np.ndarray(job.shape, buffer.dtype, buffer.view(np.uint8), strides=strides)


def operands(job: Job) -> dict[str, np.ndarray]:
    return {name: read(it.file, it.dtype).reshape(it.shape) for name, it in job.operands.items()}
