import tracemalloc
import zipfile

import pytest

from traj_predictor.core.archive import ArchiveFormat
from traj_predictor.core.errors import InputError


@pytest.mark.parametrize("compression", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
def test_member_with_understated_size_is_not_expanded(tmp_path, compression):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", compression) as zip_file:
        zip_file.writestr("card.json", bytes(2**23))
        zip_file.getinfo("card.json").file_size = 100
    archive_format = ArchiveFormat("site", 1, 2**20, InputError)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="is damaged"), archive_format.open(tmp_path / "a.zip"):
            pass
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()
