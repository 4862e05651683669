"""The variables of a .mat, .npy or .npz file. Nothing is ever unpickled."""

import zipfile
from typing import Any

import numpy as np

from fastx8._base.checks import require_memory
from fastx8.io.files import File
from fastx8.io.matlab import check_structure


def read_arrays(file: File) -> dict[str, Any]:
    """Dense and sparse arrays by name. The fields of a structured array count as variables."""
    try:
        variables = _read_mat(file) if file.format == "mat" else _read_numpy(file)
    except NotImplementedError:
        raise file.error("MATLAB's v7.3 format is not supported; save it with -v7") from None
    except Exception as error:  # these readers raise a dozen types on a damaged file
        raise file.error(f"it cannot be read as {file.format} data ({error})") from None
    if not variables:
        raise file.error("it holds no arrays; if it is a workbook or an archive, save it as CSV")
    return variables


def _read_mat(file: File) -> dict[str, Any]:
    from scipy.io import loadmat

    check_structure(file.path.read_bytes())
    variables = loadmat(str(file.path), appendmat=False)
    return {name: _checked(value) for name, value in variables.items() if name[:2] != "__"}


def _read_numpy(file: File) -> dict[str, Any]:
    loaded = np.load(file.path, mmap_mode="r", allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        return {name: loaded[name] for name in loaded.dtype.names or ()} or {"X": loaded}
    with loaded, zipfile.ZipFile(file.path) as archive:
        require_memory(sum(member.file_size for member in archive.infolist()), "unpacking it")
        names = [name[:-4] for name in archive.namelist() if name.endswith(".npy")]
        if {"format", "shape", "data"} <= set(names):
            from scipy.sparse import load_npz

            return {"X": _checked(load_npz(file.path))}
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


def main_variable(file: File, variables: dict[str, Any], given: str | None, usual: str) -> str:
    """The name of the matrix that the caller means: the given, the usual or the only one."""
    if given is not None:
        pick_variable(file, variables, given, "variable")
        return given
    matrices = [name for name, array in variables.items() if sum(n > 1 for n in array.shape) > 1]
    candidates = [usual] if usual in variables else matrices or list(variables)
    if len(candidates) > 1:
        raise file.error(f"it has the variables {candidates}; pass variable=NAME")
    return candidates[0]
