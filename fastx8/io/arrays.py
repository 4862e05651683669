"""The variables of a .mat, .npy or .npz file. Nothing is ever unpickled."""

import io
import zipfile
from collections import Counter
from typing import Any

import numpy as np

from fastx8._base.checks import require_memory
from fastx8.inputs import Columns, as_cells, usual_column
from fastx8.io.files import File
from fastx8.io.matlab import check_structure


def read_arrays(file: File) -> dict[str, Any]:
    """Dense and sparse arrays by name. The fields of a structured array count as variables."""
    if file.variables:
        return file.variables
    try:
        variables = _read_mat(file) if file.format == "mat" else _read_numpy(file)
    except NotImplementedError:
        raise file.error("MATLAB's v7.3 format is not supported; save it with -v7") from None
    except Exception as error:  # these readers raise a dozen types on a damaged file
        raise file.error(f"it cannot be read as {file.format} data ({error})") from None
    if not variables:
        raise file.error("it holds no arrays; if it is an archive of several files, unpack it")
    file.variables = variables
    return variables


def _read_mat(file: File) -> dict[str, Any]:
    from scipy.io import loadmat

    check_structure(content := file.content.to_pybytes())
    variables = loadmat(io.BytesIO(content))
    return {name: _checked(value) for name, value in variables.items() if name[:2] != "__"}


def _read_numpy(file: File) -> dict[str, Any]:
    def source() -> Any:
        return file.parts[0] if file.parts else io.BytesIO(file.content)

    loaded = np.load(source(), mmap_mode="r" if file.parts else None, allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        return {name: loaded[name] for name in loaded.dtype.names or ()} or {"X": loaded}
    with loaded, zipfile.ZipFile(source()) as archive:
        require_memory(sum(member.file_size for member in archive.infolist()), "unpacking it")
        names = [name[:-4] for name in archive.namelist() if name.endswith(".npy")]
        if {"format", "shape", "data"} <= set(names):
            from scipy.sparse import load_npz

            return {"X": _checked(load_npz(source()))}
        return {name: loaded[name] for name in names}


def _checked(array: Any) -> Any:
    """SciPy trusts a sparse matrix's indices, and would follow bad ones out of bounds."""
    if hasattr(array, "check_format"):
        array.check_format(full_check=True)
    return array


def pick_variable(file: File, variables: dict[str, Any], name: str, argument: str) -> Any:
    if name not in variables:
        raise file.lacks(f"found no variable {name!r} for {argument}; it has {list(variables)}")
    return variables[name]


def main_variable(file: File, variables: dict[str, Any], usual: str) -> str:
    """The name of the matrix that the caller means: the given, the usual or the only one."""
    if (given := file.options.get("variable")) is not None:
        pick_variable(file, variables, given, "variable")
        return given
    matrices = [name for name, array in variables.items() if not _is_flat(array)]
    candidates = [usual] if usual in variables else matrices or list(variables)
    if len(candidates) > 1:
        raise file.error(f"it has the variables {candidates}; pass variable=NAME")
    return candidates[0]


def _is_flat(array: Any) -> bool:
    return isinstance(array, np.ndarray) and sum(n > 1 for n in array.shape) <= 1


def holds_columns(file: File, variables: dict[str, Any]) -> bool:
    """Whether the variables are columns of a table, as opposed to a matrix and its companions."""
    flat = [name for name, array in variables.items() if _is_flat(array)]
    if len(flat) < 2 or "variable" in file.options or {"X", "Y"} & variables.keys():
        return False
    with file.naming():
        return len(flat) == len(variables) or usual_column(flat, "user") is not None


def array_columns(file: File, variables: dict[str, Any]) -> Columns:
    """The flat variables of the usual length, or else the columns of the main matrix."""
    if holds_columns(file, variables):
        flat = {name: np.ravel(array) for name, array in variables.items() if _is_flat(array)}
        lengths = Counter(len(array) for array in flat.values())
        n_rows = max(lengths, key=lambda length: (length > 1, lengths[length]))
        names = [name for name in flat if len(flat[name]) == n_rows]
        return Columns(names, [as_cells(_unwrapped(flat[name])) for name in names], n_rows)
    matrix = variables[main_variable(file, variables, "Y")]
    if not isinstance(matrix, np.ndarray) or matrix.ndim != 2:
        raise file.error(f"its array must be dense, with rows and columns; got {matrix.shape}")
    file.check_width(matrix.shape[1])
    return Columns(None, [as_cells(_unwrapped(column)) for column in matrix.T], len(matrix))


def _unwrapped(column: np.ndarray) -> np.ndarray:
    """MATLAB pads the rows of a character array, and wraps each string of a cell array."""
    if column.dtype.kind in "biufM":
        return column
    return np.array(["".join(map(str, np.ravel(cell))).strip() for cell in column], str)
