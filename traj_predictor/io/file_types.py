"""Naming the type of a binary file that was given in place of a table."""

from pathlib import Path

from traj_predictor.core.errors import InputError

_HEAD_BYTES = 64
_ZIP_SIGNATURE = b"PK\x03\x04"
_EXPORT_HINT = "export the tracks as CSV"
_DESCRIPTIONS = {
    b"SQLite format 3\0": f"an SQLite database; name it *.db3 if it is a bag, or {_EXPORT_HINT}",
    b"\x89MCAP": "an MCAP bag; name it *.mcap",
    b"#ROSBAG V": "a ROS 1 bag; name it *.bag",
    b"\x1f\x8b": "gzip-compressed; name it *.gz",
    b"\x28\xb5\x2f\xfd": "zstd-compressed; decompress it",
    b"\xfd7zXZ": "xz-compressed; decompress it",
    b"BZh91AY": "bzip2-compressed; decompress it",
    _ZIP_SIGNATURE: f"a zip archive or an .xlsx or .ods workbook; extract it, or {_EXPORT_HINT}",
    b"\xd0\xcf\x11\xe0": f"an .xls workbook; {_EXPORT_HINT}",
    b"PAR1\x15": f"a Parquet file; {_EXPORT_HINT}",
    b"\x89HDF": f"an HDF5 file; {_EXPORT_HINT}",
    b"MATLAB 5.0": f"a MATLAB file; {_EXPORT_HINT}",
    b"\x93NUMPY": f"a NumPy array; {_EXPORT_HINT}",
    b"%PDF-": "a PDF document, not a recording",
    b"\x89PNG": "a PNG image, not a recording",
    b"\xff\xd8\xff": "a JPEG image, not a recording",
    b"P5\n": "a PGM image, not a recording",
}


def check_not_binary(path: Path) -> None:
    """Raise InputError, naming the file's type, if `path` starts with a known signature."""
    if path.suffix.lower() == ".gz" or not path.is_file():
        return
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if head.startswith(_ZIP_SIGNATURE) and b"card.json" in head:
        raise InputError(f"{path} is a site, model or scene parser file, not a recording")
    for signature, description in _DESCRIPTIONS.items():
        if head.startswith(signature):
            raise InputError(f"{path} is {description}")
