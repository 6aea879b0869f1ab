"""Building geometry: generated corridors, halls and aisles, and crops of real floor plans."""

from dataclasses import dataclass, field

import numpy as np
from scipy import ndimage

from traj_predictor.core.arrays import Mask
from traj_predictor.core.grid import Grid
from traj_predictor.core.planar import Points, to_xy

CELL = 0.1
"""Metres."""

_WALL_THICKNESS = 0.2
_CROP_METRES = 32.0


@dataclass
class Building:
    """Masks are indexed [y, x] in cells of `CELL`. Points are complex numbers in metres."""

    floor: Mask
    """Walkable cells, before `furniture` is subtracted."""
    furniture: Mask
    doors: list[tuple[slice, slice]] = field(default_factory=list)
    """Open doorways, which a map may show as closed."""
    exits: list[complex] = field(default_factory=list)
    """Where pedestrians enter and leave."""
    destinations: list[complex] = field(default_factory=list)
    """Where pedestrians stop or queue."""

    @classmethod
    def from_size(cls, size: complex) -> "Building":
        """A solid block from which rooms are cut."""
        shape = round(size.imag / CELL), round(size.real / CELL)
        return cls(np.zeros(shape, bool), np.zeros(shape, bool))

    @property
    def free(self) -> Mask:
        return self.floor & ~self.furniture

    @property
    def size(self) -> complex:
        return complex(*self.floor.shape[::-1]) * CELL

    @property
    def occupancy(self) -> Grid:
        """The exact map."""
        return Grid(~self.free * np.int8(100), CELL)


def get_box(centre: complex, size: complex) -> tuple[slice, slice]:
    """The cells of an axis-aligned box. The signs of `size` are ignored."""
    rows, columns = (
        slice(*(max(round((middle + side * abs(extent) / 2) / CELL), 0) for side in (-1, 1)))
        for middle, extent in ((centre.imag, size.imag), (centre.real, size.real))
    )
    return rows, columns


def generate_building(rng: np.random.Generator) -> Building:
    generate = (_generate_corridors, _generate_hall)[int(rng.random() < 0.5)]
    return generate(rng)


def crop_floor_plan(occupancy: Grid, rng: np.random.Generator) -> Building:
    """A randomly rotated square of a map, around a random free cell. Unknown is not walkable."""
    free = Grid((occupancy.values >= 0) & (occupancy.values < 50), occupancy.cell)
    row, column = np.asarray(rng.choice(np.argwhere(free.values)))
    building = Building.from_size(_CROP_METRES * (1 + 1j))
    rows, columns = np.indices(building.floor.shape)
    offsets: Points = np.asarray((columns + 1j * rows) * CELL - building.size / 2)
    rotation, centre = np.exp(2j * np.pi * rng.random()), complex(column, row) * free.cell
    building.floor[:] = True
    # Four samples a cell keep walls that are thinner than `CELL`.
    for corner in (0, 0.5, 0.5j, 0.5 + 0.5j):
        building.floor &= (
            free.get_values(to_xy((offsets + corner * CELL) * rotation + centre), 0) > 0
        )
    passable = ndimage.binary_erosion(building.floor, iterations=3, border_value=1)
    components, _ = ndimage.label(passable)
    passable &= components == np.bincount(components[passable], minlength=1).argmax()
    points: Points = offsets + building.size / 2
    at_border = passable.copy()
    at_border[1:-1, 1:-1] = False
    for goals, mask, count in (
        (building.exits, at_border, 5),
        (building.destinations, passable, 9),
    ):
        if mask.any():
            goals += rng.choice(points[mask], count).tolist()
    building.exits += building.destinations[:2]
    return building


def _generate_corridors(rng: np.random.Generator) -> Building:
    """A random tree with a few loops on a lattice, which gives corners, T and + junctions."""
    spacing = rng.uniform(7, 14)
    building = Building.from_size((2 * spacing + 12) * (1 + 1j))
    width = float(np.exp(rng.uniform(np.log(1.5), np.log(5))))
    nodes, edges = [1 + 1j], []
    for _ in range(rng.integers(6, 22)):
        start = nodes[rng.integers(len(nodes))]
        end = start + 1j ** int(rng.integers(4))
        inside = 0 <= end.real <= 2 and 0 <= end.imag <= 2
        if inside and (end not in nodes or rng.random() < 0.15):
            edges.append((start, end))
            nodes += [end] * (end not in nodes)
    edges = edges or [(nodes[0], nodes[0] + 1)]
    segments = [(6 + 6j + start * spacing, 6 + 6j + end * spacing) for start, end in edges]
    for start, end in segments:
        direction = (end - start) / spacing
        size = complex(spacing + width, width * rng.uniform(0.85, 1.15)) * direction
        building.floor[get_box((start + end) / 2, size)] = True
    endpoints = [point for segment in segments for point in segment]
    building.exits += [point for point in endpoints if endpoints.count(point) == 1]
    for start, end in segments * int(rng.integers(0, 4)):
        normal = (end - start) / spacing * 1j * rng.choice([-1, 1])
        wall = start + (end - start) * rng.uniform(0.15, 0.85) + normal * width / 2
        _add_room(building, wall, normal, rng)
    building.exits += endpoints[:: -len(endpoints) // 2] * (len(building.exits) < 2)
    return building


def _add_room(building: Building, wall: complex, normal: complex, rng: np.random.Generator) -> None:
    """Cut a room and its door behind the point `wall`, unless it would touch another space."""
    depth, length = rng.uniform(2.5, 5), rng.uniform(2.5, 6)
    centre = wall + normal * complex(depth / 2 + 0.5, rng.uniform(-0.25, 0.25) * length)
    if building.floor[get_box(centre, complex(depth + 0.3, length + 0.3) * normal)].any():
        return
    building.floor[get_box(centre, complex(depth, length) * normal)] = True
    _add_door(building, wall + 0.2 * normal, normal, rng.uniform(0.95, 1.7), 1.0)
    (building.exits if rng.random() < 0.6 else building.destinations).append(centre)


def _add_door(
    building: Building, centre: complex, normal: complex, width: float, depth: float
) -> None:
    building.floor[get_box(centre, complex(depth, width) * normal)] = True
    building.doors.append(get_box(centre, complex(_WALL_THICKNESS, width) * normal))


def _generate_hall(rng: np.random.Generator) -> Building:
    """A room, lobby or concourse with exits in its walls, and scattered furniture or racks."""
    length = float(np.exp(rng.uniform(np.log(9), np.log(45))))
    size = complex(length, max(length * rng.uniform(0.2, 0.9), 5))
    building = Building.from_size(size + 10 + 10j)
    centre = building.size / 2
    building.floor[get_box(centre, size)] = True

    def sample_point(margin: float) -> complex:
        x, y = rng.uniform(-0.5, 0.5, 2)
        return centre + complex(x * (size.real - 2 * margin), y * (size.imag - 2 * margin))

    for index in range(rng.integers(2, 8)):
        normal = (1, -1, 1j, -1j)[index if index < 2 else rng.integers(4)]
        extent = size if normal.real else complex(size.imag, size.real)
        width = min(rng.uniform(1.1, 3) * rng.choice([1, 2]), extent.imag)
        along = rng.uniform(-0.5, 0.5) * (extent.imag - width)
        wall = centre + normal * complex(extent.real / 2, along)
        building.floor[get_box(wall + 2.5 * normal, complex(5.2, width) * normal)] = True
        _add_door(building, wall + 0.1 * normal, normal, width, 0.4)
        building.exits.append(wall + normal * rng.uniform(1, 4.5))

    if rng.random() < 0.2:
        pitch = rng.uniform(2.6, 4.5)
        for x in np.arange(pitch, size.real - pitch / 2, pitch) - size.real / 2:
            rack = complex(0.9, (size.imag - 4) * rng.uniform(0.5, 1))
            building.furniture[get_box(centre + x, rack)] = True
    else:
        for _ in range(rng.integers(0, 2 + int(size.real * size.imag / 45))):
            box = complex(*rng.permutation([rng.uniform(0.4, 4), rng.uniform(0.4, 1.3)]))
            building.furniture[get_box(sample_point(2), box)] = True
    building.destinations += [sample_point(0.7) for _ in range(rng.integers(2, 9))]
    return building
