import math

import numpy as np
import pytest
import torch
from cases import make_grid
from torch.testing import assert_close

import cvcs_fast as cf


def test_rows_run_along_y_and_columns_along_x():
    grid = cf.GroundGrid([5_000_000.25, -2, 1.75], 0.5, np.array([3, 4]))
    assert grid.points().shape == (3, 4, 3)
    assert grid.points()[2, 1].tolist() == [5_000_000.75, -1, 1.75]
    assert grid.to_cell([5_000_000.75, -1.25]).tolist() == [1.5, 1]


def test_to_cell_inverts_points_on_turned_grids():
    grid = make_grid((3, 4), (2, 5))
    cells = grid.to_cell(grid.points()[1, 2, ..., :2])
    assert cells.shape == (2, 5, 3, 4, 2)
    expected = torch.cartesian_prod(torch.arange(3), torch.arange(4)).double()
    assert_close(cells[1, 2].flatten(0, 1), expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 0], 1, (2, 2)), r"origin must have shape \[..., 3\], got \[2\]"),
        (([0, math.nan, 0], 1, (2, 2)), "origin must be finite"),
        ((torch.zeros(1, 1, 1, 3), 1, (2, 2)), "at most two leading axes"),
        (([0, 0, 0], 0, (2, 2)), "cell must be positive"),
        (
            ([0, 0, 0], (1, 1), (2, 2)),
            r"cell, unless it is one number, must have shape \[..., 2, 3\]",
        ),
        (([0, 0, 0], [[1, 0, 0], [2, 0, 0]], (2, 2)), "neither zero nor parallel"),
        (([0, 0, 0], 1, (2.5, 2)), "shape must be two integers"),
        (([0, 0, 0], 1, (-1, 2)), "shape must have sides from 0"),
    ],
)
def test_bad_grids(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cf.GroundGrid(*arguments)
