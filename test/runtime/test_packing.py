import numpy as np

from traj_predictor.core.limits import MAX_PEOPLE
from traj_predictor.runtime.packing import (
    BufferLayout,
    get_bucket_size,
    get_row_types,
    list_bucket_sizes,
    pad_into,
)


def test_every_row_count_gets_the_smallest_sufficient_bucket():
    buckets = list_bucket_sizes(MAX_PEOPLE)
    assert buckets == [2048, 1024, 512, 256, 128, 64, 32, 16]
    for row_count in range(1, 2049):
        assert get_bucket_size(row_count) == min(size for size in buckets if size >= row_count)


def test_arrays_of_any_type_share_a_buffer_and_old_rows_are_cleared():
    arrays = {
        "flags": np.ones((3, 3), bool),
        "positions": np.arange(24.0).reshape(3, 4, 2)[:, -1],
        "none": np.ones((3, 0), np.float32),
        "codes": np.array([7, 8, 9]),
    }
    layout = BufferLayout(get_row_types(arrays), 5)
    buffer = np.full(layout.size, 255, np.uint8)
    pad_into(layout.make_views(buffer), arrays)
    for name, view in layout.make_views(buffer.copy()).items():
        assert (view.dtype, len(view)) == (arrays[name].dtype, 5)
        np.testing.assert_array_equal(view[:3], arrays[name])
        assert not view[3:].any()
        assert layout.spans[name].start % 256 == 0
