"""Input size limits."""

MAX_PEOPLE = 2_000
MAX_TEXT_BYTES = 256
MAX_MODES = 100
MAX_HORIZON = 200
MAX_MODEL_BYTES = 256 * 2**20
# Costmaps, photographs and label images, which take tens of bytes per cell to process.
MAX_GRID_CELLS = 16_000_000
# Occupancy maps: 500 m x 500 m at 5 cm.
MAX_MAP_CELLS = 100_000_000
# Metres. Large enough for UTM coordinates; larger values are treated as corrupt.
MAX_COORDINATE = 1e8
